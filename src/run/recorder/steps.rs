//! Records each call, from its queueing to its end.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::{LiveStep, Recorder};
use crate::agent::tools::Workspace;
use crate::agent::tools::footprint::named_files;
use crate::agent::{Message, Reply};
use crate::exec::CallId;
use crate::run::artifacts::Artifacts;
use crate::run::call::{Call, FinishedCall};
use crate::run::journal::{Entry, EntryKind, Replays, StepName, Terms};
use crate::run::replay::{ReplayedAnswer, ReplayedCall, sequences_of};
use crate::run::state::shortened;
use crate::run::{Event, Failure, StepKind};

/// What was settled when a live step began.
pub(super) struct OpenStep {
    terms: Terms,
    /// Of the prompt as the script gave it.
    prompt_length: usize,
}

impl Recorder {
    #[inline]
    pub fn queued(&mut self, call: &Call) {
        if self.sink.is_some() {
            self.tell(&queued(call));
        }
    }

    /// Lets other processes see a call that has to wait. For any other, its entry says it all.
    pub fn note_queued(&mut self, call: &mut Call) {
        if !std::mem::replace(&mut call.is_noted, true) {
            self.write_event(&queued(call));
        }
    }

    #[inline]
    pub fn started(&mut self, call: &Call) {
        self.tell(&Event::AgentStarted {
            agent: call.id.0,
            kind: StepKind::of(&call.kind),
            label: call.label().into(),
            prompt: call.request.prompt.as_str().into(),
            not_replayed: call.not_replayed().map(Cow::from),
            goes_on: call.miss.as_ref().is_some_and(|miss| miss.going_on.is_some()),
        });
    }

    /// For a call that is not answered at once. It gives the call what it takes over from earlier runs.
    pub fn begin(&mut self, call: &mut Call) -> LiveStep {
        let name = StepName { run: self.id.clone(), agent: call.id.0 };
        let going_on = call.miss.as_mut().and_then(|miss| miss.going_on.take());
        let continues = going_on
            .as_ref()
            .zip(self.earlier.as_ref())
            .map(|((index, _), earlier)| earlier.chain.steps(*index));
        let mut terms = Terms { continues: continues.unwrap_or_default(), ..Terms::default() };
        // If it is cut off again before it is back in its worktree, that must not be forgotten.
        terms.tree = call.miss.as_ref().and_then(|miss| miss.tree.clone());
        for sequence in sequences_of(&call.shared) {
            let before = self.last_in_sequence.insert(sequence.clone(), name.clone());
            terms.after.extend(before.map(|before| (sequence, before)));
        }
        terms.can_go_on = call.shared.is_agent && self.agent.can_go_on(call.request.setup.chosen_model());
        // Until a worker has returned its edits, its transcript tells of files that are not here.
        let if_killed = Terms { can_go_on: terms.can_go_on && !self.has_workers, ..terms.clone() };
        let ms = self.watch.now_ms();
        self.journal.push_entry(&mut Entry {
            ending: EntryKind::Started,
            terms: Some(Box::new(if_killed)),
            ms,
            ..entry_of(call)
        });
        // The step writes to the journal by itself, and that must come after its entry.
        self.journal.hand_over();
        self.open_steps.insert(call.id, OpenStep { terms, prompt_length: call.request.prompt.len() });
        if going_on.is_none() {
            self.show_surviving_edits(call);
        }
        let runs =
            self.earlier.iter().flat_map(|earlier| &earlier.chain.runs).map(|run| run.id.artifact_folder());
        let has_history = going_on.is_some() || call.shared.thread.is_some();
        let old_artifacts = if has_history { runs.collect() } else { Vec::new() };
        LiveStep::new(name, self.files(), call, going_on.map(|(_, progress)| *progress), old_artifacts)
    }

    fn show_surviving_edits(&mut self, call: &mut Call) {
        let Some((earlier, miss)) = self.earlier.as_ref().zip(call.miss.as_ref()) else { return };
        let surviving =
            |index: &usize| earlier.edits.get(index).into_iter().flat_map(|edits| &edits.surviving);
        let is_own = |index: &usize| !earlier.is_reached(*index) && surviving(index).next().is_some();
        let attempts: Vec<_> = miss.predecessors.iter().copied().filter(is_own).collect();
        if attempts.is_empty() {
            return;
        }
        let files = named_files(attempts.iter().flat_map(surviving).collect::<BTreeSet<_>>());
        let progress = attempts.iter().rev().filter_map(|&index| earlier.chain.progress(index));
        let calls: String = progress.map(|progress| progress.editing_calls()).collect();
        self.notice(format!(
            "{:?} runs again over its earlier edits to {files}, since {}",
            call.label(),
            miss.reason
        ));
        if call.shared.is_agent {
            call.request.prompt += &format!(
                "\n\nAn earlier attempt at this step has already edited these files, and its edits are still \
                 there: {files}. Look at them first, and make no edit twice."
            );
            if !calls.is_empty() {
                call.request.prompt += &format!(" Its calls began so:\n{}", shortened(&calls));
            }
        }
    }

    /// Says that a step has been waited for: its result is worth a sync, and anyone may have edited
    /// the files meanwhile.
    pub fn after_wait(&mut self, workspace: &Workspace) {
        self.journal.want_sync();
        workspace.forget_digests();
    }

    /// Records how a live call ended.
    #[inline]
    pub fn finished(&mut self, finished: &mut FinishedCall, artifacts: &Artifacts) {
        let open = (!self.open_steps.is_empty()).then(|| self.open_steps.remove(&finished.call.id)).flatten();
        let mentions_artifacts = matches!(&finished.outcome.reply, Reply::Text(text) | Reply::Json(text) if artifacts.is_mentioned_in(text));
        let is_plain = open.is_none()
            && !mentions_artifacts
            && finished.outcome.footprint.is_empty()
            && finished.exit_code.is_none();
        let terms = if is_plain { None } else { self.terms_of(finished, open, mentions_artifacts) };

        let FinishedCall { call, outcome, started_ms, was_stopped, .. } = &*finished;
        let answered = if self.state.info.simulated { EntryKind::Simulated } else { EntryKind::Answer };
        let mut entry = entry_of(call);
        (entry.ending, entry.text) = match &outcome.reply {
            Reply::Text(text) => (answered, Some(text.into())),
            Reply::Json(json) => {
                entry.json = Some(json.into());
                (answered, None)
            }
            Reply::Failed(text) if text.starts_with("error: ") => (EntryKind::Failure, Some(text.into())),
            Reply::Failed(text) => (EntryKind::Failure, Some(format!("error: {text}").into())),
            Reply::Fatal(text) => (EntryKind::Failure, Some(text.into())),
            Reply::SchemaUnmet { cause, raw } => {
                entry.raw = (!raw.is_empty()).then(|| raw.into());
                (EntryKind::Failure, Some(cause.into()))
            }
            Reply::Cancelled => (EntryKind::Cancelled, None),
        };
        entry.ms = self.watch.now_ms();
        entry.took_ms = entry.ms.saturating_sub(*started_ms);
        (entry.terms, entry.usage, entry.stopped) = (terms, outcome.usage, *was_stopped);
        entry.refused = call.shared.refusal.is_some();
        self.has_answers |= entry.ending == answered;
        self.journal.push_entry(&mut entry);

        let incomplete =
            |recorder: &mut Self, cause: &str| recorder.incomplete(&call.request.path, call.label(), cause);
        outcome.subagent_failures.iter().for_each(|cause| incomplete(self, cause));
        if let Some(terms) = &entry.terms {
            self.report(terms, call.id, &call.request.path, call.label(), entry.ending == answered);
        }
        if self.sink.is_some() || entry.ending != answered {
            entry.closing_event().inspect(|event| self.tell(event));
        }
    }

    fn terms_of(
        &self,
        finished: &mut FinishedCall,
        open: Option<OpenStep>,
        mentions_artifacts: bool,
    ) -> Option<Box<Terms>> {
        let FinishedCall { call, outcome, exit_code, tree, was_held_back, was_stopped, .. } = finished;
        let OpenStep { mut terms, prompt_length } =
            open.unwrap_or(OpenStep { terms: Terms::default(), prompt_length: call.request.prompt.len() });
        call.request.prompt.truncate(prompt_length);
        let held_back = was_held_back.then_some("a cap kept it from starting a subagent");
        let incomplete = (!outcome.subagent_failures.is_empty()).then_some("one of its subagents failed");
        terms.never = held_back.or(incomplete).map(String::from);
        terms.origin = mentions_artifacts.then(|| self.id.clone());
        terms.footprint = std::mem::take(&mut outcome.footprint);
        if call.shared.options.policy.read_only {
            // It would be refused the same under any `--mode`, so its answer may still replay.
            terms.footprint.refused = None;
        }
        let is_answered = matches!(outcome.reply, Reply::Text(_) | Reply::Json(_));
        let has_all_edits = !self.has_workers || !terms.footprint.is_empty();
        terms.can_go_on &= !is_answered && !*was_stopped && outcome.can_go_on() && has_all_edits;
        terms.tree = tree.clone().or(terms.tree.take().filter(|_| !is_answered));
        (terms.exit_code, terms.once) = (*exit_code, call.shared.options.once);
        (terms != Terms::default()).then(|| Box::new(terms))
    }

    fn incomplete(&mut self, path: &str, label: &str, cause: &str) {
        let failure = Failure { path: path.to_owned(), label: label.to_owned(), cause: cause.to_owned() };
        self.announce(Event::WorkIncomplete(Cow::Owned(failure)));
    }

    /// Tells what a step's terms hold for the user, whether it ran or replayed.
    fn report(&mut self, terms: &Terms, id: CallId, path: &str, label: &str, is_answered: bool) {
        terms.footprint.notices().for_each(|notice| self.notice(notice));
        // Only the agent was told of a refusal, and its answer may well read as if the work were done.
        terms
            .footprint
            .unasked()
            .filter(|_| is_answered)
            .inspect(|cause| self.incomplete(path, label, cause));
        terms.tree.iter().for_each(|mark| self.tell(&mark.event_for(id.0)));
    }

    #[inline]
    pub fn replayed(&mut self, release: &ReplayedCall) {
        let Some(earlier) = &self.earlier else { return };
        let ReplayedCall { call, index, path, names, shift, saved, .. } = release;
        let (run, entry, ms) =
            (&earlier.chain.run_of(*index).id, &earlier.chain.entries[*index], self.watch.now_ms());
        let continues = |open: &&mut Replays| {
            open.entry.wrapping_add(open.count) == entry.number && open.shift == *shift && open.run == *run
        };
        match self.journal.open_replays().filter(continues).filter(|_| path.is_none() && names.is_none()) {
            Some(open) => open.count += 1,
            None => {
                let (run, path, names) = (run.clone(), path.clone(), names.clone());
                self.journal.push_replays(Replays {
                    run,
                    entry: entry.number,
                    count: 1,
                    shift: *shift,
                    path,
                    names,
                    ms,
                });
            }
        }
        if entry.terms.is_some() || sequences_of(&call.shared).next().is_some() {
            self.take_over_terms(release);
        }
        let exit_code =
            if let ReplayedAnswer::Command { code, .. } = release.answer { Some(code) } else { None };
        let label = if self.sink.is_some() { call.label() } else { "" };
        self.tell(&Event::AgentReplayed {
            agent: call.id.0,
            kind: call.kind,
            label: label.into(),
            exit_code,
            saved: *saved,
        });
    }

    fn take_over_terms(&mut self, ReplayedCall { call, index, path, .. }: &ReplayedCall) {
        let Some(earlier) = self.earlier.clone() else { return };
        if let Some(step) = earlier.chain.steps(*index).pop() {
            self.last_in_sequence.extend(sequences_of(&call.shared).map(|sequence| (sequence, step.clone())));
        }
        if let Some(thread) = &call.shared.thread {
            self.replayed_threads.entry(thread.clone()).or_default().push(*index);
        }
        let Some(terms) = earlier.chain.terms(*index) else { return };
        let written_path = String::from_utf8_lossy(earlier.chain.path(*index));
        self.report(terms, call.id, path.as_deref().unwrap_or(&written_path), call.label(), true);
    }

    /// The messages of the steps that were replayed in this thread.
    pub fn replayed_thread(&self, name: &str) -> Vec<Message> {
        let entries = self.replayed_threads.get(name).into_iter().flatten();
        entries
            .filter_map(|&index| self.earlier.as_ref()?.chain.progress(index))
            .flat_map(|progress| progress.own.cut_off)
            .collect()
    }
}

fn queued(call: &Call) -> Event<'_> {
    let (kind, path, label) =
        (StepKind::of(&call.kind), call.request.path.as_str().into(), call.label().into());
    Event::AgentQueued {
        agent: call.id.0,
        kind,
        path,
        line: call.line,
        label,
        phase: call.phase().map(Cow::from),
    }
}

#[inline]
fn entry_of(call: &Call) -> Entry<'_> {
    Entry {
        hash: str::from_utf8(&call.hash).unwrap_or_default().into(),
        path: call.request.path.as_str().into(),
        agent: call.id.0,
        label: call.request.label.as_deref().map(Cow::from),
        phase: call.phase().map(Cow::from),
        line: call.line,
        prompt: call.request.prompt.as_str().into(),
        not_replayed: call.not_replayed().map(Cow::from),
        kind: StepKind::of(&call.kind),
        ..Entry::default()
    }
}
