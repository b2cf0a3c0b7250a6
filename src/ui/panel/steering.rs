//! What the panel asks before it sends a control to a run, and how it hears the reply.

use std::sync::mpsc::{Receiver, channel};

use super::footer;
use crate::run::{Caps, RunId, RunStore};
use crate::run::{Control, Taken};
use crate::settings::{CapChoices, Choices};
use crate::ui::question::{Answer, Form};
use crate::ui::rows::{Row, joined, row, styled};
use crate::ui::terminal::Key;
use crate::ui::text::duration;
use crate::ui::theme::{DONE, FAILED, Look, WAITING};

/// A question in the panel's footer.
pub enum Dialog {
    /// It waits for a `y`.
    Confirm {
        question: String,
        then: PanelAction,
    },
    /// It waits for the number of one of [`caps`].
    WhichCap(Caps),
    CapValue {
        flag: &'static str,
        question: String,
        typed: String,
    },
}

pub enum PanelAction {
    Send(Control),
    Resume,
}

/// What became of a dialog after a key.
pub enum Step {
    Open(Dialog),
    Do(PanelAction),
    Refused(String),
    Dismissed,
}

/// The caps that can change in a live run: each one's flag, its name and its value.
fn caps(caps: &Caps) -> [(&'static str, &'static str, String); 5] {
    let or_unlimited = |limit: Option<String>| limit.unwrap_or_else(|| "no limit".into());
    [
        ("max-agents", "Agents", caps.max_agents.to_string()),
        ("max-parallel", "Agents at once", caps.max_parallel.to_string()),
        ("max-cost", "Cost in dollars", or_unlimited(caps.max_cost.map(|cost| cost.to_string()))),
        ("max-tokens", "Tokens", or_unlimited(caps.max_tokens.map(|tokens| tokens.to_string()))),
        ("timeout", "Time in seconds", duration(caps.timeout.as_millis() as u64)),
    ]
}

impl Dialog {
    pub fn confirm(question: impl Into<String>, then: PanelAction) -> Self {
        Self::Confirm { question: question.into(), then }
    }

    pub fn footer(&self, look: Look) -> Vec<Row> {
        match self {
            Self::Confirm { question, .. } => {
                footer(Some(row![styled(question, WAITING)]), &[("y", "yes"), ("n", "no")], look)
            }
            Self::WhichCap(now) => {
                let numbers = ["1", "2", "3", "4", "5"].into_iter();
                let keys = numbers.zip(caps(now).map(|(_, name, _)| name)).chain([("esc", "back")]);
                footer(Some(row![styled("Raise which cap?", WAITING)]), &keys.collect::<Vec<_>>(), look)
            }
            Self::CapValue { question, typed, .. } => {
                let prompt = joined(Form::Text.prompt_rows(question, typed, look.width));
                footer(Some(prompt), &[("enter", "set, and continue"), ("esc", "back")], look)
            }
        }
    }

    pub fn press(self, key: Key) -> Step {
        match (self, key) {
            (Self::Confirm { then, .. }, Key::Char('y')) => Step::Do(then),
            (Self::WhichCap(now), Key::Char(digit @ '1'..='5')) => {
                let (flag, name, value) = &caps(&now)[usize::from(digit as u8 - b'1')];
                let question = format!("{name}, now {value}:");
                Step::Open(Self::CapValue { flag, question, typed: String::new() })
            }
            (Self::CapValue { flag, typed, .. }, Key::Enter) => {
                let Some(Answer::Text(value)) = Form::Text.read(&typed) else { return Step::Dismissed };
                let mut raised = Choices::default();
                match raised.set(flag, &value) {
                    Some(Err(problem)) => Step::Refused(problem),
                    _ => Step::Do(PanelAction::Send(Control::Continue(raised.caps))),
                }
            }
            (Self::CapValue { flag, question, mut typed }, key) if key != Key::Escape => {
                Form::Text.edit(&mut typed, key);
                Step::Open(Self::CapValue { flag, question, typed })
            }
            _ => Step::Dismissed,
        }
    }
}

/// The receiver gets a line that says how it went. A run may take seconds to reply, and frames go
/// on meanwhile.
pub fn send(store: &RunStore, id: &RunId, control: Control) -> Receiver<Row> {
    let success = match &control {
        Control::Pause => "Paused. Requests in flight will finish.",
        Control::Continue(raised) if *raised == CapChoices::default() => "Continued.",
        Control::Continue(_) => "The cap is changed.",
        Control::Stop { .. } => "Stopped the agent.",
        Control::Restart { .. } => "Restarted the agent.",
        Control::Decide { approved: true, .. } | Control::AllowForRun { .. } => "Approved.",
        Control::Decide { .. } => "Rejected.",
        Control::Answer { .. } => "Answered.",
        Control::Cancel => "Asked the run to stop.",
    };
    // It is written at once, in case the panel is closed with the next key.
    let sent = store.send_control(id, control);
    let (sender, reply) = channel();
    std::thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
        let taken = runtime.map_err(|error| error.to_string());
        let _ = sender.send(
            match taken.and_then(|runtime| {
                runtime.block_on(async { sent?.taken().await }).map_err(|error| error.to_string())
            }) {
                Ok(Taken::Now) => row![styled(success, DONE)],
                Ok(Taken::WhenContinued) => {
                    row![styled("The run is suspended, and stops when it goes on.", WAITING)]
                }
                Err(problem) => row![styled(problem, FAILED)],
            },
        );
    });
    reply
}
