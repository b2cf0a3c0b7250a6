//! The value that an agent answers with, from its options and schema.

use std::rc::Rc;

use super::{Atom, DictOrigin, Flow, Snapshot, Text, Value, control::cause, value::Operand};
use crate::frontend::{Span, outline::Count};

/// How many levels of a schema, `$ref`s included, shape the answer.
const MAX_LEVELS: u32 = 8;

impl Flow<'_> {
    /// The answer of an agent that does not fail.
    pub(super) fn answer(&mut self, options: &Snapshot, span: Span) -> Value {
        let answer = match (options.has("publish"), options.has("schema"), options.get("schema")) {
            (Some(true), ..) => {
                let id = self.new_dict(DictOrigin::Handle);
                for key in ["ref", "summary"] {
                    self.put_named(
                        id,
                        key,
                        span,
                        Operand { value: Value::any_str().tainted(self.answers), span },
                        true,
                    );
                }
                Atom::Dict(id, "dict").into()
            }
            (Some(false), Some(false), _) => {
                Atom::Str(Text::Prose { is_shared: self.control.frame().in_loop.is_none() }).into()
            }
            (Some(false), Some(true), Some(schema)) => self.instance(schema, schema, span, 0),
            _ => Value::unknown(),
        };
        answer.tainted(self.answers)
    }

    fn instance(&mut self, schema: &Snapshot, root: &Snapshot, span: Span, level: u32) -> Value {
        let is_combined =
            ["anyOf", "oneOf", "allOf", "if", "dependentSchemas"].iter().any(|key| schema.get(key).is_some());
        if level > MAX_LEVELS || !self.spend(1) || !schema.is_complete || is_combined {
            return Value::unknown().tainted(self.answers);
        }
        let mut value = Value::default();
        if let Some(reference) = schema.get("$ref") {
            let target = reference.value.exact_str().and_then(|pointer| root.at_pointer(pointer));
            if let Some(target) = target.filter(|_| schema.get("properties").is_none()) {
                value = self.instance(target, root, span, level + 1);
            }
        } else if let Some(choices) = schema.get("enum").and_then(Snapshot::as_texts) {
            value.add(Atom::Str(Text::OneOf(choices)));
        } else if let Some(types) =
            schema.get("type").filter(|types| types.is_complete || types.items.is_empty())
        {
            let names = if types.items.is_empty() { std::slice::from_ref(types) } else { &types.items[..] };
            for name in names {
                let atom = match name.value.exact_str() {
                    Some("string") => Atom::Str(Text::Unknown),
                    Some("boolean") => Atom::Bool(None),
                    Some("null") => Atom::None,
                    Some("integer") => Atom::Int(None),
                    Some("number") => {
                        value.add(Atom::Int(None));
                        Atom::Other("float")
                    }
                    Some("array") => self.array(schema, root, span, level),
                    Some("object") => self.object(schema, root, span, level),
                    _ => Atom::Unknown,
                };
                value.add(atom);
            }
        } else if schema.get("properties").is_some() {
            value.add(self.object(schema, root, span, level));
        }
        value.or_unknown().tainted(self.answers)
    }

    fn array(&mut self, schema: &Snapshot, root: &Snapshot, span: Span, level: u32) -> Atom {
        let items = schema.get("items").filter(|_| schema.get("prefixItems").is_none());
        let item = items.map_or(Value::unknown().tainted(self.answers), |items| {
            self.instance(items, root, span, level + 1)
        });
        let bound = |key| u64::try_from(schema.get(key)?.value.exact_int()?).ok();
        let (min, max) = (bound("minItems").unwrap_or(0), bound("maxItems"));
        let count = Count::between(min, max.map(|max| max.max(min)), cause(span, self.answers));
        self.list_of("list", item, count, span).atoms.remove(0)
    }

    fn object(&mut self, schema: &Snapshot, root: &Snapshot, span: Span, level: u32) -> Atom {
        let additional = schema.get("additionalProperties");
        let is_closed =
            additional.is_some_and(|additional| additional.value.only() == Some(&Atom::Bool(Some(false))));
        let properties = schema.get("properties");
        let required = schema
            .get("required")
            .iter()
            .flat_map(|list| &list.items)
            .filter_map(|name| name.value.exact_str())
            .collect::<Vec<_>>();
        let id = self.new_dict(DictOrigin::Answer { is_closed });
        self.dicts[id].taint = self.answers;
        for field in properties.iter().flat_map(|properties| &properties.entries) {
            let value = self.instance(&field.content, root, span, level + 1);
            self.put_named(id, &field.key, span, Operand { value, span }, required.contains(&&*field.key));
        }
        for name in
            required.iter().filter(|name| properties.is_none_or(|properties| properties.get(name).is_none()))
        {
            self.put_named(id, name, span, Operand { value: Value::unknown(), span }, true);
        }
        let has_patterns = schema.get("patternProperties").is_some();
        let is_listed =
            properties.is_some_and(|properties| properties.is_complete && !properties.entries.is_empty());
        if !is_listed || has_patterns || (additional.is_some() && !is_closed) {
            self.survey.has_outside_data = true;
            self.put_rest(id, &Value::any_str(), &Value::unknown());
        }
        Atom::Dict(id, "dict")
    }
}

impl Snapshot {
    /// The items, if all are known strings.
    pub(super) fn as_texts(&self) -> Option<Rc<[Rc<str>]>> {
        let items = Some(&self.items).filter(|items| self.is_complete && !items.is_empty())?;
        items.iter().map(|item| item.value.exact_str().map(Rc::from)).collect()
    }

    /// What a `$ref` such as `#/$defs/finding` points at, through dicts.
    pub fn at_pointer(&self, pointer: &str) -> Option<&Snapshot> {
        let mut keys = pointer.split('/');
        keys.next().filter(|first| *first == "#")?;
        keys.try_fold(self, |parent, key| parent.get(key))
    }
}
