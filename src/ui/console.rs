//! The terminal that a run reports to and asks at, if there is one.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::sync::Arc;

use tokio::sync::oneshot;

use super::card::Feed;
use super::chat::view::note;
use super::line_input::LineInput;
use super::progress::PlainProgress;
use super::question::{Answer, Form, Question};
use super::rows::Row;
use super::stage::Stage;
use super::theme::Look;
use super::{safe_line, say, terminal};
use crate::agent::tools::Gate;
use crate::agent::{Progress, Supervisor};
use crate::harness::ChatEvent;
use crate::run::{CancellationToken, EventSink, RunStore};

#[derive(Clone)]
pub struct Console {
    pub(super) keyboard: Option<Arc<LineInput>>,
    /// None where only plain lines will do.
    pub(super) stage: Option<&'static Stage>,
}

impl Console {
    /// When standard input carried the script or its `args`, answers come from the terminal itself.
    pub fn new(is_input_taken: bool) -> Self {
        let keyboard = || match io::stdin().is_terminal() {
            true => io::stdin().as_fd().try_clone_to_owned().map(File::from).ok(),
            false => File::open(is_input_taken.then_some("/dev/tty")?).ok(),
        };
        let keyboard = io::stderr().is_terminal().then(keyboard).flatten();
        let stage = terminal::can_draw().then(|| Stage::get(keyboard.as_ref()));
        Self { keyboard: keyboard.map(|file| Arc::new(LineInput::new(file))), stage }
    }

    pub fn can_ask(&self) -> bool {
        self.keyboard.is_some()
    }

    /// Where agents ask for permission.
    pub fn gate(&self) -> Arc<Gate> {
        Arc::new(if self.can_ask() { Gate::new(Arc::new(self.clone())) } else { Gate::default() })
    }

    /// Shows one run: as a card, whose Esc fires `cancel`, or else as plain lines.
    pub fn show_run(&self, store: &RunStore, cancel: &CancellationToken) -> Box<dyn EventSink> {
        match self.stage.filter(|_| terminal::is_in_foreground()) {
            Some(stage) => Box::new(Feed::new(stage, store.clone(), cancel.clone())),
            None => Box::new(PlainProgress::default()),
        }
    }

    pub(super) fn print(&self, rows: impl FnOnce(Look) -> Vec<Row>) {
        match self.stage {
            Some(stage) => stage.update(|scene| scene.print(rows(scene.look()))),
            None => {
                let rows = rows(Look { width: usize::MAX, height: usize::MAX, spinner: "" });
                say(&rows.iter().map(Row::to_string).collect::<Vec<_>>().join("\n"));
            }
        }
    }

    pub async fn confirm(&self, text: &str) -> bool {
        self.put_question(text, Form::NoByDefault).await == Some(Answer::Yes)
    }

    /// Only what is typed after the question was shown counts. None if nobody is there.
    pub(super) async fn put_question(&self, text: &str, form: Form) -> Option<Answer> {
        let keyboard = self.keyboard.as_ref()?;
        if let Some(stage) = self.stage {
            let (question, answer) = Question::new(text, form);
            stage.update(|scene| scene.question = Some(question));
            let mut asked = Asked { stage, answer };
            return (&mut asked.answer).await.ok();
        }
        loop {
            let show = || terminal::write((safe_line(text) + &form.hint()).as_bytes());
            if let answer @ Some(_) = form.read(&keyboard.answer(show).await?) {
                return answer;
            }
        }
    }
}

/// Tells what a model does that works outside any run.
impl Supervisor for Console {
    fn report(&self, progress: Progress<'_>) {
        let event = match progress {
            Progress::ToolCall(line) => ChatEvent::ToolCall(line),
            Progress::Waiting { delay, cause } => ChatEvent::Waiting { delay, cause },
            _ => return,
        };
        self.print(|look| note(event, look));
    }
}

/// Takes the question down when its asker is cancelled.
struct Asked {
    stage: &'static Stage,
    answer: oneshot::Receiver<Answer>,
}

impl Drop for Asked {
    fn drop(&mut self) {
        self.answer.close();
        self.stage.update(|scene| {
            let record = scene.question.take_if(|question| question.is_abandoned());
            scene.print(record.map(Question::withdraw));
        });
    }
}
