use super::{ARGS_IS_TEXT, Context, MODULES, Rule, a_value_of};
use crate::frontend::{
    Library,
    ast::{Expr, ExprKind},
    flow::{Atom, DICT_VIEW, EXCEPTION, FactKind, ITERATOR, METHOD},
    nearest,
    visit::{self, Visitor},
};

pub static RULE: Rule = Rule {
    code: "unknown-method",
    summary: "a method or attribute that the value does not have",
    explanation: "Where the value's type is not known, it finds a name that no type has. A member that `json`, `re`\n\
        or `math` lacks is an error anywhere.",
    example: Some((WRONG, MENDED)),
    check,
};

const WRONG: &str = r#"async def main():
    answer = await agent("List the risks.")
    return answer.trim()
"#;

const MENDED: &str = r#"async def main():
    answer = await agent("List the risks.")
    return answer.strip()
"#;

const COMMON_TYPES: [&str; 6] = ["str", "list", "dict", "set", "Match", "Counter"];
/// Those that have members of their own.
const EXCEPTIONS: [&str; 3] = ["StopIteration", "JSONDecodeError", "PatternError"];

fn check(context: &mut Context<'_>) {
    let (module, facts, library) = (context.module, context.facts, context.environment.library);
    ModuleMembers(context).visit_body(&module.body);
    for fact in &facts.seen {
        let FactKind::Attribute { receiver, name, of } = &fact.kind else { continue };
        if name.starts_with("__") || context.is_full() {
            continue;
        }
        let has_it = |atom: &Atom| match atom {
            Atom::Module(_) => true,
            Atom::Class(_) | Atom::Instance { .. } => facts.own_attributes.contains(name),
            Atom::Other(EXCEPTION) => {
                facts.own_attributes.contains(name)
                    || EXCEPTIONS.iter().any(|owner| library.declaration(owner, name).is_some())
            }
            Atom::Function(_)
            | Atom::Builtin { .. }
            | Atom::Other(METHOD)
            | Atom::List(_, ITERATOR | DICT_VIEW) => is_defined_anywhere(context, name),
            _ => atom.type_name().is_some_and(|owner| library.declaration(owner, name).is_some()),
        };
        if let Some(owner) = receiver.misfit(has_it) {
            let message = format!("{} has no `{name}`", a_value_of(owner));
            let help = match owner {
                "class" | "instance" => match nearest_own(context, name) {
                    Some(similar) => format!("did you mean `{similar}`?"),
                    None => "define it in the class, or assign it in `__init__`".to_owned(),
                },
                "str"
                    if context.source.slice(*of) == "args" && library.declaration("dict", name).is_some() =>
                {
                    ARGS_IS_TEXT.to_owned()
                }
                _ => help(library, owner, name),
            };
            context.report(fact.is_certain && !is_failure_test(owner, name), fact.span, message, help);
        } else if receiver.may_be_prose() && matches!(*name, "get" | "items" | "keys" | "values") {
            let message = format!("{} may be a string, which has no `{name}`", context.quoted(*of));
            context.report(false, fact.span, message, help(library, "str", name));
        } else if receiver.any(|atom| *atom == Atom::Unknown)
            && !context.has_foreign_values
            && !is_defined_anywhere(context, name)
        {
            let known = COMMON_TYPES.iter().flat_map(|owner| library.names(owner));
            let similar =
                foreign(name).or_else(|| nearest_own(context, name)).or_else(|| nearest(name, known));
            let help = similar.map_or("a dict's field is written `value[\"key\"]`".to_owned(), |other| {
                format!("did you mean `{other}`?")
            });
            context.report(fact.is_certain, fact.span, format!("no type has `{name}`"), help);
        }
    }
}

fn nearest_own<'a>(context: &Context<'a>, name: &str) -> Option<&'a str> {
    // Sorted, so that a tie is broken alike in every run.
    let mut own: Vec<_> = context.facts.own_attributes.iter().copied().collect();
    own.sort_unstable();
    nearest(name, own)
}

/// This works on the text that a schema agent gives when it fails, though not on its answer.
fn is_failure_test(owner: &str, name: &str) -> bool {
    (owner, name) == ("dict", "startswith")
}

fn is_defined_anywhere(context: &Context<'_>, name: &str) -> bool {
    let library = context.environment.library;
    context.facts.own_attributes.contains(name)
        || library.has_member(name)
        || MODULES.iter().any(|module| library.declaration(module, name).is_some())
}

/// Python's word for one from another language or type.
fn foreign(name: &str) -> Option<&'static str> {
    Some(match name {
        "push" | "add" => "append",
        "append" => "add",
        "trim" => "strip",
        "toLowerCase" => "lower",
        "toUpperCase" => "upper",
        "indexOf" => "index",
        "lines" => "splitlines",
        "entries" | "iteritems" => "items",
        "parse" => "loads",
        "stringify" => "dumps",
        _ => return None,
    })
}

fn help(library: &dyn Library, owner: &str, name: &str) -> String {
    let mut names = library.names(owner);
    names.retain(|name| !name.starts_with("__"));
    if let Some(similar) =
        foreign(name).filter(|ours| names.contains(ours)).or(nearest(name, names.iter().copied()))
    {
        return format!("did you mean `{similar}`?");
    }
    match (owner, name) {
        (_, "length" | "len" | "size") => "write `len(value)`".into(),
        (_, "includes" | "contains" | "has" | "has_key") => "write `item in value`".into(),
        (_, "map" | "filter" | "forEach") => "write a comprehension: `[f(x) for x in items if keep(x)]`".into(),
        (EXCEPTION, _) => "write `str(error)` for its message".into(),
        ("list", "join") => "write `separator.join(items)`".into(),
        ("None", _) => "the value is None here; `sort`, `append` and a function without `return` give None".into(),
        ("str", "get" | "items" | "keys" | "values") => "an agent answers with a dict only when it is given a `schema`".into(),
        ("str", "text" | "content" | "result" | "output" | "value" | "data") => "drop it: an agent's answer is the string itself".into(),
        ("dict", _) if library.declaration("str", name).is_some() => {
            "an agent with a `schema` or `publish` answers with a dict: take a field first, or test `isinstance(value, str)`".into()
        }
        ("dict", _) => format!("write `value[\"{name}\"]`"),
        ("list", _) => "apply it to each item, in a loop or a comprehension".into(),
        _ if names.is_empty() => "use a value of another type".into(),
        _ => format!("it has {}", names.join(", ")),
    }
}

/// Lowering resolves these, so each must exist even where it never runs.
struct ModuleMembers<'a, 'c>(&'c mut Context<'a>);

impl<'a> Visitor<'a> for ModuleMembers<'a, '_> {
    fn visit_expr(&mut self, expr: &'a Expr) {
        let library = self.0.environment.library;
        if let ExprKind::Attribute { value, name, name_span } = &expr.kind
            && let Some(module) = value.as_builtin().filter(|module| MODULES.contains(module))
            && library.declaration(module, name).is_none()
            && !self.0.is_full()
        {
            self.0.report(
                true,
                *name_span,
                format!("`{module}.{name}` is not available"),
                help(library, module, name),
            );
        }
        visit::walk_expr(self, expr);
    }
}
