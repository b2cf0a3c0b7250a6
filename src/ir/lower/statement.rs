//! Statements, but for the kinds that have a file of their own.

use super::{Lowering, builder::Enclosing};
use crate::{
    frontend::ast::{Expr, ExprKind, Stmt, StmtKind},
    ir::Op,
};

impl Lowering<'_> {
    pub(super) fn block(&mut self, statements: &[Stmt]) {
        for statement in statements {
            self.node(statement.span, |this| this.statement(&statement.kind));
        }
    }

    fn statement(&mut self, statement: &StmtKind) {
        match statement {
            StmtKind::Expr(expression) if self.tables.fold(expression).is_some() => {}
            StmtKind::Expr(expression) => drop(self.value(expression)),
            StmtKind::Assign { targets, value } => self.assignment(targets, value),
            StmtKind::AugAssign { target, op, value } => self.augmented_assignment(target, *op, value),
            StmtKind::Delete(targets) => targets.iter().for_each(|target| self.delete(target)),
            StmtKind::Def { name, decorators, function } => {
                self.decorated(name, decorators, |this, to| this.function(function, to));
            }
            StmtKind::Class(class) => {
                self.decorated(&class.name, &class.decorators, |this, to| this.class(class, to));
            }
            StmtKind::Return(value) => self.return_statement(value.as_ref()),
            StmtKind::If { branches, orelse } => self.if_statement(branches, orelse),
            StmtKind::While { test, body, orelse } => self.while_loop(test, body, orelse),
            StmtKind::For { target, iterable, body, orelse } => self.for_loop(target, iterable, body, orelse),
            StmtKind::Try { body, handlers, orelse, finally } => {
                self.with_finally(finally, |this| this.try_except(body, handlers, orelse));
            }
            StmtKind::Raise { exception, cause } => self.raise(exception.as_ref(), cause.as_ref()),
            StmtKind::Assert { test, message } => self.assert(test, message.as_ref()),
            StmtKind::Match { subject, cases } => self.match_statement(subject, cases),
            StmtKind::Break => self.leave_loop(true),
            StmtKind::Continue => self.leave_loop(false),
            StmtKind::Pass => {}
        }
    }

    fn if_statement(&mut self, branches: &[(Expr, Vec<Stmt>)], orelse: &[Stmt]) {
        let end = self.label();
        let mut paths = Vec::new();
        for (index, (test, body)) in branches.iter().enumerate() {
            let next = self.label();
            self.jump_if(test, false, next);
            let path = self.path(|this| this.block(body));
            if path.is_some() && (index + 1 < branches.len() || !orelse.is_empty()) {
                self.emit(Op::Jump { target: end });
            }
            paths.push(path);
            self.place(next);
        }
        paths.push(self.path(|this| this.block(orelse)));
        self.place(end);
        self.assigned.join(paths);
    }

    pub(super) fn return_statement(&mut self, value: Option<&Expr>) {
        if let Some(ExprKind::Conditional { test, then, orelse }) = value.map(|value| &value.kind) {
            let otherwise = self.label();
            self.jump_if(test, false, otherwise);
            self.node(self.span, |this| this.return_statement(Some(then)));
            self.place(otherwise);
            return self.return_statement(Some(orelse));
        }
        let mut value = self.value_or_none(value);
        let enclosing = self.builder.enclosing.clone();
        if enclosing.iter().any(|enclosing| matches!(enclosing, Enclosing::Finally { .. })) {
            // A `finally` block may reuse any temporary, or assign the variable.
            let kept = self.register(None);
            self.copy(kept, value);
            value = kept;
        }
        for enclosing in enclosing.into_iter().rev() {
            if let Enclosing::Finally { link, block } = enclosing {
                self.emit(Op::EnterFinally { link, target: block });
            }
        }
        self.emit(Op::Return { value });
        self.assigned.reachable = false;
    }

    fn leave_loop(&mut self, is_break: bool) {
        self.assigned.reachable = false;
        for enclosing in self.builder.enclosing.clone().into_iter().rev() {
            match enclosing {
                Enclosing::Finally { link, block } => self.emit(Op::EnterFinally { link, target: block }),
                Enclosing::Loop { next, exit } => {
                    return self.emit(Op::Jump { target: if is_break { exit } else { next } });
                }
            }
        }
    }
}
