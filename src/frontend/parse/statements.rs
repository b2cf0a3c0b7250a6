//! The parser's statements to ours.

use rustpython_parser::ast as py;

use super::{Converter, expressions::refused, span_of};
use crate::frontend::{Diagnostic, Edit, ParameterType, Span, advice, ast::*, scopes::DeclarationKind};

pub(super) const NO_ASYNC_ITERATION: &str =
    "await a list, as in `await parallel(...)`, and loop over it with `for`";

impl Converter<'_> {
    pub(super) fn body(&mut self, body: &[py::Stmt]) -> Vec<Stmt> {
        let mut converted = Vec::with_capacity(body.len());
        for stmt in body {
            let span = span_of(stmt);
            let kind = self.descend(span, 1, |this| this.statement(stmt, span));
            converted.push(Stmt { kind: kind.unwrap_or(StmtKind::Pass), span });
        }
        converted
    }

    fn statement(&mut self, stmt: &py::Stmt, span: Span) -> StmtKind {
        match stmt {
            py::Stmt::Expr(s) => StmtKind::Expr(self.expr(&s.value)),
            py::Stmt::Assign(s) => {
                StmtKind::Assign { targets: self.exprs(&s.targets), value: self.expr(&s.value) }
            }
            py::Stmt::AnnAssign(s) => self.annotated(s),
            py::Stmt::AugAssign(s) => StmtKind::AugAssign {
                target: self.expr(&s.target),
                op: self.binary_op(s.op, span),
                value: self.expr(&s.value),
            },
            py::Stmt::Delete(s) => StmtKind::Delete(self.exprs(&s.targets)),
            py::Stmt::FunctionDef(s) => self.def(&s.name, &s.decorator_list, &s.args, &s.body, false, span),
            py::Stmt::AsyncFunctionDef(s) => {
                self.def(&s.name, &s.decorator_list, &s.args, &s.body, true, span)
            }
            py::Stmt::ClassDef(s) => self.class(s),
            py::Stmt::Return(s) => StmtKind::Return(self.optional(&s.value)),
            py::Stmt::If(s) => self.if_chain(s),
            py::Stmt::While(s) => StmtKind::While {
                test: self.expr(&s.test),
                body: self.body(&s.body),
                orelse: self.body(&s.orelse),
            },
            py::Stmt::For(s) => self.for_loop(&s.target, &s.iter, &s.body, &s.orelse),
            py::Stmt::AsyncFor(s) => {
                self.refuse(span, "`async for` is not supported", NO_ASYNC_ITERATION);
                self.for_loop(&s.target, &s.iter, &s.body, &s.orelse)
            }
            py::Stmt::Try(s) => self.try_block(&s.body, &s.handlers, &s.orelse, &s.finalbody),
            py::Stmt::TryStar(s) => {
                let help = "write `except`; `parallel` gives None for a branch that fails, not a group";
                self.refuse(s.handlers.first().map_or(span, span_of), "`except*` is not supported", help);
                self.try_block(&s.body, &s.handlers, &s.orelse, &s.finalbody)
            }
            py::Stmt::Raise(s) => {
                StmtKind::Raise { exception: self.optional(&s.exc), cause: self.optional(&s.cause) }
            }
            py::Stmt::Assert(s) => {
                StmtKind::Assert { test: self.expr(&s.test), message: self.optional(&s.msg) }
            }
            py::Stmt::Match(s) => StmtKind::Match {
                subject: self.expr(&s.subject),
                cases: s.cases.iter().map(|case| self.case(case)).collect(),
            },
            py::Stmt::With(s) => self.with_block(&s.items, &s.body, span),
            py::Stmt::AsyncWith(s) => self.with_block(&s.items, &s.body, span),
            py::Stmt::Import(s) => self.import(None, &s.names, span),
            py::Stmt::ImportFrom(s) => self.import(Some(s.module.as_deref().unwrap_or(".")), &s.names, span),
            py::Stmt::Global(s) => self.declare_all(DeclarationKind::Global, &s.names, span),
            py::Stmt::Nonlocal(s) => self.declare_all(DeclarationKind::Nonlocal, &s.names, span),
            py::Stmt::TypeAlias(_) => {
                self.refuse(
                    span,
                    "`type` aliases are not supported",
                    "remove it; annotations are never evaluated",
                );
                StmtKind::Pass
            }
            py::Stmt::Pass(_) => StmtKind::Pass,
            py::Stmt::Break(_) => StmtKind::Break,
            py::Stmt::Continue(_) => StmtKind::Continue,
        }
    }

    fn declare_all(&mut self, kind: DeclarationKind, names: &[py::Identifier], span: Span) -> StmtKind {
        for name in names {
            self.declare(kind, self.name_after(name, span.start));
        }
        StmtKind::Pass
    }

    fn annotated(&mut self, stmt: &py::StmtAnnAssign) -> StmtKind {
        let target = self.expr(&stmt.target);
        if !matches!(target.kind, ExprKind::Name(_) | ExprKind::Attribute { .. } | ExprKind::Subscript { .. })
        {
            self.reject(target.span, "only a single target can be annotated", "remove the annotation");
            return StmtKind::Pass;
        }
        if let Some(value) = &stmt.value {
            return StmtKind::Assign { targets: vec![target], value: self.expr(value) };
        }
        if let ExprKind::Name(name) = target.kind {
            self.declare(DeclarationKind::Local, name);
        }
        StmtKind::Pass
    }

    fn if_chain(&mut self, mut stmt: &py::StmtIf) -> StmtKind {
        let mut branches = Vec::new();
        loop {
            branches.push((self.expr(&stmt.test), self.body(&stmt.body)));
            match &stmt.orelse[..] {
                [py::Stmt::If(next)] => stmt = next,
                orelse => return StmtKind::If { branches, orelse: self.body(orelse) },
            }
        }
    }

    fn for_loop(
        &mut self,
        target: &py::Expr,
        iterable: &py::Expr,
        body: &[py::Stmt],
        orelse: &[py::Stmt],
    ) -> StmtKind {
        let (target, iterable) = (self.expr(target), self.expr(iterable));
        StmtKind::For { target, iterable, body: self.body(body), orelse: self.body(orelse) }
    }

    fn try_block(
        &mut self,
        body: &[py::Stmt],
        handlers: &[py::ExceptHandler],
        orelse: &[py::Stmt],
        finally: &[py::Stmt],
    ) -> StmtKind {
        let body = self.body(body);
        let handlers = handlers.iter().map(|py::ExceptHandler::ExceptHandler(handler)| {
            let class = self.optional(&handler.type_);
            let name = handler.name.as_ref().zip(class.as_ref());
            let name = name.map(|(name, class)| self.name_after(name, class.span.end));
            Handler { class, name, body: self.body(&handler.body), span: span_of(handler) }
        });
        StmtKind::Try {
            body,
            handlers: handlers.collect(),
            orelse: self.body(orelse),
            finally: self.body(finally),
        }
    }

    fn def(
        &mut self,
        name: &str,
        decorators: &[py::Expr],
        parameters: &py::Arguments,
        body: &[py::Stmt],
        is_async: bool,
        span: Span,
    ) -> StmtKind {
        let decorators = self.exprs(decorators);
        let function = self.function(name, parameters, is_async, |this| this.body(body));
        StmtKind::Def { name: self.name_after(name, span.start), decorators, function }
    }

    pub(super) fn function(
        &mut self,
        name: &str,
        declared: &py::Arguments,
        is_async: bool,
        body: impl FnOnce(&mut Self) -> Vec<Stmt>,
    ) -> Box<Function> {
        let mut parameters = Vec::new();
        let mut add = |kind, named: &[py::ArgWithDefault], extra: Option<&py::Arg>| {
            let named = named.iter().map(|parameter| (&parameter.def, &parameter.default));
            for (parameter, default) in named.chain(extra.map(|parameter| (parameter, &None))) {
                let name = self.name_after(&parameter.arg, span_of(parameter).start);
                let annotation =
                    parameter.annotation.as_deref().and_then(|written| self.annotated_type(written));
                parameters.push(Parameter { name, kind, default: self.optional(default), annotation });
            }
        };
        add(ParameterKind::PositionalOnly, &declared.posonlyargs, None);
        add(ParameterKind::Positional, &declared.args, None);
        add(ParameterKind::ExtraPositional, &[], declared.vararg.as_deref());
        add(ParameterKind::KeywordOnly, &declared.kwonlyargs, None);
        add(ParameterKind::ExtraKeywords, &[], declared.kwarg.as_deref());
        let outer_yields = std::mem::take(&mut self.yields);
        let (scope, body) = self.in_scope(ScopeKind::Function, |this| (this.scope, body(this)));
        let is_generator = std::mem::replace(&mut self.yields, outer_yields);
        Box::new(Function { name: name.to_owned(), parameters, body, is_async, is_generator, scope })
    }

    /// The first type that an annotation such as `Optional[list[str]]` or `"int | None"` names.
    fn annotated_type(&self, annotation: &py::Expr) -> Option<ParameterType> {
        let Span { start, end } = span_of(annotation);
        let words =
            self.text.get(start as usize..end as usize)?.split(|c: char| !c.is_alphanumeric() && c != '_');
        let is_wrapper =
            |word: &&str| matches!(*word, "" | "typing" | "Optional" | "Union" | "Annotated" | "None");
        ParameterType::named(words.into_iter().find(|word| !is_wrapper(word))?)
    }

    fn class(&mut self, class: &py::StmtClassDef) -> StmtKind {
        let mut bases =
            class.bases.iter().filter(|base| !matches!(base, py::Expr::Name(name) if &name.id == "object"));
        let decorators = self.exprs(&class.decorator_list);
        let base = bases.next().map(|base| self.expr(base));
        if let Some(extra) = bases.next().map(span_of).or(class.keywords.first().map(span_of)) {
            self.refuse(extra, "a class takes one base at most, and no keywords", advice::PLAIN_CLASSES);
        }
        let name = self.name_after(&class.name, span_of(class).start);
        let (scope, body) = self.in_scope(ScopeKind::Class, |this| (this.scope, this.body(&class.body)));
        StmtKind::Class(Box::new(Class { name, decorators, base, body, scope }))
    }

    fn with_block(&mut self, items: &[py::WithItem], body: &[py::Stmt], span: Span) -> StmtKind {
        let help = match items.first().map(|item| &self.text[span_of(&item.context_expr).start as usize..]) {
            Some(manager) if manager.starts_with("phase(") => {
                "call `phase(title)` as a statement, and unindent the block: it lasts until the next phase"
            }
            _ => {
                "write `try` and `finally`; to read or write a file, ask an agent or call `publish(name, data)`"
            }
        };
        self.refuse(span, "`with` is not supported", help);
        let targets = items.iter().filter_map(|item| self.optional(&item.optional_vars)).collect();
        let mut statements = vec![Stmt { kind: StmtKind::Assign { targets, value: refused(span) }, span }];
        statements.extend(self.body(body));
        StmtKind::Try { body: statements, handlers: Vec::new(), orelse: Vec::new(), finally: Vec::new() }
    }

    /// The imported names are bound, so that each use is not reported again.
    fn import(&mut self, from: Option<&str>, aliases: &[py::Alias], span: Span) -> StmtKind {
        let (mut help, mut targets) = (Vec::new(), Vec::new());
        let mut is_needless = true;
        for alias in aliases {
            let imported = alias.name.split('.').next().unwrap_or("");
            let name = alias.asname.as_deref().unwrap_or(imported);
            let found = advice::for_import(from, imported, name);
            if !found.is_bound {
                let name = self.name_after(name, span_of(alias).start);
                targets.push(Expr { span: name.span, kind: ExprKind::Name(name) });
            }
            is_needless &= found.is_bound;
            if help.len() < 3 && !help.contains(&found.help) {
                help.push(found.help);
            }
        }
        let refusal =
            Diagnostic::error("unsupported", span, "a script cannot import").with_help(help.join("; "));
        self.refusals.push(refusal.with_fix(is_needless.then(|| self.removal(span)).into_iter().collect()));
        StmtKind::Assign { targets, value: refused(span) }
    }

    /// Removes a statement with its line where it is alone on it and its block cannot become empty.
    fn removal(&self, span: Span) -> Edit {
        let (before, after) = (&self.text[..span.start as usize], &self.text[span.end as usize..]);
        let indentation = &before[before.trim_end_matches([' ', '\t']).len()..];
        let start = before.len() - indentation.len();
        let next_line = after.strip_prefix('\n').map(|rest| rest.trim_start_matches('\n'));
        let has_sibling = |line: &str| {
            let code = line.strip_prefix(indentation);
            code.is_some_and(|code| indentation.is_empty() || code.starts_with(char::is_alphabetic))
        };
        if (start == 0 || before[..start].ends_with('\n')) && next_line.is_some_and(has_sibling) {
            Edit { span: Span::new(start, span.end as usize + 1), replacement: String::new() }
        } else {
            Edit { span, replacement: "pass".into() }
        }
    }
}
