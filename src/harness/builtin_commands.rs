//! The slash commands that a chat has of itself. No saved command can take their names.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Builtin {
    Workflow,
    Save,
    Plan,
    Model,
    Cost,
    Runs,
    Agents,
    Ultracode,
    Resume,
    ResumeRun,
    Help,
    Quit,
}

/// Each with its name and its help.
pub(super) const BUILTINS: [(Builtin, &str, &str); 13] = [
    (Builtin::Workflow, "workflow", "GOAL: have the model reach a goal with a workflow"),
    (Builtin::Save, "workflow-save", "NAME: keep the last script that ran cleanly as /NAME"),
    (Builtin::Plan, "plan", "TASK: have a plan written first; then approve, review, edit or discard"),
    (Builtin::Model, "model", "[NAME]: show or change the model of this conversation"),
    (Builtin::Cost, "cost", "show what this chat, its subagents and its workflows have cost"),
    (Builtin::Runs, "workflows", "open the panel of runs"),
    (Builtin::Agents, "agents", "open the panel of subagents"),
    (Builtin::Ultracode, "ultracode", "[on|off]: have the model reach for workflows by itself"),
    (Builtin::Resume, "resume", "[ID|list]: go on with an earlier chat, by default the latest"),
    (Builtin::ResumeRun, "resume-run", "RUN_ID: run a workflow again, and replay the answers that it has"),
    (Builtin::Help, "help", "list the commands"),
    (Builtin::Quit, "quit", "leave"),
    (Builtin::Quit, "exit", "leave"),
];

impl Builtin {
    pub fn named(name: &str) -> Option<Self> {
        BUILTINS.iter().find(|(_, known, _)| *known == name).map(|(builtin, ..)| *builtin)
    }
}
