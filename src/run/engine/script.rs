//! The engine's side of the interpreter: its effects out, and live and replayed answers in.

use std::borrow::Cow;

use super::{Engine, ScriptState, StepResult};
use crate::agent::Reply;
use crate::exec::{self, Answer, CallId, Effect, MAX_PROSE_BYTES, Step, StopReason};
use crate::run::Event;
use crate::run::budget::Cap;
use crate::run::ending::Ending;
use crate::run::replay::ReplayedAnswer;
use crate::run::worktrees::TreeMark;

impl Engine<'_> {
    pub(super) fn run_script(&mut self) {
        if self.script == ScriptState::Yielded {
            self.watch.resume_turn();
        }
        let step = self.machine.run();
        if matches!(step, Step::Paused) {
            // The interpreter learns the verdict when it next asks, and then names its line.
            self.watch.keep_going();
        }
        self.take_effects();
        match step {
            // Its effects since then were dropped, so its result would be false.
            _ if matches!(self.ending, Some(Ending::WorkspaceMoved(_))) => {}
            Step::Paused => {
                self.script = ScriptState::Yielded;
                if self.executor.budget.asks_at_caps() {
                    self.check_limits();
                }
            }
            Step::Idle => self.script = ScriptState::Idle,
            Step::Finished(result) => self.end(Ending::Returned(result)),
            Step::Stopped(stop) => {
                self.end(match &stop.reason {
                    StopReason::Raised(exception) => Ending::Raised(format!("{}{exception}", stop.traceback)),
                    StopReason::OutOfMemory => Ending::Cap(Cap::Memory),
                    StopReason::Interrupted => self.watch.take_verdict().unwrap_or(Ending::Cap(Cap::Stall)),
                });
                self.stop = Some(stop);
            }
        }
    }

    fn take_effects(&mut self) {
        let mut effects = std::mem::take(&mut self.effects);
        self.machine.take_effects(&mut effects);
        if effects.is_empty() {
            self.effects = effects;
            return;
        }
        for effect in effects.drain(..) {
            match effect {
                Effect::Call(call) => self.take_call(call),
                Effect::Publish { name, contents } => self.publish(name, &contents),
                Effect::Phase(title) => {
                    self.intake.enter_phase(&title);
                    self.recorder.phase(&title);
                }
                Effect::Log(message) => self.recorder.log(&message),
                Effect::Fail(reason) => self.recorder.fail(reason),
                Effect::Dropped { path, cause, traceback } => self.recorder.dropped(path, &cause, traceback),
                Effect::Skipped { node } => self.recorder.announce(Event::NodeSkipped { node: node.into() }),
            }
        }
        self.effects = effects;
        self.intake.notices.drain(..).for_each(|notice| self.recorder.notice(notice));
        if self.queued_bytes + self.recorder.failure_bytes() > self.executor.budget.caps().max_memory_bytes()
        {
            self.end(Ending::Cap(Cap::Memory));
        }
    }

    fn take_call(&mut self, call: exec::Call) {
        let call = self.intake.take(call, &mut self.artifacts);
        self.recorder.queued(&call);
        let live = match &mut self.replay {
            Some(replay) => replay.offer(call),
            None => Some(call),
        };
        live.into_iter().for_each(|call| self.enqueue(call));
    }

    fn publish(&mut self, name: String, contents: &str) {
        self.end_on_error(self.watch.check_workspace());
        if self.ending.is_some() {
            return;
        }
        let path = format!("{}/{name}", self.recorder.id().artifact_folder());
        match self.artifacts.publish(name, contents) {
            Ok(()) => self.recorder.published(path),
            Err(error) => self.end(error.into()),
        }
        self.watch.charge_for_artifact(contents.len());
        // On a slow disk, the artifacts of one pause can take minutes.
        self.check_limits();
    }

    pub(super) fn deliver(&mut self) {
        let Some(StepResult { id, reply, exit_code }) = self.results.pop_front() else { return };
        self.written_results -= 1;
        if let Some(replay) = &mut self.replay {
            replay.delivered(id);
        }
        let answer = match (&reply, exit_code) {
            (Reply::Text(output), Some(code)) => Answer::Command { code, output },
            (Reply::Text(text), None) => Answer::Text(text),
            (Reply::Json(json), _) => Answer::Json(json),
            (Reply::Failed(cause), _) => Answer::Failure(cause),
            (Reply::SchemaUnmet { cause, .. }, _) => Answer::Refused(cause),
            (Reply::Fatal(_) | Reply::Cancelled, _) => return,
        };
        self.answer(id, answer);
    }

    fn answer(&mut self, id: CallId, answer: Answer<'_>) {
        self.machine.resolve(id, answer);
        self.watch.begin_turn();
        self.script = ScriptState::Ready;
    }

    pub(super) fn replay_one(&mut self) -> bool {
        let Some(replay) = &mut self.replay else { return false };
        let mut live = Vec::new();
        let release = replay.release(|call| live.push(call));
        let has_released = release.is_some();
        if let Some(release) = release {
            self.recorder.replayed(&release);
            let text;
            let answer = match &release.answer {
                ReplayedAnswer::Text(recorded) => {
                    text =
                        with_tree_note(recorded, release.tree.as_ref().filter(|_| release.gets_tree_note()));
                    Answer::Text(&text)
                }
                ReplayedAnswer::Json(json) => Answer::Json(json),
                ReplayedAnswer::Command { code, output } => Answer::Command { code: *code, output },
            };
            self.answer(release.id, answer);
            self.tree_to_take_over = release.tree.clone().filter(|_| self.executor.execution.is_real());
        }
        live.into_iter().for_each(|call| self.enqueue(call));
        has_released
    }
}

/// Ends prose with where its work is kept, in such a way that the interpreter's cut of long prose spares that.
pub(super) fn with_tree_note<'a>(text: &'a str, tree: Option<&TreeMark>) -> Cow<'a, str> {
    const CUT: &str = "\n[truncated at 32KB; the whole answer is kept with the run]";
    let Some(worktree) = tree.and_then(TreeMark::kept) else { return text.into() };
    let note = format!("\n\n{}", worktree.note());
    if text.len() + note.len() <= MAX_PROSE_BYTES {
        return format!("{text}{note}").into();
    }
    let kept = text.floor_char_boundary(MAX_PROSE_BYTES.saturating_sub(note.len() + CUT.len()));
    format!("{}{CUT}{note}", &text[..kept]).into()
}
