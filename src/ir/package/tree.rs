//! Shorthands for the nodes of the syntax tree that a package becomes.

use super::Writer;
use crate::frontend::ast::{
    Argument, ArgumentKind, BooleanOp, Expr, ExprKind, Literal, Name, Scope, ScopeId, ScopeKind, Stmt,
    StmtKind, Variable, VariableId,
};

impl Writer<'_> {
    pub(super) fn open_scope(&mut self, parent: ScopeId) -> ScopeId {
        self.module.scopes.push(Scope {
            kind: ScopeKind::Function,
            parent: Some(parent),
            variables: Vec::new(),
        });
        ScopeId(self.module.scopes.len() as u32 - 1)
    }

    pub(super) fn declare(&mut self, scope: ScopeId, name: &str) -> Name {
        let id = VariableId(self.module.variables.len() as u32);
        self.module.variables.push(Variable { name: name.into(), scope });
        self.module.scopes[scope.0 as usize].variables.push(id);
        Name { text: name.into(), span: self.span, variable: Some(id) }
    }

    pub(super) fn expr(&self, kind: ExprKind) -> Expr {
        Expr { kind, span: self.span }
    }

    pub(super) fn literal(&self, literal: Literal) -> Expr {
        self.expr(ExprKind::Literal(literal))
    }

    pub(super) fn text(&self, text: &str) -> Expr {
        self.literal(Literal::Str(text.into()))
    }

    pub(super) fn read(&self, name: &Name) -> Expr {
        self.expr(ExprKind::Name(Name { span: self.span, ..name.clone() }))
    }

    pub(super) fn bound(&self, name: &str) -> Expr {
        self.expr(ExprKind::Name(Name { text: name.into(), span: self.span, variable: None }))
    }

    /// A function of `run_graph.py`.
    pub(super) fn built_in(&self, name: &str) -> Expr {
        let mut top_level = self.module.scopes[0].variables.iter().copied();
        let variable = top_level.find(|&variable| self.module.variable(variable).name == name);
        self.expr(ExprKind::Name(Name { text: name.into(), span: self.span, variable }))
    }

    pub(super) fn member(&self, owner: &str, name: &str) -> Expr {
        self.expr(ExprKind::Attribute {
            value: self.bound(owner).into(),
            name: name.into(),
            name_span: self.span,
        })
    }

    pub(super) fn item(&self, value: Expr, key: &str) -> Expr {
        self.expr(ExprKind::Subscript { value: value.into(), index: self.text(key).into() })
    }

    pub(super) fn dict<const N: usize>(&self, entries: [(&str, Expr); N]) -> Expr {
        self.expr(ExprKind::Dict(entries.map(|(key, value)| (Some(self.text(key)), value)).into()))
    }

    pub(super) fn combine(&self, op: BooleanOp, mut operands: Vec<Expr>) -> Option<Expr> {
        if operands.len() > 1 { Some(self.expr(ExprKind::Boolean { op, operands })) } else { operands.pop() }
    }

    pub(super) fn call<'a>(
        &self,
        callee: Expr,
        [first]: [Expr; 1],
        keywords: impl IntoIterator<Item = (&'a str, Expr)>,
    ) -> Expr {
        let keywords = keywords.into_iter().map(|(name, value)| (ArgumentKind::Keyword(name.into()), value));
        let arguments = [(ArgumentKind::Positional, first)].into_iter().chain(keywords);
        let arguments = arguments.map(|(kind, value)| Argument { kind, value, span: self.span }).collect();
        self.expr(ExprKind::Call { callee: callee.into(), arguments })
    }

    pub(super) fn wait(&self, value: Expr) -> Expr {
        self.expr(ExprKind::Await(value.into()))
    }

    pub(super) fn statement(&self, kind: StmtKind) -> Stmt {
        Stmt { kind, span: self.span }
    }

    pub(super) fn assign(&self, target: Expr, value: Expr) -> Stmt {
        self.statement(StmtKind::Assign { targets: vec![target], value })
    }

    pub(super) fn give(&self, value: Expr) -> Stmt {
        self.statement(StmtKind::Return(Some(value)))
    }

    pub(super) fn when(&self, test: Expr, body: Vec<Stmt>) -> Stmt {
        self.statement(StmtKind::If { branches: vec![(test, body)], orelse: Vec::new() })
    }
}
