//! The line editor. It blocks the thread that draws, and is interrupted when that thread has to draw.

use std::borrow::Cow;
use std::io;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::sync::{Arc, Mutex, MutexGuard};

use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::Highlighter;
use rustyline::hint::{Hint, Hinter};
use rustyline::history::MemHistory;
use rustyline::validate::Validator;
use rustyline::{
    Behavior, Cmd, ColorMode, CompletionType, ConditionalEventHandler, Config, Context, EventContext,
    EventHandler, Helper, KeyCode, KeyEvent, Modifiers, RepeatCount,
};
use tokio::sync::oneshot;

use crate::lock;
use crate::ui::rows::{Row, fit, muted, row, styled, width_of};
use crate::ui::terminal::{self, Key, encode};
use crate::ui::text::safe;
use crate::ui::theme::ACCENT;

pub const PROMPT: &str = "› ";

pub enum Input {
    Line(String),
    /// The editor was interrupted, and kept what was typed.
    Nothing,
    End,
    Failed(io::Error),
}

#[derive(Clone, Default)]
pub struct Editor(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    history: Vec<String>,
    draft: String,
    cursor: usize,
    /// The thread, while it is editing.
    thread: Option<usize>,
    stop: Option<Stop>,
    /// Ctrl-C on an empty line has been pressed once.
    is_about_to_leave: bool,
}

/// Why the editor was left without a line, if not for Ctrl-C.
enum Stop {
    Needed,
    /// This key means the same everywhere on the screen.
    Pressed(Key),
}

pub struct Request {
    editor: Editor,
    /// Names without their slash, each with its help.
    commands: Vec<(String, String)>,
    entry: oneshot::Sender<Input>,
}

/// A file to open in the user's own editor, on the thread that has the terminal.
pub struct FileEdit {
    pub path: PathBuf,
    pub finished: oneshot::Sender<io::Result<ExitStatus>>,
}

impl FileEdit {
    pub fn run(self) {
        let named = ["VISUAL", "EDITOR"].into_iter().filter_map(|name| std::env::var(name).ok());
        let editor = named.into_iter().find(|editor| !editor.trim().is_empty()).unwrap_or("vi".to_owned());
        // The variable may hold arguments, as it may for git. The path is never part of the command's text.
        let status = Command::new("/bin/sh")
            .args(["-c", &format!("{editor} \"$@\""), "editor"])
            .arg(self.path)
            .status();
        let _ = self.finished.send(status);
    }
}

impl Editor {
    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }

    pub fn request(&self, commands: Vec<(String, String)>) -> (Request, oneshot::Receiver<Input>) {
        let (entry, entered) = oneshot::channel();
        (Request { editor: self.clone(), commands, entry }, entered)
    }

    pub fn is_blank(&self) -> bool {
        self.state().draft.is_empty()
    }

    /// Only a signal gets rustyline out of its read. It may miss one, so call this until it is out.
    #[allow(unsafe_code)]
    pub fn interrupt(&self) {
        let mut state = self.state();
        if let Some(thread) = state.thread {
            state.stop.get_or_insert(Stop::Needed);
            // SAFETY: the thread is alive: its `EditingThread` must take this lock before the thread can end.
            unsafe { libc::pthread_kill(thread as libc::pthread_t, libc::SIGINT) };
        }
    }
}

impl Request {
    pub fn accept(self, line: String) {
        self.editor.state().history.push(line.clone());
        let _ = self.entry.send(Input::Line(line));
    }

    /// `typed` came while the editor was away. Returns a key that is not the editor's to handle.
    pub fn edit(self, typed: &str, status: Row) -> Option<Key> {
        let read = self.read(typed, status);
        let mut state = self.editor.state();
        let was_about_to_leave = std::mem::take(&mut state.is_about_to_leave);
        if matches!(read, Err(ReadlineError::Interrupted | ReadlineError::Eof)) {
            // The cursor is under the draft and the status bar, which are to be erased.
            let columns = usize::from(terminal::size().0);
            let text = format!("{PROMPT}{} ", state.draft);
            let rows: usize = text.split('\n').map(|line| width_of(line).div_ceil(columns).max(1)).sum();
            let status_rows = usize::from(matches!(read, Err(ReadlineError::Interrupted)));
            terminal::write(format!("\x1b[{}A", rows + status_rows).as_bytes());
        }
        let stop = state.stop.take();
        let entry = match (read, &stop) {
            (Ok(line), _) => {
                (state.draft, state.cursor) = (String::new(), 0);
                state.history.push(line.clone());
                Input::Line(line)
            }
            (Err(ReadlineError::Interrupted), None) if was_about_to_leave && state.draft.is_empty() => {
                Input::End
            }
            (Err(ReadlineError::Interrupted), None) => {
                state.is_about_to_leave = state.draft.is_empty();
                (state.draft, state.cursor) = (String::new(), 0);
                Input::Nothing
            }
            (Err(ReadlineError::Interrupted | ReadlineError::Signal(_)), _) => Input::Nothing,
            (Err(ReadlineError::Io(error)), _) if error.kind() == io::ErrorKind::InvalidData => {
                Input::Nothing
            }
            (Err(ReadlineError::Eof), _) => Input::End,
            (Err(error), _) => Input::Failed(io::Error::other(error)),
        };
        drop(state);
        let _ = self.entry.send(entry);
        match stop {
            Some(Stop::Pressed(key)) => Some(key),
            _ => None,
        }
    }

    /// A rustyline editor handles SIGINT for as long as it lives, so each line has its own.
    #[allow(unsafe_code)]
    fn read(&self, typed: &str, status: Row) -> rustyline::Result<String> {
        let config = Config::builder()
            .behavior(Behavior::PreferTerm)
            .color_mode(ColorMode::Forced)
            .completion_type(CompletionType::List)
            .completion_show_all_if_ambiguous(true)
            .keyseq_timeout(Some(50))
            .max_history_size(1000)?
            .build();
        let history = MemHistory::with_config(&config);
        let mut editor = rustyline::Editor::with_history(config, history)?;
        for (event, key) in [
            (KeyEvent::ctrl('o'), Key::Control('o')),
            (KeyEvent::ctrl('z'), Key::Control('z')),
            (KeyEvent(KeyCode::Tab, Modifiers::NONE), Key::Tab),
        ] {
            let handler = Box::new(PassOn(self.editor.clone(), key));
            editor.bind_sequence(event, EventHandler::Conditional(handler));
        }
        editor.bind_sequence(KeyEvent::ctrl('J'), Cmd::Newline);
        editor.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);

        let mut state = self.editor.state();
        let status = if state.is_about_to_leave { row![muted("  ctrl+c again leaves")] } else { status };
        editor.set_helper(Some(LineHelper { editor: &self.editor, commands: &self.commands, status }));
        for line in &state.history {
            editor.add_history_entry(line)?;
        }
        let (before, after) = state.draft.split_at(state.draft.floor_char_boundary(state.cursor));
        let (before, after) = (format!("{before}{}", safe(typed)), after.to_owned());
        // SAFETY: it has no preconditions.
        state.thread = Some(unsafe { libc::pthread_self() } as usize);
        drop(state);
        let _editing = EditingThread(&self.editor);
        let prompt = (PROMPT, encode(row![styled(PROMPT, ACCENT.bold())]));
        editor.readline_with_initial(&prompt, (&before, &after))
    }
}

/// Clears [`State::thread`] when its thread leaves the editor, also by a panic.
struct EditingThread<'a>(&'a Editor);

impl Drop for EditingThread<'_> {
    fn drop(&mut self) {
        self.0.state().thread = None;
    }
}

struct PassOn(Editor, Key);

impl ConditionalEventHandler for PassOn {
    fn handle(&self, _: &rustyline::Event, _: RepeatCount, _: bool, context: &EventContext) -> Option<Cmd> {
        // With something typed, Tab completes it.
        if self.1 == Key::Tab && !context.line().is_empty() {
            return None;
        }
        self.0.state().stop = Some(Stop::Pressed(self.1.clone()));
        Some(Cmd::Interrupt)
    }
}

struct LineHelper<'a> {
    editor: &'a Editor,
    commands: &'a [(String, String)],
    status: Row,
}

impl LineHelper<'_> {
    fn commands_for<'a>(&'a self, typed: &'a str) -> impl Iterator<Item = &'a (String, String)> {
        let start = typed.strip_prefix('/');
        self.commands.iter().filter(move |(name, _)| start.is_some_and(|start| name.starts_with(start)))
    }
}

/// The row under the line. No key inserts it.
struct StatusBar(String);

impl Hint for StatusBar {
    fn display(&self) -> &str {
        &self.0
    }

    fn completion(&self) -> Option<&str> {
        None
    }
}

impl Hinter for LineHelper<'_> {
    type Hint = StatusBar;

    /// It is called at each change, which makes it the place to keep the draft too.
    fn hint(&self, line: &str, cursor: usize, _: &Context<'_>) -> Option<StatusBar> {
        let mut state = self.editor.state();
        (state.draft, state.cursor) = (line.to_owned(), cursor);
        let row = match self.commands_for(line.trim_end()).collect::<Vec<_>>()[..] {
            [] => self.status.clone(),
            [(name, help)] => row![format!("  /{name} "), muted(help)],
            ref several => several.iter().map(|(name, _)| muted(format!("  /{name}"))).collect(),
        };
        // After a full row, rustyline counts on a wrap that the terminal makes only for the space.
        Some(StatusBar(format!(" \n{}", encode(fit(row, usize::from(terminal::size().0) - 1)))))
    }
}

impl Completer for LineHelper<'_> {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        Ok((0, self.commands_for(&line[..cursor]).map(|(name, _)| format!("/{} ", safe(name))).collect()))
    }
}

impl Highlighter for LineHelper<'_> {
    fn highlight<'l>(&self, line: &'l str, _: usize) -> Cow<'l, str> {
        safe(line)
    }
}

impl Validator for LineHelper<'_> {}

impl Helper for LineHelper<'_> {}
