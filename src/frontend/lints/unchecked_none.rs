use foldhash::HashSet;

use super::{Context, Rule};
use crate::frontend::flow::{Atom, FactKind, Role};

pub static RULE: Rule = Rule {
    code: "unchecked-none",
    summary: "a result of `parallel` or `pipeline` that is used as if it could not be None",
    explanation: "A branch that fails gives None, and using that as a string or dict raises after all the other\n\
        agents have been paid for. Always a warning. Any test of the value or of its list counts as a\n\
        check, and so does a `try` that catches `TypeError`.",
    example: Some((WRONG, MENDED)),
    check,
};

const WRONG: &str = r#"async def main():
    reviews = await parallel([lambda f=f: agent(f"Review {f}.") for f in args.split()])
    return "\n".join(reviews)
"#;

const MENDED: &str = r#"async def main():
    reviews = await parallel([lambda f=f: agent(f"Review {f}.") for f in args.split()])
    return "\n".join(r or "(failed)" for r in reviews)
"#;

fn check(context: &mut Context<'_>) {
    let mut reported = HashSet::default();
    for fact in context.facts.seen.iter().filter(|fact| !fact.is_caught) {
        let FactKind::Use { value, role: role @ (Role::Operated | Role::Element) } = &fact.kind else {
            continue;
        };
        let Some(&Atom::Dropped(origin)) = value.atoms.iter().find(|atom| matches!(atom, Atom::Dropped(_)))
        else {
            continue;
        };
        let subject = context.quoted(fact.span);
        // One check mends every use of the same name.
        if reported.insert((origin, subject.clone())) {
            let verb = if *role == Role::Element { "holds" } else { "is" };
            let message =
                format!("{subject} {verb} None when a branch on line {} fails", context.line(origin));
            let help = "leave the failures out first, as in `[r for r in results if r is not None]`, and say how many there were";
            context.report(false, fact.span, message, help);
        }
    }
}
