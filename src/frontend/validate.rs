//! The syntax errors that CPython finds after parsing, and the parser therefore lets through.

use foldhash::HashSet;

use super::{
    Diagnostic, Span,
    ast::*,
    parse::syntax,
    visit::{self, Visitor},
};

pub(super) fn validate(module: &Module, diagnostics: &mut Vec<Diagnostic>) {
    Validator { module, diagnostics, place: Place::default() }.visit_body(&module.body);
}

struct Validator<'a> {
    module: &'a Module,
    diagnostics: &'a mut Vec<Diagnostic>,
    place: Place<'a>,
}

/// What surrounds the code that is being visited.
#[derive(Clone, Copy, Default)]
struct Place<'a> {
    function: Option<&'a Function>,
    in_class: bool,
    in_loop: bool,
    in_comprehension: bool,
    in_generator_expression: bool,
    in_iterable: bool,
}

impl<'a> Validator<'a> {
    fn reject(&mut self, span: Span, message: &str, help: &str) {
        self.diagnostics.push(syntax(span, message, help));
    }

    fn refuse(&mut self, span: Span, message: &str, help: &str) {
        self.diagnostics.push(Diagnostic::error("unsupported", span, message).with_help(help));
    }

    fn within(&mut self, place: Place<'a>, visit: impl FnOnce(&mut Self)) {
        let outer = std::mem::replace(&mut self.place, place);
        visit(self);
        self.place = outer;
    }

    fn loop_bodies(&mut self, body: &'a [Stmt], orelse: &'a [Stmt]) {
        self.within(Place { in_loop: true, ..self.place }, |this| this.visit_body(body));
        self.visit_body(orelse);
    }

    fn deletion(&mut self, target: &'a Expr) {
        match &target.kind {
            ExprKind::List(items) | ExprKind::Tuple(items) => {
                items.iter().for_each(|item| self.deletion(item))
            }
            _ if is_single_target(target) => visit::walk_target(self, target),
            _ => self.reject(target.span, "this cannot be deleted", "delete a name, an item or an attribute"),
        }
    }

    fn awaiting(&mut self, span: Span) {
        match self.place.function {
            Some(function) if function.name == "<lambda>" => {
                let help = "drop `await`: `parallel` and `pipeline` await what a lambda returns; for more, write an `async def`";
                self.reject(span, "a lambda cannot await", help);
            }
            Some(function) if !function.is_async => {
                let help = format!("write `async def {}`, and await its calls", function.name);
                self.reject(span, "`await` outside an async function", &help);
            }
            Some(_) if self.place.in_generator_expression => {
                let help = "write a list comprehension, in square brackets";
                self.refuse(span, "a generator expression cannot await", help);
            }
            Some(_) => {}
            None => {
                let help = "move this into `async def main():`, which the run calls by itself";
                self.reject(span, "`await` outside an async function", help);
            }
        }
    }

    fn yielding(&mut self, span: Span) {
        match self.place.function {
            _ if self.place.in_comprehension => {
                self.reject(span, "`yield` inside a comprehension", "write a `for` loop")
            }
            None => self.reject(span, "`yield` outside a function", "move it into a `def`"),
            Some(function) if function.is_async => {
                self.refuse(
                    span,
                    "an async function cannot yield",
                    "collect the values in a list and return it",
                );
            }
            Some(_) => {}
        }
    }

    fn walrus(&mut self, target: &Name) {
        let owner = target.variable.map(|variable| self.module.variable(variable).scope);
        let problem = if owner.is_some_and(|owner| self.module.scope(owner).kind == ScopeKind::Comprehension)
        {
            "`:=` cannot rebind a comprehension's variable"
        } else if self.place.in_iterable {
            "`:=` is not allowed in a comprehension's iterable"
        } else if self.place.in_comprehension && self.place.in_class {
            "`:=` is not allowed in a comprehension in a class body"
        } else {
            return;
        };
        self.reject(target.span, problem, "assign it in a statement of its own, under another name");
    }

    fn comprehension(&mut self, comprehension: &'a Comprehension) {
        let is_generator = matches!(comprehension.kind, ComprehensionKind::Generator);
        let in_generator_expression = is_generator || self.place.in_generator_expression;
        let inner = Place { in_comprehension: true, in_generator_expression, ..self.place };
        for (index, clause) in comprehension.clauses.iter().enumerate() {
            let around = if index == 0 { self.place } else { inner };
            self.within(Place { in_iterable: true, ..around }, |this| this.visit_expr(&clause.iterable));
            self.within(inner, |this| {
                this.visit_target(&clause.target);
                clause.conditions.iter().for_each(|condition| this.visit_expr(condition));
            });
        }
        self.within(inner, |this| {
            this.visit_expr(&comprehension.element);
            if let ComprehensionKind::Dict { value } = &comprehension.kind {
                this.visit_expr(value);
            }
        });
    }

    fn cases(&mut self, cases: &'a [Case]) {
        for (index, case) in cases.iter().enumerate() {
            let is_followed = index + 1 < cases.len() && case.guard.is_none();
            self.pattern(&case.pattern, is_followed, &mut HashSet::default());
        }
    }

    /// `must_refute` when later cases or alternatives would be unreachable if this always matched.
    fn pattern(&mut self, pattern: &'a Pattern, must_refute: bool, captured: &mut HashSet<&'a str>) {
        let span = pattern.span;
        match &pattern.kind {
            PatternKind::Value(value) => self.pattern_value(value),
            PatternKind::Star(_) => self.reject(span, "`*` outside a sequence pattern", "write `[*rest]`"),
            PatternKind::Sequence(items) => {
                let mut stars = 0;
                for item in items {
                    let PatternKind::Star(name) = &item.kind else {
                        self.pattern(item, false, captured);
                        continue;
                    };
                    stars += 1;
                    name.iter().for_each(|name| self.capture(&name.text, name.span, captured));
                }
                if stars > 1 {
                    self.reject(span, "a sequence pattern has more than one `*`", "keep one of them");
                }
            }
            PatternKind::Mapping { entries, rest } => {
                let mut keys = HashSet::default();
                for (key, value) in entries {
                    self.pattern_value(key);
                    if matches!(&key.kind, ExprKind::Literal(literal) if !keys.insert(format!("{literal:?}")))
                    {
                        self.reject(key.span, "this key is in the pattern twice", "keep one of them");
                    }
                    self.pattern(value, false, captured);
                }
                match rest {
                    Some(rest) if rest.text == "_" => {
                        self.reject(rest.span, "`**_` is not a pattern", "remove it")
                    }
                    Some(rest) => self.capture(&rest.text, rest.span, captured),
                    None => {}
                }
            }
            PatternKind::Class { positional, attributes, .. } => {
                positional.iter().for_each(|inner| self.pattern(inner, false, captured));
                let mut names = HashSet::default();
                for (name, inner) in attributes {
                    if !names.insert(name) {
                        self.reject(inner.span, "this attribute is in the pattern twice", "keep one of them");
                    }
                    self.pattern(inner, false, captured);
                }
            }
            PatternKind::As { pattern: inner, name } => {
                match inner {
                    Some(inner) => self.pattern(inner, must_refute, captured),
                    None if must_refute => {
                        let help =
                            "move it last; to compare with a variable, write `case x if x == variable:`";
                        self.reject(
                            span,
                            "this pattern matches everything, so what follows is unreachable",
                            help,
                        );
                    }
                    None => {}
                }
                name.iter().for_each(|name| self.capture(&name.text, name.span, captured));
            }
            PatternKind::Or(alternatives) => {
                let mut first = None;
                for (index, alternative) in alternatives.iter().enumerate() {
                    let mut own = HashSet::default();
                    self.pattern(alternative, must_refute || index + 1 < alternatives.len(), &mut own);
                    if *first.get_or_insert_with(|| own.clone()) != own {
                        self.reject(
                            alternative.span,
                            "the alternatives bind different names",
                            "write separate cases",
                        );
                    }
                }
                first.into_iter().flatten().for_each(|name| self.capture(name, span, captured));
            }
        }
    }

    fn pattern_value(&mut self, value: &Expr) {
        if matches!(value.kind, ExprKind::Binary { .. }) {
            self.reject(value.span, "a pattern cannot compute", "write the result, or use an `if` guard");
        }
    }

    fn capture(&mut self, name: &'a str, span: Span, captured: &mut HashSet<&'a str>) {
        if !captured.insert(name) {
            self.reject(
                span,
                "a name is bound twice in this pattern",
                "use two names, and compare them in an `if` guard",
            );
        }
    }
}

fn is_single_target(target: &Expr) -> bool {
    matches!(target.kind, ExprKind::Name(_) | ExprKind::Attribute { .. } | ExprKind::Subscript { .. })
}

fn unstarred(item: &Expr) -> &Expr {
    if let ExprKind::Starred(inner) = &item.kind { inner } else { item }
}

impl<'a> Visitor<'a> for Validator<'a> {
    fn visit_stmt(&mut self, stmt: &'a Stmt) {
        match &stmt.kind {
            StmtKind::While { test, body, orelse } => {
                self.visit_expr(test);
                return self.loop_bodies(body, orelse);
            }
            StmtKind::For { target, iterable, body, orelse } => {
                self.visit_expr(iterable);
                self.visit_target(target);
                return self.loop_bodies(body, orelse);
            }
            StmtKind::Class(class) => {
                class.decorators.iter().chain(&class.base).for_each(|expr| self.visit_expr(expr));
                return self.within(Place { in_class: true, ..Place::default() }, |this| {
                    this.visit_body(&class.body)
                });
            }
            StmtKind::Delete(targets) => return targets.iter().for_each(|target| self.deletion(target)),
            StmtKind::AugAssign { target, .. } if !is_single_target(target) => {
                return self.reject(
                    target.span,
                    "this cannot be updated in place",
                    "update one name, item or attribute",
                );
            }
            StmtKind::Break | StmtKind::Continue if !self.place.in_loop => {
                self.reject(stmt.span, "this is not inside a loop", "write `return` to leave a function");
            }
            StmtKind::Return(_) if self.place.function.is_none() => {
                self.reject(
                    stmt.span,
                    "`return` outside a function",
                    "move the script's body into `async def main():`",
                );
            }
            StmtKind::Try { handlers, .. } => {
                for handler in handlers.iter().rev().skip(1).filter(|handler| handler.class.is_none()) {
                    self.reject(
                        handler.span,
                        "a bare `except:` must be the last",
                        "move it below the others",
                    );
                }
            }
            StmtKind::Match { cases, .. } => self.cases(cases),
            _ => {}
        }
        visit::walk_stmt(self, stmt);
    }

    fn visit_function(&mut self, function: &'a Function) {
        function
            .parameters
            .iter()
            .filter_map(|p| p.default.as_ref())
            .for_each(|default| self.visit_expr(default));
        let place =
            Place { function: Some(function), in_iterable: self.place.in_iterable, ..Place::default() };
        self.within(place, |this| this.visit_body(&function.body));
    }

    fn visit_expr(&mut self, expr: &'a Expr) {
        match &expr.kind {
            ExprKind::List(items) | ExprKind::Tuple(items) | ExprKind::Set(items) => {
                return items.iter().for_each(|item| self.visit_expr(unstarred(item)));
            }
            ExprKind::Comprehension(comprehension) => return self.comprehension(comprehension),
            ExprKind::Starred(_) => {
                let help =
                    "put it in a list, as in `[*items]`; to flatten, write `[x for xs in lists for x in xs]`";
                self.reject(expr.span, "`*` cannot unpack here", help);
            }
            ExprKind::Await(_) => self.awaiting(expr.span),
            ExprKind::Yield(_) | ExprKind::YieldFrom(_) => self.yielding(expr.span),
            ExprKind::Walrus { target, .. } => self.walrus(target),
            _ => {}
        }
        visit::walk_expr(self, expr);
    }

    fn visit_target(&mut self, target: &'a Expr) {
        match &target.kind {
            ExprKind::List(items) | ExprKind::Tuple(items) => {
                if items.iter().filter(|item| matches!(item.kind, ExprKind::Starred(_))).count() > 1 {
                    self.reject(target.span, "an assignment has more than one `*`", "keep one of them");
                }
                items.iter().for_each(|item| self.visit_target(unstarred(item)));
            }
            _ if is_single_target(target) => visit::walk_target(self, target),
            _ => {
                let help = "assign to a name, an item, an attribute or a tuple of them; compare with `==`";
                self.reject(target.span, "this cannot be assigned to", help);
            }
        }
    }
}
