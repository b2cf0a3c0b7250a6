//! Lists, tuples, sets and iterators.

use super::{
    Atom, FactKind, Flow, ITERATOR, Role, Value,
    control::{Birth, ONCE, cause},
    value::{Operand, Taint},
};
use crate::frontend::{
    Span,
    outline::{Cause, Count},
};

/// More runs than this are merged into one.
const MAX_RUNS: usize = 200;

pub struct List {
    pub runs: Vec<Run>,
    /// The runs are in the list's order.
    pub is_ordered: bool,
    /// Why it may hold fewer items than were put in.
    pub shrunk_by: Option<Cause>,
    /// Covers which changes were made to it.
    pub taint: Taint,
    pub has_escaped: bool,
    pub birth: Birth,
}

/// `count` items that are each `value`.
#[derive(Clone)]
pub struct Run {
    pub value: Value,
    pub count: Count,
    /// The silent pass that added it. It stands for the items of earlier turns until the loop ends.
    provisional: Option<usize>,
}

impl Run {
    pub fn new(value: Value, count: Count) -> Self {
        Self { value, count, provisional: None }
    }
}

impl List {
    pub fn drop_provisional(&mut self, from_loop: usize) {
        self.runs.retain(|run| run.provisional.is_none_or(|index| index < from_loop));
    }
}

pub fn total(runs: &[Run]) -> Count {
    runs.iter().fold(Count::exactly(0), |total, run| total.plus(run.count))
}

impl Flow<'_> {
    /// A list whose items are written out, so that every turn of a loop makes it alike.
    pub(super) fn display(&mut self, kind: &'static str, items: impl IntoIterator<Item = Value>) -> Value {
        self.allocate(kind, items.into_iter().map(|item| Run::new(item, ONCE)).collect(), true)
    }

    /// A list whose length comes from other values.
    pub(super) fn new_list(&mut self, kind: &'static str, mut runs: Vec<Run>, span: Span) -> Value {
        if self.control.is_silent {
            runs.iter_mut().for_each(|run| {
                run.count = self.any_count(span, run.count.cause.map_or(0, |c| c.by_answer.into()))
            });
        }
        if matches!(kind, "set" | "frozenset") {
            runs.iter_mut()
                .for_each(|run| run.count = run.count.or_fewer(cause(span, self.deep_taint(&run.value))));
        }
        self.allocate(kind, runs, false)
    }

    pub(super) fn list_of(&mut self, kind: &'static str, element: Value, count: Count, span: Span) -> Value {
        self.new_list(kind, vec![Run::new(element, count)], span)
    }

    pub(super) fn allocate(&mut self, kind: &'static str, runs: Vec<Run>, is_ordered: bool) -> Value {
        self.spend(runs.len() / 4);
        let runs = runs.into_iter().map(|run| Run::new(self.stored(run.value), run.count)).collect();
        let birth = self.control.birth();
        self.lists.push(List { runs, is_ordered, shrunk_by: None, taint: 0, has_escaped: false, birth });
        self.limit_runs(self.lists.len() - 1);
        Atom::List(self.lists.len() - 1, kind).into()
    }

    /// A value on its way into a container.
    pub(super) fn stored(&mut self, value: Value) -> Value {
        for atom in &value.atoms {
            let closure = match atom {
                Atom::Function(closure) => Some(*closure),
                Atom::Pending(pending) => self.pending[*pending].closure(),
                _ => None,
            };
            closure.into_iter().for_each(|closure| self.closures[closure].is_collected = true);
        }
        if self.control.is_silent { value.widened() } else { value }
    }

    fn limit_runs(&mut self, id: usize) {
        if self.lists[id].runs.len() > MAX_RUNS {
            let runs = std::mem::take(&mut self.lists[id].runs);
            let merged = Run::new(self.union(&runs), total(&runs));
            self.lists[id].runs.insert(0, merged);
            self.lists[id].is_ordered = false;
        }
    }

    pub(super) fn union(&mut self, runs: &[Run]) -> Value {
        runs.iter().fold(Value::default(), |union, run| self.join(union, &run.value))
    }

    /// Adds runs, as often as the code at hand runs.
    pub(super) fn grow(&mut self, id: usize, runs: Vec<Run>, span: Span) {
        let times = self.control.times_since(self.lists[id].birth, span);
        let is_straight = self.control.is_straight_since(self.lists[id].birth);
        let provisional = self.control.frame().in_loop.filter(|_| self.control.is_silent && !is_straight);
        self.control.provisional.extend(provisional.map(|_| id));
        self.lists[id].is_ordered &= is_straight;
        self.lists[id].taint = self.lists[id].taint.max(self.control.frame().taint);
        for run in runs {
            if self.lists[id].has_escaped {
                self.escape(&run.value);
            }
            let value = self.stored(run.value);
            self.lists[id].runs.push(Run { value, count: times.times(run.count), provisional });
        }
        self.limit_runs(id);
    }

    pub(super) fn extend(&mut self, id: usize, source: &Operand, span: Span) {
        if source.value.is_computed_str() && source.value.taint > 0 {
            self.record(source.span, FactKind::ExtendedByText);
        }
        let runs = self.iterate(&source.value, source.span);
        self.grow(id, runs, span);
    }

    pub(super) fn shrink(&mut self, id: usize, span: Span, taint: Taint) {
        let list = &mut self.lists[id];
        list.taint = list.taint.max(taint).max(self.control.frame().taint);
        (list.shrunk_by, list.is_ordered) = (Some(cause(span, list.taint)), false);
    }

    /// Lets any item be `value` from now on.
    pub(super) fn overwrite(&mut self, id: usize, value: Value, taint: Taint) {
        let value = self.stored(value).tainted(taint.max(self.control.frame().taint));
        if self.lists[id].has_escaped {
            self.escape(&value);
        }
        let runs = std::mem::take(&mut self.lists[id].runs);
        self.spend(runs.len() / 4);
        let runs =
            runs.into_iter().map(|run| Run { value: self.join(run.value.vouched_for(), &value), ..run });
        self.lists[id].runs = runs.collect();
    }

    /// What iterating the value gives, without using an iterator up.
    pub(super) fn runs(&mut self, value: &Value, span: Span) -> Vec<Run> {
        let mut alternatives = Vec::new();
        for atom in value.atoms.iter().filter(|atom| !atom.is_none()) {
            alternatives.push(self.runs_of(atom, span, value.taint));
        }
        let mut runs = match alternatives.len() {
            0 => vec![Run::new(Value::unknown(), self.any_count(span, value.taint))],
            1 => alternatives.remove(0),
            _ => {
                let count = alternatives
                    .iter()
                    .map(|runs| total(runs))
                    .reduce(|a, b| a.or(b, cause(span, value.taint)));
                vec![Run::new(self.union(&alternatives.concat()), count.unwrap_or_default())]
            }
        };
        runs.iter_mut().for_each(|run| run.value.taint = run.value.taint.max(value.taint));
        runs
    }

    fn runs_of(&mut self, atom: &Atom, span: Span, taint: Taint) -> Vec<Run> {
        let (element, taint) = match atom {
            Atom::List(id, _) if !self.lists[*id].has_escaped => {
                self.spend(self.lists[*id].runs.len() / 4);
                let list = &self.lists[*id];
                // While a loop is adding to it, only what was there before is certain.
                let settled = list.runs.iter().take_while(|run| run.provisional.is_none()).count();
                let runs = list.runs.iter().enumerate().map(|(index, run)| {
                    let count = if index < settled { run.count } else { self.any_count(span, self.answers) };
                    Run::new(
                        run.value.clone().tainted(list.taint),
                        list.shrunk_by.map_or(count, |by| count.or_fewer(by)),
                    )
                });
                return runs.collect();
            }
            Atom::List(id, _) => {
                // The keys of an answer's items are still worth a look; see `look_up`.
                let runs = self.lists[*id].runs.clone();
                let kept = self.union(&runs).map(|atom| matches!(atom, Atom::Dict(..)).then(|| atom.clone()));
                (kept.or(Atom::Unknown), self.answers)
            }
            Atom::Dict(id, _) => {
                return self.dict_runs(*id, span).into_iter().map(|(keys, _)| keys).collect();
            }
            Atom::Str(_) => (Value::any_str(), taint),
            _ => (Value::unknown(), taint.max(self.escaped_taint)),
        };
        vec![Run::new(element.tainted(taint), self.any_count(span, taint))]
    }

    pub(super) fn iterate(&mut self, value: &Value, span: Span) -> Vec<Run> {
        self.record_use(value, span, Role::Operated);
        let runs = self.runs(value, span);
        self.use_up(value, span);
        runs
    }

    pub(super) fn use_up(&mut self, value: &Value, span: Span) {
        for atom in &value.atoms {
            if let Atom::List(id, ITERATOR) = atom {
                self.shrink(*id, span, 0);
            }
        }
    }

    pub(super) fn element(&mut self, value: &Value, span: Span) -> Value {
        let runs = self.runs(value, span);
        self.union(&runs).or_unknown()
    }

    /// The length, with the taint of what decides it.
    pub(super) fn length(&mut self, value: &Value, span: Span) -> (Count, Taint) {
        let count = total(&self.runs(value, span));
        let is_by_answer = count.cause.is_some_and(|cause| cause.by_answer);
        (count, if is_by_answer { self.deep_taint(value).max(self.answers.min(1)) } else { 0 })
    }

    /// The items one by one, if their number and order are known.
    pub(super) fn positions(&mut self, value: &Value, span: Span) -> Option<Vec<Value>> {
        let mut merged: Option<Vec<Value>> = None;
        for atom in value.atoms.iter().filter(|atom| !atom.is_none()) {
            let Atom::List(id, _) = atom else { return None };
            let runs = self.runs_of(atom, span, 0);
            let is_alike = merged.as_ref().is_none_or(|merged| merged.len() == runs.len());
            if !self.lists[*id].is_ordered || !is_alike || runs.iter().any(|run| run.count != ONCE) {
                return None;
            }
            let earlier = merged.into_iter().flatten().chain(std::iter::repeat_with(Value::default));
            merged = Some(
                earlier
                    .zip(&runs)
                    .map(|(item, run)| self.join(item, &run.value).tainted(value.taint))
                    .collect(),
            );
        }
        merged
    }
}
