//! What one look over the text tells, before any value is followed.

use foldhash::HashSet;

use crate::frontend::{
    Span,
    ast::*,
    visit::{self, Visitor},
};

#[derive(Default)]
pub struct Survey<'a> {
    pub read: HashSet<VariableId>,
    /// The targets of `+=` and its kind.
    pub updated: HashSet<VariableId>,
    /// Bound in a class body or assigned to as attributes.
    pub attributes: HashSet<&'a str>,
    pub main: Option<&'a Name>,
    /// Where each `await` starts, in order.
    awaits: Vec<u32>,
    scope: ScopeId,
    outer_scopes: Vec<ScopeId>,
}

impl<'a> Survey<'a> {
    pub fn of(module: &'a Module) -> Self {
        let mut survey = Self { attributes: module.class_members().collect(), ..Self::default() };
        survey.visit_body(&module.body);
        survey.awaits.sort_unstable();
        survey
    }

    pub fn has_await(&self, code: Span) -> bool {
        self.awaits
            .get(self.awaits.partition_point(|&start| start < code.start))
            .is_some_and(|&start| start < code.end)
    }

    pub fn main_span(&self) -> Span {
        self.main.map_or(Span::default(), |name| name.span)
    }
}

impl<'a> Visitor<'a> for Survey<'a> {
    fn visit_stmt(&mut self, stmt: &'a Stmt) {
        match &stmt.kind {
            StmtKind::AugAssign { target, .. } => {
                self.read.extend(target.as_variable());
                self.updated.extend(target.as_variable());
            }
            StmtKind::Def { name, .. } if name.text == "main" && self.scope == ScopeId(0) => {
                self.main = Some(name)
            }
            _ => {}
        }
        visit::walk_stmt(self, stmt);
    }

    fn visit_expr(&mut self, expr: &'a Expr) {
        if matches!(expr.kind, ExprKind::Await(_)) {
            self.awaits.push(expr.span.start);
        }
        visit::walk_expr(self, expr);
    }

    fn visit_target(&mut self, target: &'a Expr) {
        if let ExprKind::Attribute { name, .. } = &target.kind {
            self.attributes.insert(name);
        }
        visit::walk_target(self, target);
    }

    fn visit_name(&mut self, name: &'a Name) {
        self.read.extend(name.variable);
    }

    fn enter_scope(&mut self, scope: ScopeId) {
        self.outer_scopes.push(std::mem::replace(&mut self.scope, scope));
    }

    fn leave_scope(&mut self, _: ScopeId) {
        self.scope = self.outer_scopes.pop().unwrap_or_default();
    }
}

/// Every name in a piece of code, with whether it is bound there.
#[derive(Default)]
pub struct Mentions<'a>(pub Vec<(&'a Name, bool)>);

impl<'a> Visitor<'a> for Mentions<'a> {
    fn visit_name(&mut self, name: &'a Name) {
        self.0.push((name, false));
    }

    fn visit_binding(&mut self, name: &'a Name) {
        self.0.push((name, true));
    }
}
