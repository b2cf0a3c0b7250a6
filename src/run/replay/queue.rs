//! Calls that have an entry of their own, and wait for its turn.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::judge::Verdict;
use crate::exec::{CallId, CallKind};
use crate::run::StepKind;
use crate::run::call::{Call, SharedOptions, label_of};

pub enum Waiting {
    Answered(AnsweredCall),
    /// A step in a thread or a named worktree, whose verdict stands only if the steps before it replay.
    InSequence(Box<(Call, Verdict)>),
}

/// What is left of a call once a recorded answer is its own. A wide resume holds many at once.
pub struct AnsweredCall {
    pub id: CallId,
    pub line: u32,
    pub kind: StepKind,
    pub shared: Arc<SharedOptions>,
    /// The label if it has one, and else the prompt.
    name: String,
    is_labelled: bool,
}

impl StepKind {
    pub(crate) fn of(kind: &CallKind) -> Self {
        match kind {
            CallKind::Agent => Self::Agent,
            CallKind::Command(_) => Self::Command,
            CallKind::Question { .. } | CallKind::Approval { .. } => Self::Question,
        }
    }
}

impl From<Call> for AnsweredCall {
    fn from(Call { id, line, kind, shared, request, .. }: Call) -> Self {
        let (kind, is_labelled) = (StepKind::of(&kind), request.label.is_some());
        Self { id, line, kind, shared, is_labelled, name: request.label.unwrap_or(request.prompt) }
    }
}

impl AnsweredCall {
    pub fn given_label(&self) -> Option<&str> {
        self.is_labelled.then_some(&self.name)
    }

    pub fn label(&self) -> &str {
        label_of(self.given_label(), &self.name)
    }
}

/// By the index of their entries. Most come in that order, and a queue is much quicker than a tree.
pub struct WaitingCalls {
    ascending: VecDeque<(usize, Waiting)>,
    others: BTreeMap<usize, Waiting>,
}

impl WaitingCalls {
    /// Room that goes unused costs nothing, while growing would touch three times the memory.
    pub fn with_capacity(count: usize) -> Self {
        Self { ascending: VecDeque::with_capacity(count), others: BTreeMap::new() }
    }

    #[inline]
    pub fn push(&mut self, index: usize, call: Waiting) {
        if self.ascending.back().is_none_or(|(latest, _)| *latest < index) {
            self.ascending.push_back((index, call));
        } else {
            self.others.insert(index, call);
        }
    }

    pub fn first(&self) -> Option<usize> {
        let queued = self.ascending.front().map(|(index, _)| *index);
        queued.into_iter().chain(self.others.keys().next().copied()).min()
    }

    pub fn pop(&mut self) -> Option<(usize, Waiting)> {
        let first = self.first()?;
        self.ascending.pop_front_if(|(index, _)| *index == first).or_else(|| self.others.pop_first())
    }
}
