//! The built-in agent's loop, as a conversation that can be stored and continued.
//!
//! Its messages are all its state, and are only ever appended to. So whatever stops a turn, the next
//! step can be read from them.

mod answer;
mod cache;
mod calls;
mod ending;
mod exchange;
mod preface;
mod room;
mod shape;
mod structure;
mod subset;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;

use super::tools::{Tool, ToolContext};
use super::wire::Caller;
use super::{Earlier, Effort, Message, Profile, Progress, Request, Router, Schema, Supervisor};
use exchange::Exchange;

pub(super) use answer::{ASK_AGAIN, CONTINUE, MOST_CONTINUATIONS};
pub(super) use calls::{DoomLoopGuard, run_call};
pub use ending::{Ending, Turn};
pub(super) use preface::PREAMBLE;
pub(super) use shape::announcement;

#[derive(Clone, Debug)]
pub struct Conversation {
    pub profile: Arc<Profile>,
    /// As `opts.model`; None for the profile's, or else the run's.
    pub model: Option<String>,
    /// Likewise.
    pub effort: Option<Effort>,
    /// True leaves out the preamble that tells a subagent that there is no user.
    pub has_user: bool,
    /// As the model sees them. Keys are taken out of what is reported, but not out of these.
    pub messages: Vec<Message>,
}

/// What a turn works with. It is stopped through the context's cancellation token.
#[derive(Clone, Copy)]
pub struct TurnContext<'a> {
    pub router: &'a Router,
    pub context: &'a ToolContext,
    /// Offered beside the built-in tools, and like them only where the profile allows.
    pub extra_tools: &'a [Arc<dyn Tool>],
    pub supervisor: &'a dyn Supervisor,
}

/// What one turn is to do.
#[derive(Clone, Copy, Default)]
struct Task<'a> {
    prompt: &'a str,
    schema: Option<&'a Schema>,
    earlier: Option<&'a Earlier>,
    /// The call's path. None for a chat and for a subagent.
    path: Option<&'a str>,
    /// Whether a script wrote the prompts, and not a model.
    is_by_script: bool,
}

impl Task<'_> {
    fn is_in_thread(&self) -> bool {
        self.earlier.is_some_and(|earlier| earlier.thread.is_some())
    }
}

impl Conversation {
    pub fn new(profile: Arc<Profile>, model: Option<String>) -> Self {
        Self { profile, model, effort: None, has_user: false, messages: Vec::new() }
    }

    /// Adds a user message and runs the model and its tools until the model answers in prose.
    /// However that ends, and even if the future is dropped, the conversation can go on.
    pub async fn turn(&mut self, prompt: &str, turn_context: TurnContext<'_>) -> Turn {
        self.take_turn(Task { prompt, ..Task::default() }, turn_context).await
    }

    /// As [`Self::turn`], for a turn that was cut off and has these messages already.
    pub async fn go_on(&mut self, prompt: &str, earlier: &Earlier, turn_context: TurnContext<'_>) -> Turn {
        self.take_turn(Task { prompt, earlier: Some(earlier), ..Task::default() }, turn_context).await
    }

    /// Answers a script's call, and gives the messages that this added. With a schema, the text of an
    /// answer is JSON that meets it.
    pub(super) async fn answer(request: &Request, turn_context: TurnContext<'_>) -> (Turn, Vec<Message>) {
        let Request { setup, earlier, prompt, path, .. } = request;
        let mut conversation =
            Self { effort: setup.effort, ..Self::new(setup.profile.clone(), setup.model.clone()) };
        let task = Task {
            prompt,
            schema: setup.schema.as_deref(),
            earlier: earlier.as_deref(),
            path: Some(path),
            is_by_script: !request.is_prompt_by_model,
        };
        let turn = conversation.take_turn(task, turn_context).await;
        let known = task
            .earlier
            .map_or(0, |earlier| earlier.thread.as_ref().map_or(0, Vec::len) + earlier.cut_off.len());
        (turn, conversation.messages.split_off(known))
    }

    async fn take_turn(&mut self, task: Task<'_>, turn_context: TurnContext<'_>) -> Turn {
        let meter = turn_context.router.meter(turn_context.supervisor);
        let turn_context = TurnContext { supervisor: &meter, ..turn_context };
        let began = self.open_turn(task, &meter);
        let work = async { Exchange::new(self, task, began, turn_context).await?.run().await };
        let ended =
            turn_context.context.cancel().run_until_cancelled(AssertUnwindSafe(work).catch_unwind()).await;
        let prose = || Message::prose_of(&self.messages[began..]);
        let (ending, mut text) = match ended {
            Some(Ok(Ok(answer))) => (Ending::Answered, answer),
            Some(Ok(Err(ending))) => (ending, prose()),
            Some(Err(panic)) => (Ending::of_panic(panic.as_ref()), prose()),
            None => (Ending::Cancelled, prose()),
        };
        meter.secrets.redact(&mut text);
        Turn { ending, text }
    }

    /// Takes in the earlier messages, and gives the place of the turn's prompt.
    fn open_turn(&mut self, task: Task<'_>, supervisor: &dyn Supervisor) -> usize {
        if let Some(Earlier { thread, cut_off, .. }) = task.earlier {
            self.messages.extend(thread.iter().flatten().cloned());
            let prompt = cut_off.iter().position(|message| matches!(message, Message::User { .. }));
            let prompt = prompt.map(|at| self.messages.len() + at);
            self.messages.extend_from_slice(cut_off);
            if let Some(prompt) = prompt {
                return prompt;
            }
        }
        // The next call in a thread may have another schema, and the system prompt never changes.
        let prompt = match task.schema.filter(|_| task.is_in_thread()) {
            Some(schema) => format!("{}\n\n{}", task.prompt, shape::announcement(schema)),
            None => task.prompt.to_owned(),
        };
        for message in
            calls::results_for_open_calls(&self.messages).into_iter().chain([Message::user(prompt)])
        {
            self.record(message, supervisor);
        }
        self.messages.len() - 1
    }

    fn record(&mut self, message: Message, supervisor: &dyn Supervisor) {
        supervisor.report(Progress::Message(&message));
        self.messages.push(message);
    }
}

impl<'a> TurnContext<'a> {
    fn caller(&self) -> Caller<'a> {
        Caller { supervisor: self.supervisor, context: self.context }
    }
}
