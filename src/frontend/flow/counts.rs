//! Places whose words or names call for a count, so that a collection there lacks its `len`.

use super::{Atom, FactKind, Flow, Value};
use crate::frontend::{
    Span,
    ast::{BinaryOp, Expr, ExprKind, FStringPart},
};

const NO_NOUNS: &str = "a about across after against always an and are as at before by contains does for from has in \
    into is its minus of on or plus than that the these this those to under unless using versus was were with";

impl Flow<'_> {
    /// For the field at `position`. `follows_number` if the field before it holds one.
    pub(super) fn check_field(
        &mut self,
        value: &Value,
        parts: &[FStringPart],
        position: usize,
        follows_number: bool,
    ) {
        let FStringPart::Field { value: field, conversion: None, .. } = &parts[position] else { return };
        let text_at = |position: usize| match parts.get(position) {
            Some(FStringPart::Text(text)) => text.as_str(),
            _ => "",
        };
        let is_ratio = |text: &str| matches!(text, "/" | " / " | " of " | " out of ");
        let (before, after) = (text_at(position.wrapping_sub(1)), text_at(position + 1));
        let is_in_ratio =
            (is_ratio(after) && position + 2 < parts.len()) || (is_ratio(before) && follows_number);
        if is_collection(value) && (is_in_ratio || ends_with_label(before) || starts_with_counted(after)) {
            self.record(field.span, FactKind::InPlaceOfCount);
        }
    }

    /// Notes `str(value)`, for [`Self::check_concatenation`].
    pub(super) fn note_shown(&mut self, value: &Value, call: Span) {
        if is_collection(value) {
            self.shown_collections.insert(call);
        }
    }

    /// For `left + right`, after both were evaluated.
    pub(super) fn check_concatenation(&mut self, left: &Expr, right: &Expr) {
        let left =
            if let ExprKind::Binary { op: BinaryOp::Add, right, .. } = &left.kind { right } else { left };
        let call = match (left.as_str(), right.as_str()) {
            (Some(before), _) if ends_with_label(before) => right,
            (_, Some(after)) if starts_with_counted(after) || matches!(after, "/" | " of " | " out of ") => {
                left
            }
            _ => return,
        };
        if let ExprKind::Call { arguments, .. } = &call.kind
            && self.shown_collections.contains(&call.span)
        {
            self.record(arguments.first().map_or(call.span, |shown| shown.span), FactKind::InPlaceOfCount);
        }
    }

    /// For a value that is stored under a variable's name or a key.
    pub(super) fn check_named(&mut self, name: &str, value: &Value, written: &Expr) {
        let is_list = value.all(|atom| matches!(atom, Atom::List(_, "list" | "set")));
        if is_list
            && is_count_name(name)
            && matches!(written.kind, ExprKind::Name(_) | ExprKind::Subscript { .. })
        {
            self.record(written.span, FactKind::InPlaceOfCount);
        }
    }
}

fn is_collection(value: &Value) -> bool {
    value.without_none().all(|atom| matches!(atom, Atom::List(_, "list" | "set") | Atom::Dict(..)))
}

fn is_count_name(name: &str) -> bool {
    matches!(name, "n" | "count" | "total" | "size")
        || ["n_", "num_"].iter().any(|start| name.starts_with(start))
        || name.ends_with("_count")
}

/// As in `Total: `.
fn ends_with_label(text: &str) -> bool {
    let label = text.strip_suffix(": ").or(text.strip_suffix('='));
    let word = label.and_then(|label| label.rsplit(|c: char| !c.is_alphanumeric() && c != '_').next());
    word.is_some_and(|word| is_count_name(&word.to_lowercase()))
}

/// As in ` files`, ` new files` and ` failed`.
fn starts_with_counted(text: &str) -> bool {
    let is_end = |c: char| !c.is_alphabetic() && !" -()".contains(c);
    let phrase = text.strip_prefix(' ').and_then(|rest| rest.split(is_end).next()).unwrap_or_default();
    let mut words =
        phrase.split(' ').take(2).take_while(|word| !NO_NOUNS.split(' ').any(|other| other == *word));
    words.any(|word| ["s", "ed"].iter().any(|end| word.trim_end_matches(')').ends_with(end)))
}
