use super::{Context, MODULES, Rule};
use crate::frontend::{
    advice,
    ast::{Name, ScopeId},
    nearest,
    visit::Visitor,
};

pub static RULE: Rule = Rule {
    code: "unknown-name",
    summary: "a name that nothing binds",
    explanation: "An error anywhere, also in code that never runs. For a name of Python's that a script does not\n\
        have, such as `open` or `time`, the message says what to write instead.",
    example: Some((WRONG, MENDED)),
    check,
};

const WRONG: &str = r#"async def main():
    prompt = f"Summarize {args}."
    return await agent(promt)
"#;

const MENDED: &str = r#"async def main():
    prompt = f"Summarize {args}."
    return await agent(prompt)
"#;

fn check(context: &mut Context<'_>) {
    let module = context.module;
    Finder { context, scope: ScopeId(0) }.visit_body(&module.body);
}

struct Finder<'a, 'c> {
    context: &'c mut Context<'a>,
    scope: ScopeId,
}

impl Finder<'_, '_> {
    fn help(&self, name: &str) -> String {
        if let Some(advice) = advice::for_name(name) {
            return advice.to_owned();
        }
        let (module, library) = (self.context.module, self.context.environment.library);
        let is_in_class = || self.context.visible_from(self.scope).any(|variable| variable.name == "self");
        if self.context.facts.own_attributes.contains(name) && is_in_class() {
            return format!("did you mean `self.{name}`?");
        }
        let visible = self.context.visible_from(self.scope).map(|variable| variable.name.as_str());
        if let Some(similar) = nearest(name, visible.chain(library.names(""))) {
            return format!("did you mean `{similar}`?");
        }
        match MODULES.iter().find(|owner| library.declaration(owner, name).is_some()) {
            Some(owner) => format!("write `{owner}.{name}`"),
            None if module.variables.iter().any(|variable| variable.name == name) => {
                "it belongs to another function or comprehension; pass it in or return it".to_owned()
            }
            None if name.ends_with("Error") || name.ends_with("Exception") => {
                "an agent's failure is a `WorkflowError`; for your own, define `class Name(Exception)`"
                    .to_owned()
            }
            None => "assign it first; the script's input is the string `args`".to_owned(),
        }
    }
}

impl<'a> Visitor<'a> for Finder<'a, '_> {
    fn visit_name(&mut self, name: &'a Name) {
        // The filter answers for `super`, and for the empty name that stands in for what it refused.
        if name.variable.is_none()
            && self.context.environment.library.declaration("", &name.text).is_none()
            && !matches!(name.text.as_str(), "" | "super")
            && !self.context.is_full()
        {
            let help = self.help(&name.text);
            self.context.report(true, name.span, format!("`{}` is not defined", name.text), help);
        }
    }

    fn enter_scope(&mut self, scope: ScopeId) {
        self.scope = scope;
    }

    fn leave_scope(&mut self, scope: ScopeId) {
        self.scope = self.context.module.scope(scope).parent.unwrap_or_default();
    }
}
