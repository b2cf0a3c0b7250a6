//! A value apart from the analysis that found it: what one workflow tells another of its result.

use std::rc::Rc;

use super::{Atom, DictOrigin, Flow, Value, value::Operand};
use crate::frontend::Span;

const MAX_DEPTH: u32 = 6;

/// Each thing that a value may be. With none, it is unknown.
#[derive(Clone, Debug, Default)]
pub struct Shape(Vec<Alternative>);

#[derive(Clone, Debug)]
enum Alternative {
    Scalar(Atom),
    List(&'static str, Shape),
    /// The keys that are known strings, each with whether it is always there. `rest` is under any other.
    Dict {
        entries: Vec<(Rc<str>, Shape, bool)>,
        rest: Option<Shape>,
        origin: DictOrigin,
    },
}

impl Flow<'_> {
    pub(super) fn shape_of(&mut self, value: &Value, depth: u32) -> Shape {
        if depth > MAX_DEPTH || !self.spend(value.atoms.len()) {
            return Shape::default();
        }
        let value = value.vouched_for().widened();
        Shape(value.atoms.iter().map(|atom| self.alternative(atom, depth + 1)).collect())
    }

    fn alternative(&mut self, atom: &Atom, depth: u32) -> Alternative {
        match *atom {
            Atom::List(_, kind @ ("list" | "tuple")) => {
                let item = self.element(&atom.clone().into(), Span::default());
                Alternative::List(kind, self.shape_of(&item, depth))
            }
            Atom::Dict(id, "dict") if !self.dicts[id].has_escaped => {
                let dict = self.dicts[id].clone();
                let entries = dict.entries.iter().map(|entry| {
                    let value = self.value_at(id, &Value::of_str(&entry.key));
                    (entry.key.clone(), self.shape_of(&value, depth), dict.is_sure_to_have(&entry.key))
                });
                let entries = entries.collect();
                let rest = dict.rest.as_ref().map(|(_, values)| self.shape_of(values, depth));
                Alternative::Dict { entries, rest, origin: dict.origin }
            }
            Atom::None | Atom::Bool(_) | Atom::Int(_) | Atom::Str(_) | Atom::Other("float") => {
                Alternative::Scalar(atom.clone())
            }
            _ => Alternative::Scalar(Atom::Unknown),
        }
    }

    /// A new value of this shape, which the latest answer has a say in.
    pub(super) fn value_of(&mut self, shape: &Shape, span: Span) -> Value {
        let mut value = Value::default();
        for alternative in &shape.0 {
            if !self.spend(1) {
                return Value::unknown();
            }
            match alternative {
                Alternative::Scalar(atom) => value.add(atom.clone()),
                Alternative::List(kind, item) => {
                    let item = self.value_of(item, span);
                    let list = self.list_of(kind, item, self.any_count(span, self.answers), span);
                    value = self.join(value, &list);
                }
                Alternative::Dict { entries, rest, origin } => {
                    let id = self.new_dict(*origin);
                    self.dicts[id].taint = self.answers;
                    for (key, shape, is_certain) in entries {
                        let content = Operand { value: self.value_of(shape, span), span };
                        self.put_named(id, key, span, content, *is_certain);
                    }
                    if let Some(rest) = rest {
                        let values = self.value_of(rest, span);
                        self.put_rest(id, &Value::unknown(), &values);
                    }
                    value.add(Atom::Dict(id, "dict"));
                }
            }
        }
        value.or_unknown().tainted(self.answers)
    }
}
