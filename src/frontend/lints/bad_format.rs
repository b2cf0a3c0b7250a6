use std::rc::Rc;

use super::{Context, Rule, a_value_of, bad_operation::ASK_FOR_A_NUMBER};
use crate::frontend::{
    advice::DOUBLE_THE_BRACE,
    ast::{Expr, ExprKind, FStringPart, ScopeId},
    flow::{Atom, FactKind, Text, Value},
    nearest,
    visit::{self, Visitor},
};

pub static RULE: Rule = Rule {
    code: "bad-format",
    summary: "a mistake in an f-string or in a template for `format` or `%`, or a prompt that lacks its `f`",
    explanation: "In an f-string and for `format`, a brace that is only text is written twice, as in an example of JSON. It also finds a\n\
        format spec that the value does not take, and a field that `format` is not given. A prompt that\n\
        would be sent with `{name}` in it, where `name` is a variable, is always a warning.",
    example: Some((WRONG, MENDED)),
    check,
};

const WRONG: &str = r#"async def main():
    reviews = await parallel([lambda path=path: agent("Review {path}.") for path in args.split()])
    return str(reviews)
"#;

const MENDED: &str = r#"async def main():
    reviews = await parallel([lambda path=path: agent(f"Review {path}.") for path in args.split()])
    return str(reviews)
"#;

/// Each literal with a placeholder is looked for in this many prompts at most.
const MAX_PROMPTS: usize = 100;

fn check(context: &mut Context<'_>) {
    let (facts, module) = (context.facts, context.module);
    for fact in facts.seen.iter().filter(|fact| !fact.is_caught) {
        let problem = match &fact.kind {
            FactKind::Formatted { value, spec, is_literal } => spec_problem(value, spec, *is_literal),
            FactKind::Template { text, positional, keywords } if !context.is_full() => {
                template_problem(text.pattern(), *positional, keywords)
            }
            FactKind::Percent { template, values } => {
                template.exact().and_then(|text| percent_problem(text, values))
            }
            _ => None,
        };
        if let Some((message, help)) = problem {
            context.report(fact.is_certain, fact.span, message, help);
        }
    }
    let prompts = facts.runs.iter().flat_map(|run| run.prompt.texts());
    let mut sent: Vec<_> =
        prompts.map(Text::pattern).filter(|prompt| placeholders(prompt).next().is_some()).collect();
    sent.sort_unstable();
    sent.dedup();
    sent.truncate(MAX_PROMPTS);
    if !sent.is_empty() {
        Unfilled { context, sent, scope: ScopeId(0) }.visit_body(&module.body);
    }
}

fn spec_problem(value: &Value, spec: &Text, is_literal: bool) -> Option<(String, String)> {
    // Of a spec with fields in it, only the start is known.
    let is_for_text = match spec.exact() {
        Some(spec) => is_spec_for_text(spec),
        None => {
            !(is_literal
                && spec.pattern().starts_with(' ')
                && spec.pattern()[1..].starts_with(['"', '[', '\0']))
        }
    };
    let spec = spec.filled("{…}");
    let is_surely_given = !spec.replace("{…}", "").is_empty();
    let found = value.misfit(|atom| match atom {
        Atom::Str(_) => is_for_text,
        Atom::List(..) | Atom::Dict(..) => !is_surely_given,
        _ => true,
    })?;
    Some(match found {
        _ if is_literal => (
            "this is read as a field of the f-string, with an invalid format spec".into(),
            DOUBLE_THE_BRACE.into(),
        ),
        "str" => (format!("`{spec}` is not a format spec for a string"), ASK_FOR_A_NUMBER.into()),
        _ => (
            format!("{} takes no format spec", a_value_of(found)),
            "take a field, or write `!s` before the `:`".into(),
        ),
    })
}

/// `[[fill]align][width][.precision][s]`
fn is_spec_for_text(spec: &str) -> bool {
    const ALIGNMENTS: [char; 3] = ['<', '>', '^'];
    let after_fill = spec.strip_prefix(|_| true).and_then(|rest| rest.strip_prefix(ALIGNMENTS));
    let sizes = after_fill.or(spec.strip_prefix(ALIGNMENTS)).unwrap_or(spec);
    sizes.strip_suffix('s').unwrap_or(sizes).bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
}

fn percent_problem(template: &str, values: &[Value]) -> Option<(String, String)> {
    let (mut kinds, mut rest) = (Vec::new(), template);
    while let Some((_, after)) = rest.split_once('%') {
        let mut after = after.trim_start_matches(|c: char| c.is_ascii_digit() || "#-+ .".contains(c)).chars();
        kinds.extend(
            Some(after.next().filter(|kind| "%sradiufFeEgGxXoc".contains(*kind))?)
                .filter(|kind| *kind != '%'),
        );
        rest = after.as_str();
    }
    if kinds.len() != values.len() && !kinds.is_empty() {
        let message = format!("the template has {} fields, and `%` is given {}", kinds.len(), values.len());
        return Some((message, "give a tuple with one value for each field, or write an f-string".into()));
    }
    let mut numbers = kinds.iter().zip(values).filter(|(kind, _)| !"srac".contains(**kind));
    numbers.find_map(|(kind, value)| {
        let found = value.misfit(Atom::is_number)?;
        let help = if found == "str" { ASK_FOR_A_NUMBER } else { "write `len(value)`, or `%s`" };
        Some((format!("`%{kind}` takes a number, not {}", a_value_of(found)), help.into()))
    })
}

fn template_problem(template: &str, positional: usize, keywords: &[Rc<str>]) -> Option<(String, String)> {
    let (mut rest, mut next_position) = (template, 0);
    while let Some(at) = rest.find(['{', '}']) {
        rest = &rest[at..];
        if rest.starts_with("{{") || rest.starts_with("}}") {
            rest = &rest[2..];
            continue;
        }
        let mut depth = 0;
        let end = rest.bytes().position(|byte| {
            depth += i32::from(byte == b'{') - i32::from(byte == b'}');
            depth <= 0
        });
        let Some(field) = end.and_then(|end| rest.get(1..end)) else {
            return Some((format!("the template has a single `{}`", &rest[..1]), DOUBLE_THE_BRACE.into()));
        };
        rest = &rest[field.len() + 2..];
        let name = field.split(['.', '[', '!', ':']).next().unwrap_or(field);
        let position = if name.is_empty() { Some(next_position) } else { name.parse().ok() };
        next_position += usize::from(name.is_empty());
        match position {
            Some(position) if position >= positional => {
                let message = format!(
                    "the template needs {} or more values, and `format` is given {positional}",
                    position.saturating_add(1)
                );
                return Some((
                    message,
                    "give a value for each `{}`, or write `{{}}` for braces that are only text".into(),
                ));
            }
            None if !keywords.iter().any(|keyword| **keyword == *name) => {
                let help = match nearest(name, keywords.iter().map(|keyword| &**keyword)) {
                    _ if !name.chars().all(is_word_character) => DOUBLE_THE_BRACE.to_owned(),
                    Some(given) => format!("it is given `{given}`; spell the two alike"),
                    None => format!("add `{name}=...`, or {DOUBLE_THE_BRACE}"),
                };
                return Some((
                    format!("the template has a field `{}` that `format` is not given", name.trim()),
                    help,
                ));
            }
            _ => {}
        }
    }
    None
}

fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The names in `{name}`, `{name.field}` and `{name[key]}`. Routes and shell variables have those too.
fn placeholders(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices('{').filter_map(|(at, _)| {
        let inside = &text[at + 1..];
        let (name, after) = inside.split_at(inside.find(|character| !is_word_character(character))?);
        (!name.is_empty() && after.starts_with(['}', '.', '[']) && !text[..at].ends_with(['/', '$', '{']))
            .then_some(name)
    })
}

/// Finds the literals whose placeholders all name variables, and reach a prompt as they are.
struct Unfilled<'a, 'c> {
    context: &'c mut Context<'a>,
    /// The prompts that have placeholders.
    sent: Vec<&'a str>,
    scope: ScopeId,
}

impl Unfilled<'_, '_> {
    fn check(&mut self, literal: &Expr, text: &str) {
        let Some(first) = placeholders(text).next().filter(|_| !self.context.is_full()) else { return };
        let is_variable = |name| {
            name == "args" || self.context.visible_from(self.scope).any(|variable| variable.name == name)
        };
        if self.sent.iter().any(|prompt| prompt.contains(text))
            && placeholders(text).all(is_variable)
            && !self.context.source.slice(literal.span).contains(&format!("{{{{{first}"))
        {
            let message = format!("the agent is sent `{{{first}}}` as it is, and not the variable's value");
            self.context.report(
                false,
                literal.span,
                message,
                "write `f` before the opening quote of each part that has a field",
            );
        }
    }
}

impl<'a> Visitor<'a> for Unfilled<'a, '_> {
    fn visit_expr(&mut self, expr: &'a Expr) {
        if let Some(text) = expr.as_str() {
            self.check(expr, text);
        } else if let ExprKind::FString(parts) = &expr.kind {
            for part in parts {
                if let FStringPart::Text(text) = part {
                    self.check(expr, text);
                }
            }
        }
        visit::walk_expr(self, expr);
    }

    fn enter_scope(&mut self, scope: ScopeId) {
        self.scope = scope;
    }

    fn leave_scope(&mut self, scope: ScopeId) {
        self.scope = self.context.module.scope(scope).parent.unwrap_or_default();
    }
}
