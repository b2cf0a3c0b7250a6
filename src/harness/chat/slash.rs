//! A chat's slash commands. Only the user's own lines get here: no tool can run one.

use tokio_util::sync::CancellationToken;

use super::record::{EarlierChat, Record, Recorder};
use super::{Chat, ChatEvent, Next, without_reminders};
use crate::agent::Message;
use crate::agent::tools::ToolError;
use crate::frontend::{Source, nearest};
use crate::harness::builtin_commands::{BUILTINS, Builtin};
use crate::harness::commands::split_command;
use crate::harness::workflow::{Fate, Order, WorkflowTool, reply_for};
use crate::harness::{CommandKind, CommandScope, headline};
use crate::lock;
use crate::run::Status;

const LISTED_CHATS: usize = 20;

impl Next {
    /// The panel that a line asks for. That changes nothing, so it need not wait for a turn to end.
    pub fn panel_for(line: &str) -> Option<Self> {
        match Builtin::named(split_command(line)?.0)? {
            Builtin::Runs => Some(Self::OpenRuns),
            Builtin::Agents => Some(Self::OpenAgents),
            _ => None,
        }
    }
}

impl Chat {
    /// Each name, without its slash, and its help.
    pub fn commands(&self) -> Vec<(String, String)> {
        let builtin = BUILTINS.iter().map(|(_, name, help)| ((*name).to_owned(), (*help).to_owned()));
        let saved =
            self.harness.commands.all().into_iter().filter(|found| Builtin::named(&found.name).is_none());
        let saved = saved.map(|found| {
            (found.name, found.command.map_or_else(|problem| problem, |command| command.description))
        });
        builtin.chain(saved).collect()
    }

    pub(super) async fn run_command(
        &mut self,
        name: &str,
        text: &str,
        cancel: &CancellationToken,
    ) -> Result<Next, String> {
        let needed =
            |what: &str| if text.is_empty() { Err(format!("write /{name} {what}")) } else { Ok(text) };
        match Builtin::named(name) {
            Some(Builtin::Workflow) => {
                let goal = needed("GOAL")?;
                let request = format!(
                    "Do this with a workflow: write a script with `async def main()`, and call the workflow tool with it.\n\n{goal}"
                );
                return self.say(&request, cancel).await;
            }
            Some(Builtin::Runs) => return Ok(Next::OpenRuns),
            Some(Builtin::Agents) => return Ok(Next::OpenAgents),
            Some(Builtin::Quit) => return Ok(Next::Quit),
            Some(Builtin::Save) => self.save(needed("NAME")?.trim_start_matches('/')).await?,
            Some(Builtin::Ultracode) => self.switch_ultracode(text)?,
            Some(Builtin::Resume) if text == "list" => self.list_chats()?,
            Some(Builtin::Resume) => self.resume(text).await?,
            Some(Builtin::ResumeRun) => self.resume_run(needed("RUN_ID")?, cancel).await?,
            Some(Builtin::Help) => {
                let line = |(name, help): (String, String)| format!("/{name:<17} {}", headline(&help, 100));
                self.show(ChatEvent::Notice(
                    &self.commands().into_iter().map(line).collect::<Vec<_>>().join("\n"),
                ));
            }
            None => return self.run_saved(name, text, cancel).await,
        }
        Ok(Next::Continue)
    }

    async fn run_saved(
        &mut self,
        name: &str,
        text: &str,
        cancel: &CancellationToken,
    ) -> Result<Next, String> {
        let Some(found) = self.harness.commands.find(name) else {
            let known = self.commands();
            let advice = nearest(name, known.iter().map(|(name, _)| name.as_str()))
                .map_or("/help lists them".to_owned(), |meant| format!("did you mean /{meant}?"));
            return Err(format!("there is no command /{name}; {advice}"));
        };
        let command = found.command?;
        if command.kind == CommandKind::Prompt {
            return self.say(&command.prompt_with(text), cancel).await;
        }
        let line = format!("/{name} {text}");
        let order = Order {
            source: command.source,
            args: text.to_owned(),
            goal: Some(line.trim_end().to_owned()),
            resume: None,
        };
        self.run_for_user(&line, order, cancel).await.map(|()| Next::Continue)
    }

    async fn resume_run(&mut self, wanted: &str, cancel: &CancellationToken) -> Result<(), String> {
        let store = self.runner().store();
        let id = store.resolve(wanted)?;
        let (info, script) = store.head(&id)?;
        let script = script.ok_or_else(|| format!("the stored script of run {id} is damaged"))?;
        if script.revision.is_some() {
            return Err(format!("run {id} is of a package; use `kinflow runs resume {id}`"));
        }
        let source = Source::new(script.name, &script.source);
        let order = Order { source, args: script.args, goal: info.goal, resume: Some(id.to_string()) };
        self.run_for_user(&format!("/resume-run {id}"), order, cancel).await
    }

    /// Runs a workflow as the model's own call would, with no model between. The model hears of it later.
    async fn run_for_user(
        &mut self,
        line: &str,
        order: Order,
        cancel: &CancellationToken,
    ) -> Result<(), String> {
        let tool = WorkflowTool {
            harness: self.harness.clone(),
            caller: self.scribe.clone(),
            cancel: cancel.clone(),
        };
        let Fate::Ended(outcome, warnings) = tool.run(order).await? else {
            return Err("the workflow was not approved".to_owned());
        };
        if outcome.run_id.is_none() {
            // There was no card to show why.
            return Err(outcome.error.unwrap_or_default());
        }
        self.status = match (self.status, outcome.status) {
            (so_far, Status::Done | Status::Cancelled) => so_far,
            (Status::Done | Status::Partial, Status::Partial) => Status::Partial,
            _ => Status::Error,
        };
        let reply = reply_for(&outcome, &warnings).unwrap_or_else(ToolError::into_text);
        self.scribe.record(Record::Note(format!("The user ran {line}\nThey saw:\n{reply}")));
        Ok(())
    }

    async fn save(&self, name: &str) -> Result<(), String> {
        let (runner, runs) = (self.harness.current_runner(), self.run_ids().into_iter().rev());
        let saving = self.harness.commands.saving_first_clean(name, CommandScope::Project, &runner, runs)?;
        if let Some(question) = saving.overwrite_question()
            && !runner.tools.gate.wait_for_person(async { self.scribe.view.confirm(&question).await }).await
        {
            return Err(format!("{} was left as it is; choose another name", saving.shown.display()));
        }
        self.show(ChatEvent::Notice(&format!("{}; run it with /{name}", saving.write()?)));
        Ok(())
    }

    fn switch_ultracode(&self, wanted: &str) -> Result<(), String> {
        let was_on = self.is_ultracode();
        let is_on = match wanted.to_lowercase().as_str() {
            "" => !was_on,
            "on" => true,
            "off" => false,
            _ => return Err("write /ultracode, /ultracode on or /ultracode off".to_owned()),
        };
        self.scribe.record(Record::Ultracode(is_on));
        let was_told = self.conversation.messages.iter().rev().find_map(|message| match message {
            Message::User { text } => Some(text.contains(super::ULTRACODE)),
            _ => None,
        });
        if was_on && !is_on && was_told == Some(true) {
            self.scribe
                .record(Record::Note("Earlier reminders to prefer workflows no longer hold.".to_owned()));
        }
        self.show(ChatEvent::Notice(if is_on { "ultracode is on" } else { "ultracode is off" }));
        Ok(())
    }

    fn earlier_chats(&self) -> Result<Vec<EarlierChat>, String> {
        let mut chats = EarlierChat::all(self.runner());
        chats.retain(|chat| chat.id != lock(&self.scribe.recorder).id);
        if chats.is_empty() { Err("this folder has no earlier chat".to_owned()) } else { Ok(chats) }
    }

    fn list_chats(&self) -> Result<(), String> {
        let line = |chat: &EarlierChat| {
            format!("{}  {}", chat.id, headline(without_reminders(&chat.opening().unwrap_or_default()), 70))
        };
        let lines: Vec<_> = self.earlier_chats()?.iter().take(LISTED_CHATS).map(line).collect();
        self.show(ChatEvent::Notice(&lines.join("\n")));
        Ok(())
    }

    /// Goes on with the latest earlier chat whose id begins with `wanted`, in place of this one.
    pub async fn resume(&mut self, wanted: &str) -> Result<(), String> {
        let chats = self.earlier_chats()?;
        let chat = chats.iter().find(|chat| chat.id.as_str().starts_with(wanted));
        let chat = chat.ok_or_else(|| {
            format!("there is no chat {wanted:?} in this folder; `/resume list` shows them")
        })?;
        let (recorder, messages) = Recorder::reopen(chat)?;
        let untold_runs = recorder.standing.untold_runs.clone();
        self.harness.subagents().close_all().await;
        let resumed = Self::with_record(self.harness.clone(), self.scribe.view.clone(), recorder, messages);
        *self = Self { status: self.status, ..resumed };
        for run in untold_runs.iter().flat_map(|id| self.harness.runner.store().open(id)) {
            self.scribe.note_interruption(&run.outcome());
        }
        let typed = self.conversation.messages.iter().map(|message| match message {
            Message::User { text } => Message::user(without_reminders(text)),
            other => other.clone(),
        });
        self.show(ChatEvent::History(&typed.collect::<Vec<_>>()));
        self.show(ChatEvent::Notice(&format!("resumed chat {}", chat.id)));
        Ok(())
    }
}
