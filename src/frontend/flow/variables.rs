//! The values of variables, kept so that a branch costs only what it changes.

use foldhash::{HashMap, HashMapExt};

use super::{Atom, FactKind, Flow, LateRead, Value, control::LoopKind, survey::Mentions};
use crate::frontend::{
    ast::{Expr, Module, Name, ScopeId, VariableId},
    visit::Visitor,
};

pub struct Variables {
    /// Each variable's place among those of its scope.
    offsets: Vec<usize>,
    pub slots: Vec<Slot>,
    activations: Vec<Activation>,
    pub current: Option<usize>,
    /// The value that each change replaced, to undo it.
    trail: Vec<(usize, Value)>,
    /// Every value that was assigned, also on paths that have been left.
    pub history: Vec<Assignment>,
}

#[derive(Clone, Default)]
pub struct Slot {
    pub value: Value,
    /// Code that is not followed reads it.
    pub is_leaked: bool,
    /// Code that is not followed assigns it.
    pub is_volatile: bool,
    pub is_set_in_loop: bool,
}

#[derive(Clone)]
pub struct Assignment {
    pub slot: usize,
    pub value: Value,
    pub time: u32,
}

/// One run of a scope.
struct Activation {
    scope: ScopeId,
    first_slot: usize,
    parent: Option<usize>,
    closure: Option<usize>,
}

#[derive(Clone, Copy)]
pub struct Mark {
    trail: usize,
    pub history: usize,
}

pub type Changes = HashMap<usize, Value>;

impl Variables {
    pub fn new(module: &Module) -> Self {
        let mut offsets = vec![0; module.variables.len()];
        for (offset, variable) in module.scopes.iter().flat_map(|scope| scope.variables.iter().enumerate()) {
            offsets[variable.0 as usize] = offset;
        }
        let (slots, activations, trail, history) = Default::default();
        Self { offsets, slots, activations, current: None, trail, history }
    }

    fn chain(&self, from: Option<usize>) -> impl Iterator<Item = &Activation> {
        let activation = |index: Option<usize>| index.map(|index| &self.activations[index]);
        std::iter::successors(activation(from), move |inner| activation(inner.parent))
    }

    pub fn mark(&self) -> Mark {
        Mark { trail: self.trail.len(), history: self.history.len() }
    }

    /// Changes what is known of a variable, which is no assignment.
    pub fn set(&mut self, slot: usize, value: Value) {
        if self.slots[slot].value != value {
            self.trail.push((slot, std::mem::replace(&mut self.slots[slot].value, value)));
        }
    }

    pub fn rewind(&mut self, mark: Mark) {
        for (slot, value) in self.trail.drain(mark.trail..).rev() {
            self.slots[slot].value = value;
        }
    }

    /// Makes the changes to slots from `first` on final. They belong to a call that has returned.
    pub fn keep_from(&mut self, first: usize, mark: Mark) {
        self.trail.extract_if(mark.trail.., |(slot, _)| *slot >= first).for_each(drop);
        self.history.extract_if(mark.history.., |assignment| assignment.slot >= first).for_each(drop);
    }
}

impl<'a> Flow<'a> {
    /// Enters a new run of a scope, and returns the activation to go back to.
    pub(super) fn activate(&mut self, scope: ScopeId, closure: Option<usize>) -> Option<usize> {
        let count = self.module.scope(scope).variables.len();
        self.spend(count);
        let variables = &mut self.variables;
        let parent = closure.map_or(variables.current, |closure| self.closures[closure].activation);
        let first_slot = variables.slots.len();
        variables.slots.resize(first_slot + count, Slot::default());
        variables.activations.push(Activation { scope, first_slot, parent, closure });
        variables.current.replace(variables.activations.len() - 1)
    }

    pub(super) fn slot_from(&self, activation: Option<usize>, variable: VariableId) -> Option<usize> {
        let scope = self.module.variable(variable).scope;
        let owner = self.variables.chain(activation).find(|activation| activation.scope == scope)?;
        Some(owner.first_slot + self.variables.offsets[variable.0 as usize])
    }

    pub(super) fn slot(&self, name: &Name) -> Option<usize> {
        self.slot_from(self.variables.current, name.variable?)
    }

    pub(super) fn read(&mut self, name: &'a Name) -> Value {
        let Some(slot) = self.slot(name) else { return self.builtin("", &name.text) };
        if self.unbound_reads.contains(&name.span) {
            self.record(name.span, FactKind::Unbound(name));
            return Value::unknown();
        }
        self.notice_late_read(name, slot);
        match &self.variables.slots[slot] {
            Slot { is_volatile: true, .. } => Value::unknown().tainted(self.answers),
            Slot { value, .. } => Value { answer: None, ..value.clone() }.or_unknown(),
        }
    }

    pub(super) fn assign(&mut self, name: &Name, value: Value) {
        let Some(slot) = self.slot(name) else { return self.escape(&value) };
        let mut value = value.tainted(self.control.frame().taint);
        let is_outside_loops = self.control.frame().in_loop.is_none();
        self.variables.slots[slot].is_set_in_loop |= !is_outside_loops;
        if is_outside_loops && value.any(Atom::is_str) {
            let taint = value.taint;
            value = value.map(|atom| {
                Some(if let Atom::Str(text) = atom { Atom::Str(text.shared(taint)) } else { atom.clone() })
            });
        }
        if self.variables.slots[slot].is_leaked {
            self.escape(&value);
        }
        let time = self.control.tick();
        self.variables.history.push(Assignment { slot, value: value.clone(), time });
        self.variables.set(slot, value);
    }

    /// Whether the expression reads only variables that no loop has set so far, and awaits nothing.
    pub(super) fn is_same_in_every_turn(&mut self, expr: &Expr) -> bool {
        let mut mentions = Mentions::default();
        mentions.visit_expr(expr);
        let is_steady =
            |flow: &Self, name| flow.slot(name).is_none_or(|slot| !flow.variables.slots[slot].is_set_in_loop);
        self.spend(mentions.0.len() / 4)
            && !self.survey.has_await(expr.span)
            && mentions.0.iter().all(|(name, _)| is_steady(self, name))
    }

    pub(super) fn changes_since(&mut self, mark: Mark) -> Changes {
        // These are kept until the paths meet, so they cost more than a step.
        if !self.spend(2 * (self.variables.trail.len() - mark.trail)) {
            return Changes::new();
        }
        let Variables { trail, slots, .. } = &self.variables;
        trail[mark.trail..].iter().map(|&(slot, _)| (slot, slots[slot].value.clone())).collect()
    }

    /// Goes on from the end of any of these paths, which all began at the present state.
    pub(super) fn merge_paths(&mut self, paths: &[Changes]) {
        let mut merged: HashMap<usize, (Value, usize)> = HashMap::new();
        for (&slot, value) in paths.iter().flatten() {
            let (so_far, count) = merged.remove(&slot).unwrap_or_default();
            merged.insert(slot, (self.join(so_far, value), count + 1));
        }
        for (slot, (mut value, count)) in merged {
            if count < paths.len() {
                value = self.join(self.variables.slots[slot].value.clone(), &value);
            }
            self.variables.set(slot, value);
        }
    }

    /// Goes on from any moment since the mark: each variable may hold what it was given since.
    pub(super) fn merge_history(&mut self, mark: Mark, change: impl Fn(&Value) -> Value) {
        if !self.spend(self.variables.history.len() - mark.history) {
            return;
        }
        for index in mark.history..self.variables.history.len() {
            let Assignment { slot, value, .. } = &self.variables.history[index];
            // The script may have tested it on the way, which a history does not show.
            let (slot, value) = (*slot, change(value).vouched_for());
            let merged = self.join(self.variables.slots[slot].value.clone(), &value);
            self.variables.set(slot, merged);
        }
    }

    /// Whether a variable that was bound before was since given a kind of value that it lacks now.
    pub(super) fn history_has_new_kinds(&self, mark: Mark) -> bool {
        self.variables.history[mark.history..].iter().any(|Assignment { slot, value, .. }| {
            let held = &self.variables.slots[*slot].value;
            let is_new =
                |atom: &Atom| !held.any(|old| *old == Atom::Unknown || old.type_name() == atom.type_name());
            !held.atoms.is_empty() && value.any(is_new)
        })
    }

    fn notice_late_read(&mut self, name: &'a Name, slot: usize) {
        let inner = self.variables.chain(self.variables.current).take_while(|inner| inner.first_slot > slot);
        let late = inner.filter_map(|activation| activation.closure).find_map(|index| {
            let closure = Some(&self.closures[index]).filter(|closure| closure.is_collected)?;
            let mut around = self.control.loops_from(closure.birth.in_loop);
            around.find_map(|ended| {
                let has_moved_on = !ended.is_open && !ended.is_silent && ended.kind != LoopKind::Concurrent;
                let set_at = ended
                    .assigned
                    .get(&slot)
                    .filter(|_| has_moved_on && ended.count.max.is_none_or(|max| max > 1))?;
                Some((index, *set_at < closure.birth.time, ended.count.min > 1))
            })
        });
        let Some(((index, was_set_before, is_repeated), variable)) = late.zip(name.variable) else { return };
        if self.survey.is_constant[variable.0 as usize] == Some(true) {
            return;
        }
        let closure = &self.closures[index];
        let (function, definition) = (closure.function, closure.span);
        let is_certain_to_matter =
            is_repeated && closure.is_fanned_out && self.survey.per_turn.contains(&variable);
        let mut mentions = Mentions::default();
        mentions.visit_body(&function.body);
        let is_shared_on_purpose =
            mentions.0.iter().any(|(other, is_bound)| *is_bound && other.variable == name.variable);
        if self.spend(mentions.0.len()) && !is_shared_on_purpose {
            let was_set_before = was_set_before && !self.survey.updated.contains(&variable);
            self.record(
                name.span,
                FactKind::LateRead(LateRead {
                    name,
                    function,
                    definition,
                    was_set_before,
                    is_certain_to_matter,
                }),
            );
        }
    }
}
