//! Giving up on values that reach code which the analysis does not follow.

use super::{Atom, Flow, Text, Value, survey::Mentions, value::Taint};
use crate::frontend::visit::Visitor;

/// How many values [`Flow::deep_taint`] looks at before it assumes the worst.
const MAX_VISITED: usize = 300;

impl Flow<'_> {
    /// Lets the value escape, and returns what unknown code may make of it.
    pub(super) fn escaped(&mut self, value: &Value) -> Value {
        self.escape(value);
        Value::unknown().tainted(self.escaped_taint)
    }

    pub(super) fn escape(&mut self, value: &Value) {
        self.escaped_taint = self.escaped_taint.max(self.control.frame().taint);
        let mut reached = vec![value.clone()];
        while let Some(value) = reached.pop()
            && self.spend(1)
        {
            self.escaped_taint = self.escaped_taint.max(value.taint);
            for atom in value.atoms {
                match atom {
                    Atom::List(id, _) if !std::mem::replace(&mut self.lists[id].has_escaped, true) => {
                        let list = &self.lists[id];
                        self.escaped_taint = self.escaped_taint.max(list.taint);
                        reached.extend(list.runs.iter().map(|run| run.value.clone()));
                    }
                    Atom::Dict(id, _) if !std::mem::replace(&mut self.dicts[id].has_escaped, true) => {
                        let dict = &self.dicts[id];
                        self.escaped_taint = self.escaped_taint.max(dict.taint);
                        reached.extend(dict.entries.iter().map(|entry| entry.content.value.clone()));
                        reached.extend(dict.rest.clone().into_iter().flat_map(<[Value; 2]>::from));
                    }
                    Atom::Class(members) => reached.push(Atom::Dict(members, "dict").into()),
                    Atom::Instance { attributes, class } => {
                        reached.extend([attributes, class].map(|id| Value::from(Atom::Dict(id, "dict"))));
                    }
                    Atom::Function(id) if !std::mem::replace(&mut self.closures[id].has_escaped, true) => {
                        self.leak_captures(id, &mut reached);
                    }
                    Atom::Pending(id)
                        if !std::mem::replace(&mut self.facts.deferred[id].is_consumed, true) =>
                    {
                        reached.extend(self.pending[id].inputs());
                        self.facts.has_unseen_calls = true;
                    }
                    Atom::Builtin { declaration, .. }
                        if declaration.starts_with("publish(") || declaration.starts_with("agent(") =>
                    {
                        self.facts.published.push(Text::Unknown);
                    }
                    _ => {}
                }
            }
        }
    }

    fn leak_captures(&mut self, closure: usize, reached: &mut Vec<Value>) {
        let closure = &self.closures[closure];
        let (function, activation) = (closure.function, closure.activation);
        reached.extend(closure.defaults.iter().flatten().chain(&closure.receiver).cloned());
        let mut mentions = Mentions::default();
        mentions.visit_body(&function.body);
        self.spend(mentions.0.len());
        self.facts.has_unseen_calls = true;
        for (name, is_bound) in mentions.0 {
            let outer =
                name.variable.filter(|&variable| self.module.variable(variable).scope < function.scope);
            if let Some(slot) = outer.and_then(|variable| self.slot_from(activation, variable)) {
                let slot = &mut self.variables.slots[slot];
                slot.is_volatile |= is_bound;
                slot.is_leaked = true;
                reached.push(slot.value.clone());
            }
        }
    }

    /// Covers the value and all that it holds.
    pub(super) fn deep_taint(&self, value: &Value) -> Taint {
        let (mut taint, mut visited) = (0, 0);
        let mut reached: smallvec::SmallVec<[&Value; 8]> = smallvec::smallvec![value];
        while let Some(value) = reached.pop().filter(|_| taint < self.answers) {
            (taint, visited) = (taint.max(value.taint), visited + 1);
            for atom in &value.atoms {
                match atom {
                    Atom::List(..) | Atom::Dict(..) | Atom::Class(_) | Atom::Instance { .. }
                        if visited + reached.len() > MAX_VISITED =>
                    {
                        return self.answers;
                    }
                    Atom::List(id, _) if !self.lists[*id].has_escaped => {
                        taint = taint.max(self.lists[*id].taint);
                        reached.extend(self.lists[*id].runs.iter().map(|run| &run.value));
                    }
                    Atom::Dict(id, _) | Atom::Class(id) | Atom::Instance { attributes: id, .. }
                        if !self.dicts[*id].has_escaped =>
                    {
                        let dict = &self.dicts[*id];
                        taint = taint.max(dict.taint);
                        reached.extend(dict.entries.iter().map(|entry| &entry.content.value));
                        reached.extend(dict.rest.iter().flat_map(|(keys, values)| [keys, values]));
                    }
                    Atom::List(..)
                    | Atom::Dict(..)
                    | Atom::Class(_)
                    | Atom::Instance { .. }
                    | Atom::Unknown
                    | Atom::Other(_) => taint = taint.max(self.escaped_taint),
                    _ => {}
                }
            }
        }
        taint
    }
}
