use crate::frontend::{
    Diagnostic, Library, advice,
    ast::{Module, Name, ScopeId},
    limits::MAX_DIAGNOSTICS,
    nearest,
    visit::Visitor,
};

pub fn check(module: &Module, library: &dyn Library, diagnostics: &mut Vec<Diagnostic>) {
    let mut finder = Finder { module, library, scope: ScopeId(0), found: Vec::new() };
    finder.visit_body(&module.body);
    diagnostics.append(&mut finder.found);
}

struct Finder<'a> {
    module: &'a Module,
    library: &'a dyn Library,
    scope: ScopeId,
    found: Vec<Diagnostic>,
}

impl Finder<'_> {
    fn help(&self, name: &str) -> String {
        if let Some(advice) = advice::for_name(name) {
            return advice.to_owned();
        }
        let module = self.module;
        let scopes =
            std::iter::successors(Some(module.scope(self.scope)), |scope| Some(module.scope(scope.parent?)));
        let visible = scopes.flat_map(|scope| &scope.variables).map(|&id| module.variable(id).name.as_str());
        if let Some(similar) = nearest(name, visible.chain(self.library.names(""))) {
            return format!("did you mean `{similar}`?");
        }
        match ["json", "re", "math"].iter().find(|owner| self.library.declaration(owner, name).is_some()) {
            Some(owner) => format!("write `{owner}.{name}`"),
            None if module.variables.iter().any(|variable| variable.name == name) => {
                "it belongs to another function or comprehension; pass it in or return it".to_owned()
            }
            None => "assign it first; the script's input is the string `args`".to_owned(),
        }
    }
}

impl<'a> Visitor<'a> for Finder<'a> {
    fn visit_name(&mut self, name: &'a Name) {
        // The filter answers for `super`, and for the empty name that stands in for what it refused.
        if name.variable.is_none()
            && self.library.declaration("", &name.text).is_none()
            && !matches!(name.text.as_str(), "" | "super")
            && self.found.len() <= MAX_DIAGNOSTICS
        {
            let error =
                Diagnostic::error("unknown-name", name.span, format!("`{}` is not defined", name.text));
            self.found.push(error.with_help(self.help(&name.text)));
        }
    }

    fn enter_scope(&mut self, scope: ScopeId) {
        self.scope = scope;
    }

    fn leave_scope(&mut self, scope: ScopeId) {
        self.scope = self.module.scope(scope).parent.unwrap_or_default();
    }
}
