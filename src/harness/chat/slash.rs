//! A chat's slash commands. Only the user's own lines get here: no tool can run one.

use tokio_util::sync::CancellationToken;

use super::record::{EarlierChat, Record, Recorder};
use super::{Chat, ChatError, ChatEvent, Next, without_reminders};
use crate::agent::tools::ToolError;
use crate::agent::{Agent, Message, Usage};
use crate::frontend::{Given, Source, nearest};
use crate::harness::builtin_commands::{BUILTINS, Builtin};
use crate::harness::commands::split_command;
use crate::harness::workflow::{NotStarted, Submission, Submitted, WorkflowTool, reply_for};
use crate::harness::{CommandKind, CommandScope, SavedCommand, headline};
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
            let help = |command: SavedCommand| {
                let required =
                    command.parameters().into_iter().filter(|parameter| parameter.default.is_none());
                required.map(|parameter| format!("{}=… ", parameter.name)).collect::<String>()
                    + &command.description
            };
            (found.name, found.command.map_or_else(|problem| problem.to_string(), help))
        });
        builtin.chain(saved).collect()
    }

    pub(super) async fn run_command(
        &mut self,
        name: &str,
        text: &str,
        cancel: &CancellationToken,
    ) -> Result<Next, ChatError> {
        let needed = |usage| if text.is_empty() { Err(ChatError::Usage(usage)) } else { Ok(text) };
        match Builtin::named(name) {
            Some(Builtin::Workflow) => {
                let goal = needed("/workflow GOAL")?;
                let request = format!(
                    "Do this with a workflow: write a script with `async def main()`, and call the workflow tool with it.\n\n{goal}"
                );
                return self.say(&request, cancel).await;
            }
            Some(Builtin::Plan) => return self.plan(text, cancel).await,
            Some(Builtin::Model) => self.switch_model(text)?,
            Some(Builtin::Cost) => self.show_cost(),
            Some(Builtin::Runs) => return Ok(Next::OpenRuns),
            Some(Builtin::Agents) => return Ok(Next::OpenAgents),
            Some(Builtin::Quit) => return Ok(Next::Quit),
            Some(Builtin::Save) => self.save(needed("/workflow-save NAME")?.trim_start_matches('/')).await?,
            Some(Builtin::Ultracode) => self.switch_ultracode(text)?,
            Some(Builtin::Resume) if text == "list" => self.list_chats()?,
            Some(Builtin::Resume) => self.resume(text).await?,
            Some(Builtin::ResumeRun) => self.resume_run(needed("/resume-run RUN_ID")?, cancel).await?,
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
    ) -> Result<Next, ChatError> {
        let Some(found) = self.harness.commands.find(name) else {
            let known = self.commands();
            let meant = nearest(name, known.iter().map(|(name, _)| name.as_str())).map(String::from);
            return Err(ChatError::UnknownCommand { name: name.to_owned(), meant });
        };
        let command = found.command?;
        if command.kind == CommandKind::Prompt {
            return self.say(&command.prompt_with(text), cancel).await;
        }
        let line = format!("/{name} {text}");
        let goal = Some(line.trim_end().to_owned());
        let order = Submission { goal, ..Submission::of_command(command.source, text) };
        self.run_for_user(&line, order, cancel).await.map(|()| Next::Continue)
    }

    async fn resume_run(&mut self, wanted: &str, cancel: &CancellationToken) -> Result<(), ChatError> {
        let store = self.runner().store();
        let id = store.resolve(wanted)?;
        let (info, script) = store.head(&id)?;
        let Some(script) = script else { return Err(ChatError::DamagedRun(id)) };
        if script.revision.is_some() {
            return Err(ChatError::RunOfPackage(id));
        }
        let order = Submission {
            source: Source::new(script.name, &script.source),
            args: script.args,
            params: script.params.into_iter().map(|(name, value)| (name, Given::Text(value))).collect(),
            goal: info.goal,
            resume: Some(id.to_string()),
            is_by_caller: false,
        };
        self.run_for_user(&format!("/resume-run {id}"), order, cancel).await
    }

    /// Runs a workflow as the model's own call would, with no model between. The model hears of it later.
    async fn run_for_user(
        &mut self,
        line: &str,
        order: Submission,
        cancel: &CancellationToken,
    ) -> Result<(), ChatError> {
        let tool = WorkflowTool {
            harness: self.harness.clone(),
            caller: self.observer.clone(),
            cancel: cancel.clone(),
        };
        let Submitted::Ended(outcome, warnings) = tool.submit(order).await? else {
            return Err(NotStarted::NotApproved.into());
        };
        if outcome.run_id.is_none() {
            return Err(ChatError::RunRejected(outcome.error.unwrap_or_default()));
        }
        self.status = match (self.status, outcome.status) {
            (so_far, Status::Done | Status::Cancelled) => so_far,
            (Status::Done | Status::Partial, Status::Partial) => Status::Partial,
            (Status::Done | Status::Partial | Status::Failed, Status::Partial | Status::Failed) => {
                Status::Failed
            }
            _ => Status::Error,
        };
        let reply = reply_for(&outcome, &warnings, &self.runner().settings.workspace)
            .unwrap_or_else(ToolError::into_text);
        self.observer.record(Record::Note(format!("The user ran {line}\nThey saw:\n{reply}")));
        Ok(())
    }

    async fn save(&self, name: &str) -> Result<(), ChatError> {
        let (runner, runs) = (self.harness.current_runner(), self.run_ids().into_iter().rev());
        let saving = self
            .harness
            .commands
            .destination(name, CommandScope::Project)?
            .for_first_clean_run(&runner, runs)?;
        if let Some(question) = saving.overwrite_question()
            && !runner
                .settings
                .tools
                .gate
                .wait_for_person(async { self.observer.view.confirm(&question).await })
                .await
        {
            return Err(ChatError::NotOverwritten(saving.shown));
        }
        self.show(ChatEvent::Notice(&format!("{}; run it with /{name}", saving.write()?)));
        Ok(())
    }

    fn switch_model(&mut self, wanted: &str) -> Result<(), ChatError> {
        let router = &self.harness.router;
        if !wanted.is_empty() {
            if !router.converses(Some(wanted)) {
                return Err(ChatError::HoldsNoConversation(wanted.to_owned()));
            }
            router.check_model(Some(wanted)).map_err(ChatError::Setup)?;
            self.conversation.model = Some(wanted.to_owned());
        }
        let others = router.model().filter(|model| *model != self.model());
        let others = others.map(|model| format!("; workflows and tasks stay on {model}")).unwrap_or_default();
        self.show(ChatEvent::Notice(&format!("the model is {}{others}", self.model())));
        Ok(())
    }

    fn show_cost(&self) {
        let (store, mut runs, mut total) = (self.runner().store(), Usage::default(), Usage::default());
        self.run_ids().iter().flat_map(|id| store.outcome(id)).for_each(|outcome| runs += outcome.usage);
        let parts = [
            ("conversation", self.usage()),
            ("subagents", self.harness.subagents().usage()),
            ("workflows", runs),
        ];
        parts.iter().for_each(|(_, usage)| total += *usage);
        let line = |(name, usage): (&str, Usage)| {
            let cost = usage.cost().map_or("price unknown".to_owned(), |cost| cost.to_string());
            let Usage { input_tokens, cache_read_tokens, output_tokens, .. } = usage;
            format!(
                "{name:<14}{cost} · {input_tokens} tokens in ({cache_read_tokens} from the cache), {output_tokens} out"
            )
        };
        let lines: Vec<_> = parts.into_iter().chain([("total", total)]).map(line).collect();
        self.show(ChatEvent::Notice(&lines.join("\n")));
    }

    fn switch_ultracode(&self, wanted: &str) -> Result<(), ChatError> {
        let was_on = self.is_ultracode();
        let is_on = match wanted.to_lowercase().as_str() {
            "" => !was_on,
            "on" => true,
            "off" => false,
            _ => return Err(ChatError::Usage("/ultracode, /ultracode on or /ultracode off")),
        };
        self.observer.record(Record::Ultracode(is_on));
        let was_told = self.conversation.messages.iter().rev().find_map(|message| match message {
            Message::User { text } => Some(text.contains(super::ULTRACODE)),
            _ => None,
        });
        if was_on && !is_on && was_told == Some(true) {
            self.observer
                .record(Record::Note("Earlier reminders to prefer workflows no longer hold.".to_owned()));
        }
        self.show(ChatEvent::Notice(if is_on { "ultracode is on" } else { "ultracode is off" }));
        Ok(())
    }

    fn earlier_chats(&self) -> Result<Vec<EarlierChat>, ChatError> {
        let mut chats = EarlierChat::all(self.runner());
        chats.retain(|chat| chat.id != lock(&self.observer.recorder).id);
        if chats.is_empty() { Err(ChatError::NoEarlierChat) } else { Ok(chats) }
    }

    fn list_chats(&self) -> Result<(), ChatError> {
        let line = |chat: &EarlierChat| {
            format!("{}  {}", chat.id, headline(without_reminders(&chat.opening().unwrap_or_default()), 70))
        };
        let lines: Vec<_> = self.earlier_chats()?.iter().take(LISTED_CHATS).map(line).collect();
        self.show(ChatEvent::Notice(&lines.join("\n")));
        Ok(())
    }

    /// Goes on with the latest earlier chat whose id begins with `wanted`, in place of this one.
    pub async fn resume(&mut self, wanted: &str) -> Result<(), ChatError> {
        let chats = self.earlier_chats()?;
        let chat = chats.iter().find(|chat| chat.id.as_str().starts_with(wanted));
        let chat = chat.ok_or_else(|| ChatError::UnknownChat(wanted.to_owned()))?;
        let (recorder, messages) = Recorder::reopen(chat)?;
        let unreported_runs = recorder.state.unreported_runs.clone();
        self.harness.subagents().close_all().await;
        let resumed = Self::with_record(self.harness.clone(), self.observer.view.clone(), recorder, messages);
        let model = self.conversation.model.take();
        *self = Self { status: self.status, ..resumed };
        self.conversation.model = model;
        for run in unreported_runs.iter().flat_map(|id| self.harness.runner.store().open(id)) {
            self.observer.note_interruption(&run.outcome());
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
