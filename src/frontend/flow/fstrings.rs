//! What is known of the text that an f-string or `format` gives.

use std::ops::Range;

use super::{Atom, FactKind, Flow, Role, Text, Value, signature::Arguments};
use crate::frontend::ast::FStringPart;

/// In a text of up to this many bytes, such as a name, a field's several values are kept apart.
const LONGEST_NAME: usize = 80;

impl<'a> Flow<'a> {
    pub(super) fn fstring(&mut self, parts: &'a [FStringPart]) -> Value {
        let (mut pattern, mut taint) = (String::new(), 0);
        // Only one field's: two may depend on each other.
        let mut alternatives: Option<(Range<usize>, Value)> = None;
        let mut follows_number = false;
        for (position, part) in parts.iter().enumerate() {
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
            let own_taint = self.deep_taint(&value);
            taint = taint.max(own_taint);
            self.check_field(&value, parts, position, follows_number);
            follows_number = value.all(Atom::is_number);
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
                Some(Atom::Str(text @ (Text::Pattern(_) | Text::Prose { .. }))) => {
                    pattern.push_str(text.pattern())
                }
                Some(Atom::Int(Some(number))) => pattern.push_str(&number.to_string()),
                _ => {
                    let gap = if self.is_same_in_every_turn(expr) {
                        Text::shared_gap(own_taint)
                    } else {
                        Text::GAP
                    };
                    if alternatives.is_none() && value.all(is_short_and_exact) {
                        alternatives = Some((pattern.len()..pattern.len() + gap.len(), value));
                    }
                    pattern.push_str(gap);
                }
            }
        }
        let value = match alternatives.filter(|_| pattern.len() <= LONGEST_NAME) {
            Some((gap, field)) => field.map(|atom| {
                let Atom::Str(text) = atom else { return None };
                Some(Atom::Str(Text::new(
                    &[&pattern[..gap.start], text.pattern(), &pattern[gap.end..]].concat(),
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

/// The known text of a string, or a gap.
pub(super) fn pattern_of(value: &Value) -> &str {
    if let Some(Atom::Str(text)) = value.only() { text.pattern() } else { Text::GAP }
}

/// The pattern of `template.format(...)`. From a field with more than a name on, all is one gap.
pub(super) fn filled_template(mut template: &str, arguments: &Arguments) -> String {
    let (mut pattern, mut positional) = (String::new(), arguments.positional.iter());
    while let Some(at) = template.find(['{', '}', '\0']).filter(|_| pattern.len() <= Text::LONGEST) {
        let (brace, rest) = template[at..].split_at(1);
        pattern.push_str(&template[..at]);
        let is_name = |name: &&str| name.chars().all(|c| c.is_alphanumeric() || c == '_');
        let (filling, rest) = match (rest.strip_prefix(brace), rest.split_once('}')) {
            (Some(rest), _) if brace != Text::GAP => (brace, rest),
            (_, Some((name, rest))) if brace == "{" && is_name(&name) => {
                let given = if name.is_empty() { positional.next() } else { arguments.keyword(name) };
                (given.map_or(Text::GAP, |given| pattern_of(&given.value)), rest)
            }
            _ => (Text::GAP, ""),
        };
        pattern.push_str(filling);
        template = rest;
    }
    pattern + template
}
