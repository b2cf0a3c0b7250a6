//! The chat screen. Without a terminal it reads plain lines, and writes the model's prose to
//! standard output.

mod dialogue;
mod editor;
mod prose;
pub mod view;

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::signal::unix::{Signal, SignalKind, signal};

pub use self::dialogue::Dialogue;
use self::dialogue::Folded;
use self::editor::{Editor, FileEdit, Input};
use self::view::Standing;
use super::ending::{has_agents, show_ending_in_chat};
use super::line_input::LineInput;
use super::panel::{AgentsPanel, RunsPanel, pages};
use super::rows::{Row, row, styled};
use super::scene::Scene;
use super::stage::Stage;
use super::theme::{Look, STRONG};
use super::{Console, safe};
use crate::agent::tools::Gate;
use crate::harness::{Chat, ChatEvent, ChatView, Next, Proposal};
use crate::run::{CancellationToken, Event, EventSink, RunId, RunStore};

const TICK: Duration = Duration::from_millis(50);

/// Clones are the same screen.
#[derive(Clone)]
pub struct ChatScreen {
    console: Console,
    /// None where there is no keyboard, or nothing can be drawn.
    stage: Option<&'static Stage>,
    /// Standard output does not end with a line end.
    is_mid_line: Arc<AtomicBool>,
}

enum Interruption {
    Turn,
    Chat,
}

struct Signals([Signal; 3]);

impl Signals {
    fn listen() -> io::Result<Self> {
        let [interrupt, terminate, hangup] =
            [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()].map(signal);
        Ok(Self([interrupt?, terminate?, hangup?]))
    }

    async fn next(&mut self) -> Interruption {
        let [interrupt, terminate, hangup] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => Interruption::Turn,
            _ = terminate.recv() => Interruption::Chat,
            _ = hangup.recv() => Interruption::Chat,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ScreenError {
    #[error("cannot listen for signals: {0}")]
    Signals(io::Error),
    #[error("cannot read the input: {0}")]
    Input(io::Error),
}

impl ChatScreen {
    pub fn new() -> Self {
        let console = Console::new(false);
        let stage = console.stage.filter(|_| console.can_ask());
        Self { console, stage, is_mid_line: Arc::default() }
    }

    pub fn gate(&self) -> Arc<Gate> {
        self.console.gate()
    }

    /// Holds the conversation until the user leaves, the input ends, or a signal ends it.
    pub async fn run(&self, chat: &mut Chat) -> Result<(), ScreenError> {
        let mut signals = Signals::listen().map_err(ScreenError::Signals)?;
        match self.stage {
            Some(stage) => self.run_on(stage, chat, &mut signals).await,
            None => self.run_plain(chat, &mut signals).await,
        }
        .map_err(ScreenError::Input)
    }

    async fn run_plain(&self, chat: &mut Chat, signals: &mut Signals) -> io::Result<()> {
        let input = match &self.console.keyboard {
            Some(keyboard) => keyboard.clone(),
            None => Arc::new(LineInput::new(File::from(io::stdin().as_fd().try_clone_to_owned()?))),
        };
        loop {
            if self.console.can_ask() {
                super::terminal::write(b"> ");
            }
            let line = tokio::select! { line = input.next() => line, _ = signals.next() => None };
            let Some(line) = line else { return Ok(()) };
            match self.submit(chat, line.trim_start_matches('\u{feff}'), signals).await {
                Next::Continue => {}
                Next::Quit => return Ok(()),
                Next::OpenRuns => {
                    self.show(ChatEvent::Notice("the panel needs a terminal; use `kinflow runs list`"))
                }
                Next::EditPlan(path) => {
                    self.show(ChatEvent::Notice(&format!("edit {}, and then write /plan", path.display())))
                }
                Next::OpenAgents => self.print(|look| {
                    chat.subagents().rows().iter().map(|task| view::task(task, look)).collect()
                }),
            }
        }
    }

    async fn run_on(&self, stage: &'static Stage, chat: &mut Chat, signals: &mut Signals) -> io::Result<()> {
        struct Leave(&'static Stage);
        impl Drop for Leave {
            fn drop(&mut self) {
                self.0.update(Scene::end_dialogue);
            }
        }
        let editor = Editor::default();
        stage.update(|scene| {
            scene.print(view::welcome(scene.look()));
            scene.dialogue = Some(Dialogue::new(chat.subagents(), chat.runner().store(), Standing::of(chat)));
        });
        if let Err(reason) = chat.check_it_can_talk() {
            self.show(ChatEvent::Notice(&reason.to_string()));
        }
        let _leave = Leave(stage);
        let mut next_line = None;
        loop {
            let entry = match next_line.take() {
                Some(line) => Input::Line(line),
                None => self.read(stage, &editor, chat, signals).await,
            };
            let next = match entry {
                Input::Line(line) => self.submit(chat, &line, signals).await,
                Input::Nothing => Next::Continue,
                Input::End => Next::Quit,
                Input::Failed(error) => return Err(error),
            };
            let closed = match next {
                Next::Continue => continue,
                Next::Quit => return Ok(()),
                Next::EditPlan(path) => {
                    next_line = self.edit_file(path).await.then(|| "/plan".to_owned());
                    continue;
                }
                Next::OpenRuns => stage.update(|scene| scene.open(RunsPanel::new(chat.runner().store()))),
                Next::OpenAgents => stage.update(|scene| scene.open(AgentsPanel::new(chat.subagents()))),
            };
            tokio::select! {
                chosen = closed => next_line = chosen.ok().map(|id| format!("/resume-run {id}")),
                _ = signals.next() => return Ok(()),
            }
        }
    }

    /// Whether the user's editor ended well.
    async fn edit_file(&self, path: PathBuf) -> bool {
        let (finished, status) = tokio::sync::oneshot::channel();
        self.with_dialogue(|dialogue| dialogue.await_file_edit(FileEdit { path, finished }));
        let has_succeeded = matches!(status.await, Ok(Ok(status)) if status.success());
        if !has_succeeded {
            self.show(ChatEvent::Error(
                "the editor failed; set EDITOR, or edit the file elsewhere and write /plan",
            ));
        }
        has_succeeded
    }

    /// Lends the terminal to the line editor, and takes it back if something else needs it.
    async fn read(
        &self,
        stage: &'static Stage,
        editor: &Editor,
        chat: &Chat,
        signals: &mut Signals,
    ) -> Input {
        let (request, mut entry) = editor.request(chat.commands());
        self.with_dialogue(|dialogue| dialogue.await_entry(request, Standing::of(chat)));
        let mut is_leaving = false;
        loop {
            tokio::select! {
                entry = &mut entry => return entry.ok().filter(|_| !is_leaving).unwrap_or(Input::End),
                _ = signals.next() => is_leaving = true,
                () = tokio::time::sleep(TICK) => {}
            }
            let (is_urgent, has_output) =
                stage.update(|scene| (scene.question.is_some(), scene.has_output()));
            if is_leaving {
                self.with_dialogue(Dialogue::withdraw_request);
            }
            if is_leaving || is_urgent || (has_output && editor.is_blank()) {
                editor.interrupt();
            }
        }
    }

    async fn submit(&self, chat: &mut Chat, line: &str, signals: &mut Signals) -> Next {
        let cancel = CancellationToken::new();
        self.with_dialogue(|dialogue| dialogue.begin_turn(cancel.clone()));
        let mut turn = std::pin::pin!(chat.submit(line, cancel.clone()));
        let mut is_leaving = false;
        let next = loop {
            tokio::select! {
                next = &mut turn => break next,
                interruption = signals.next() => {
                    is_leaving |= matches!(interruption, Interruption::Chat);
                    cancel.cancel();
                }
            }
        };
        self.end_prose();
        self.with_dialogue(Dialogue::end_turn);
        if is_leaving { Next::Quit } else { next }
    }

    fn with_dialogue(&self, change: impl FnOnce(&mut Dialogue)) {
        self.with_scene(|scene| scene.dialogue.as_mut().map_or((), change));
    }

    fn with_scene(&self, change: impl FnOnce(&mut Scene)) {
        if let Some(stage) = self.stage {
            stage.update(change);
        }
    }

    fn print(&self, rows: impl FnOnce(Look) -> Vec<Row>) {
        self.end_prose();
        self.console.print(rows);
    }

    fn stream_prose(&self, text: &str) {
        self.with_scene(|scene| {
            let width = scene.look().width;
            let whole_lines = scene.dialogue.as_mut().map(|dialogue| dialogue.push_prose(text, width));
            scene.print(whole_lines.unwrap_or_default());
        });
        let is_terminal = io::stdout().is_terminal();
        if !text.is_empty() && (self.stage.is_none() || !is_terminal) {
            let mut output = io::stdout().lock();
            let text = if is_terminal { safe(text) } else { text.into() };
            let _ = output.write_all(text.as_bytes()).and_then(|()| output.flush());
        }
        if !text.is_empty() {
            self.is_mid_line.store(!text.ends_with('\n'), Relaxed);
        }
    }

    fn end_prose(&self) {
        if self.is_mid_line.load(Relaxed) {
            self.stream_prose("\n");
        }
        self.with_dialogue(Dialogue::end_prose);
    }
}

impl ChatView for ChatScreen {
    fn show(&self, event: ChatEvent<'_>) {
        match event {
            ChatEvent::Text(text) => self.stream_prose(text),
            ChatEvent::History(messages) => {
                self.print(|look| pages::transcript(messages, Some(3), look.width))
            }
            // One in the background may end while a line of prose is open, and must not cut it.
            ChatEvent::TaskStopped(task) => {
                self.console.print(|look| view::note(event, look));
                if !task.tool_calls.is_empty() {
                    self.with_dialogue(|dialogue| dialogue.note_folded(Folded::Task(task.clone())));
                }
            }
            event => self.print(|look| view::note(event, look)),
        }
    }

    fn approve<'a>(&'a self, proposal: &'a Proposal) -> BoxFuture<'a, bool> {
        Box::pin(async move {
            if !self.console.can_ask() {
                self.show(ChatEvent::Notice(
                    "a workflow needs approval, and there is no terminal; --yes approves all",
                ));
                return false;
            }
            let plan = proposal.plan().await;
            self.print(|_| proposal.goal.iter().map(|goal| row![styled(goal, STRONG)]).collect());
            self.console.ask_to_run(&proposal.workflow, &proposal.args, &proposal.params, plan).await
        })
    }

    fn confirm<'a>(&'a self, question: &'a str) -> BoxFuture<'a, bool> {
        Box::pin(self.console.confirm(question))
    }

    fn watch_run(&self, store: &RunStore, cancel: &CancellationToken) -> Box<dyn EventSink> {
        self.end_prose();
        Box::new(RunInChat { card: self.console.show_run(store, cancel), screen: self.clone() })
    }
}

/// A card, with the run's result under it once it has folded.
struct RunInChat {
    card: Box<dyn EventSink>,
    screen: ChatScreen,
}

impl EventSink for RunInChat {
    fn event(&mut self, ms: u64, event: &Event<'_>) {
        self.card.event(ms, event);
        if let Event::RunEnded(outcome) = event {
            self.flush();
            self.screen.stream_prose(outcome.result.as_deref().unwrap_or(""));
            self.screen.end_prose();
            show_ending_in_chat(outcome, self.screen.stage.is_some());
            if let Some(id) = outcome.run_id.as_deref().and_then(RunId::parse).filter(|_| has_agents(outcome))
            {
                self.screen.with_dialogue(|dialogue| dialogue.note_folded(Folded::Run(id)));
            }
        }
    }

    fn flush(&mut self) {
        self.card.flush();
    }
}
