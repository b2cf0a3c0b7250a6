//! The structural filter: valid Python that the closed namespace leaves out.
//!
//! `parse` has already refused what the tree cannot express, such as `import` and `with`.

use foldhash::HashSet;

use super::{
    Diagnostic, Span, advice,
    ast::*,
    visit::{self, Visitor},
};

pub(super) const SPECIAL_METHODS: [&str; 3] = ["__init__", "__str__", "__repr__"];

pub(super) fn filter(module: &Module, diagnostics: &mut Vec<Diagnostic>) {
    let mut filter = Filter {
        module,
        diagnostics,
        scope: ScopeId(0),
        plain_classes: HashSet::default(),
        class_members: module.class_members().collect(),
    };
    filter.visit_body(&module.body);
    filter.check_main();
}

/// The arguments of `super().__init__(...)`.
fn super_init_arguments(expr: &Expr) -> Option<&[Argument]> {
    let ExprKind::Call { callee, arguments } = &expr.kind else { return None };
    let ExprKind::Attribute { value, name, .. } = &callee.kind else { return None };
    let ExprKind::Call { callee: inner, arguments: none } = &value.kind else { return None };
    (name == "__init__" && none.is_empty() && inner.as_builtin() == Some("super")).then_some(arguments)
}

struct Filter<'a> {
    module: &'a Module,
    diagnostics: &'a mut Vec<Diagnostic>,
    scope: ScopeId,
    /// The variables of classes that are no exceptions.
    plain_classes: HashSet<VariableId>,
    class_members: HashSet<&'a str>,
}

impl<'a> Filter<'a> {
    fn refuse(&mut self, span: Span, message: &str, help: &str) {
        self.diagnostics.push(Diagnostic::error("unsupported", span, message).with_help(help));
    }

    fn check_main(&mut self) {
        let is_required = |parameter: &&Parameter| parameter.default.is_none() && !parameter.kind.is_extra();
        let unfit = |Parameter { name, kind, .. }: &Parameter| match (name.text.as_str(), kind) {
            ("args" | "agent" | "parallel" | "pipeline", _) => Some((
                name.span,
                "`main` is not given this as an argument",
                "remove the parameter: `args`, `agent` and the other primitives are bound already",
            )),
            (_, ParameterKind::PositionalOnly) => {
                Some((name.span, "the parameters of `main` are given by name", "remove the `/`"))
            }
            _ => None,
        };
        let (span, message, help) = match self.module.main() {
            None if self.module.body.is_empty() => (
                Span::default(),
                "the script is empty",
                "define `async def main():` and return a string from it",
            ),
            None => (
                Span::default(),
                "the script has no `main`",
                "define `async def main():` at the top level and return a string from it",
            ),
            Some((name, function)) if !function.is_async => {
                (name.span, "`main` must be async", "write `async def main():`")
            }
            Some((_, function)) => match function.parameters.iter().filter(is_required).find_map(unfit) {
                Some(problem) => problem,
                None => return,
            },
        };
        self.diagnostics.push(Diagnostic::error("missing-main", span, message).with_help(help));
    }

    fn check_base(&mut self, class: &Class) {
        let Some(base) = &class.base else {
            self.plain_classes.extend(class.name.variable);
            return;
        };
        let builtin_types = [
            "bool",
            "bytes",
            "Counter",
            "defaultdict",
            "dict",
            "float",
            "frozenset",
            "int",
            "list",
            "range",
            "set",
            "str",
            "tuple",
            "type",
        ];
        if base.as_builtin().is_some_and(|name| builtin_types.contains(&name))
            || base.as_variable().is_some_and(|variable| self.plain_classes.contains(&variable))
        {
            self.refuse(base.span, "only an exception can be the base of a class", advice::PLAIN_CLASSES);
        }
    }

    fn check_attribute(&mut self, name: &str, span: Span) {
        if !name.starts_with("__") {
            return;
        }
        let help = match name {
            "__class__" => "write `type(x)`, as in `type(x).__name__`",
            "__dict__" => "keep the fields in a dict",
            "__init__" => "write `super().__init__(...)` in a method, or call the class",
            "__str__" => "write `str(x)`",
            "__repr__" => "write `repr(x)`",
            "__len__" => "write `len(x)`",
            "__contains__" => "write `item in x`",
            _ if name.ends_with("__") => {
                "a script cannot look inside values; use an operator or a builtin, or keep the data in a dict"
            }
            _ => "rename it, with one underscore at most",
        };
        self.refuse(span, &format!("the attribute `{name}` is not available"), help);
    }

    fn check_method_call(&mut self, receiver: &Expr, method: &str, arguments: &[Argument]) {
        // As in `str.encode(text)`.
        let is_on_type = matches!(receiver.as_builtin(), Some("str" | "bytes"));
        let subject = arguments.first().filter(|_| is_on_type).map_or(receiver, |first| &first.value);
        match method {
            "format" | "format_map" if subject.as_str().is_some_and(has_dunder_field) => {
                let help = "pass the value itself, as in `\"{}\".format(type(x).__name__)`";
                self.refuse(
                    subject.span,
                    "a format field cannot name an attribute that begins with `__`",
                    help,
                );
            }
            "encode" | "decode" if !self.class_members.contains(method) => {
                self.check_encoding(method, arguments, usize::from(is_on_type))
            }
            _ => {}
        }
    }

    fn check_encoding(&mut self, callee: &str, arguments: &[Argument], position: usize) {
        let keyword = |a: &&Argument| matches!(&a.kind, ArgumentKind::Keyword(name) if name == "encoding");
        let positional = arguments.get(position).filter(|a| a.kind == ArgumentKind::Positional);
        if let Some(encoding) = positional.or(arguments.iter().find(keyword))
            && !encoding.value.as_str().is_some_and(is_known_encoding)
        {
            let message = format!("`{callee}` needs a literal UTF-8 or ASCII encoding");
            self.refuse(encoding.span, &message, "write \"utf-8\" or \"ascii\"");
        }
    }

    /// As in `self.__str__()`, where the script defines that method.
    fn is_own_printer(&self, receiver: &Expr, name: &str) -> bool {
        let is_self = matches!(&receiver.kind, ExprKind::Name(receiver) if receiver.text == "self");
        is_self && matches!(name, "__str__" | "__repr__") && self.class_members.contains(name)
    }

    fn is_in_method(&self) -> bool {
        let scope = self.module.scope(self.scope);
        scope.kind == ScopeKind::Function
            && scope.parent.is_some_and(|parent| self.module.scope(parent).kind == ScopeKind::Class)
    }
}

fn is_known_encoding(name: &str) -> bool {
    matches!(
        name.to_ascii_lowercase().replace(['_', ' '], "-").as_str(),
        "utf-8" | "utf8" | "ascii" | "us-ascii"
    )
}

fn has_dunder_field(template: &str) -> bool {
    let fields = template.split("{{").flat_map(|part| part.split('{').skip(1));
    fields.filter_map(|field| field.split(['}', ':', '!']).next()).any(|name| name.contains(".__"))
}

impl<'a> Visitor<'a> for Filter<'a> {
    fn visit_stmt(&mut self, stmt: &'a Stmt) {
        if let StmtKind::Class(class) = &stmt.kind {
            self.check_base(class);
        }
        visit::walk_stmt(self, stmt);
    }

    fn visit_expr(&mut self, expr: &'a Expr) {
        if let Some(arguments) = super_init_arguments(expr).filter(|_| self.is_in_method()) {
            return arguments.iter().for_each(|argument| self.visit_expr(&argument.value));
        }
        match &expr.kind {
            ExprKind::Attribute { value, name, .. } if self.is_own_printer(value, name) => {}
            ExprKind::Attribute { name, name_span, .. } if name != "__name__" && name != "__getitem__" => {
                self.check_attribute(name, *name_span);
            }
            ExprKind::Call { callee, arguments } => {
                if let ExprKind::Attribute { value, name, .. } = &callee.kind {
                    self.check_method_call(value, name, arguments);
                } else if let Some(name @ ("str" | "bytes")) = callee.as_builtin()
                    // A computed one is left to the run, since it may well be UTF-8.
                    && arguments.last().is_some_and(|last| last.value.as_str().is_some())
                    && arguments.len() == 2
                {
                    self.check_encoding(name, arguments, 1);
                }
            }
            _ => {}
        }
        visit::walk_expr(self, expr);
    }

    fn visit_target(&mut self, target: &'a Expr) {
        if let ExprKind::Attribute { name, name_span, .. } = &target.kind {
            self.check_attribute(name, *name_span);
        }
        visit::walk_target(self, target);
    }

    fn visit_pattern(&mut self, pattern: &'a Pattern) {
        if let PatternKind::Class { attributes, .. } = &pattern.kind {
            attributes.iter().for_each(|(name, _)| self.check_attribute(name, pattern.span));
        }
        visit::walk_pattern(self, pattern);
    }

    fn visit_name(&mut self, name: &'a Name) {
        if name.variable.is_none() && name.text == "super" {
            self.refuse(
                name.span,
                "`super` is not available here",
                "its only use is `super().__init__(...)` in a method",
            );
        }
    }

    fn visit_binding(&mut self, name: &'a Name) {
        if self.module.scope(self.scope).kind == ScopeKind::Class
            && name.text.starts_with("__")
            && !SPECIAL_METHODS.contains(&name.text.as_str())
        {
            let help = "the special methods are `__init__`, `__str__` and `__repr__`; give this an ordinary name and call it by that name";
            self.refuse(name.span, &format!("a class cannot define `{}`", name.text), help);
        }
    }

    fn enter_scope(&mut self, scope: ScopeId) {
        self.scope = scope;
    }

    fn leave_scope(&mut self, scope: ScopeId) {
        self.scope = self.module.scope(scope).parent.unwrap_or_default();
    }
}
