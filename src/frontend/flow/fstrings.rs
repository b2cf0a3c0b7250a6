//! What is known of an f-string's text.

use super::{Atom, FactKind, Flow, Role, Text, Value};
use crate::frontend::ast::FStringPart;

/// In a text of up to this many bytes, such as a name, a field's several values are kept apart.
const LONGEST_NAME: usize = 80;

impl<'a> Flow<'a> {
    pub(super) fn fstring(&mut self, parts: &'a [FStringPart]) -> Value {
        let (mut pattern, mut taint) = (String::new(), 0);
        // Only one field's: two may depend on each other.
        let mut alternatives: Option<(usize, Value)> = None;
        for part in parts {
            let (expr, conversion, spec) = match part {
                FStringPart::Field { value, conversion, spec } => (value, conversion, spec),
                FStringPart::Text(text) => {
                    pattern.push_str(&text[..text.ceil_char_boundary(Text::LONGEST + 1)]);
                    continue;
                }
            };
            let mut value = self.eval(expr);
            let role = if spec.is_empty() || conversion.is_some() { Role::Shown } else { Role::Operated };
            self.record_use(&value, expr.span, role);
            taint = taint.max(self.deep_taint(&value));
            if conversion.is_some() {
                value = Value::any_str();
            }
            if !spec.is_empty() {
                let spec = self.fstring(spec);
                taint = taint.max(spec.taint);
                let spec = if let Some(Atom::Str(text)) = spec.only() { text.clone() } else { Text::Unknown };
                self.record(
                    expr.span,
                    FactKind::Formatted { value, spec, is_literal: expr.as_str().is_some() },
                );
                value = Value::any_str();
            }
            match value.only() {
                _ if pattern.len() > Text::LONGEST => {}
                Some(Atom::Str(text)) => pattern.push_str(text.pattern()),
                Some(Atom::Int(Some(number))) => pattern.push_str(&number.to_string()),
                _ => {
                    if alternatives.is_none() && value.all(is_short_and_exact) {
                        alternatives = Some((pattern.len(), value));
                    }
                    pattern.push_str(Text::GAP);
                }
            }
        }
        let value = match alternatives.filter(|_| pattern.len() <= LONGEST_NAME) {
            Some((at, field)) => field.map(|atom| {
                let Atom::Str(text) = atom else { return None };
                Some(Atom::Str(Text::new(
                    &[&pattern[..at], text.pattern(), &pattern[at + Text::GAP.len()..]].concat(),
                )))
            }),
            None => self.text(&pattern).into(),
        };
        value.tainted(taint)
    }
}

fn is_short_and_exact(atom: &Atom) -> bool {
    matches!(atom, Atom::Str(text) if text.exact().is_some_and(|text| text.len() <= LONGEST_NAME))
}
