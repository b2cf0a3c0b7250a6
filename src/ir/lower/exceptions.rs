//! `try`, `raise` and `assert`. Entering a `try` costs nothing: handlers are in a side table.

use super::{Lowering, builder::Enclosing};
use crate::{
    frontend::ast::{Expr, Handler, Stmt},
    ir::{Op, Region},
};

impl Lowering<'_> {
    /// The block is written once and entered like a subroutine; copying it to each way out would
    /// grow exponentially with nesting.
    pub(super) fn with_finally(&mut self, finally: &[Stmt], protected: impl FnOnce(&mut Self)) {
        if finally.is_empty() {
            return protected(self);
        }
        let (link, exception) = (self.temporary(), self.temporary());
        let (block, done) = (self.label(), self.label());
        self.emit(Op::Unbind { variable: exception });
        let start = self.here();
        self.builder.enclosing.push(Enclosing::Finally { link, block });
        let protected = self.path(protected);
        self.builder.enclosing.pop();
        self.emit(Op::EnterFinally { link, target: block });
        self.emit(Op::Jump { target: done });

        let end = self.here();
        self.builder.function.handlers.push(Region { start, end, exception });
        self.emit(Op::EnterFinally { link, target: block });
        self.emit(Op::Reraise { exception });
        self.place(block);
        self.block(finally);
        self.emit(Op::LeaveFinally { link });
        self.place(done);
        self.builder.function.handling.push(Region { start: block, end: done, exception });
        self.assigned.join(vec![protected]);
    }

    pub(super) fn try_except(&mut self, body: &[Stmt], handlers: &[Handler], orelse: &[Stmt]) {
        if handlers.is_empty() {
            return self.block(body);
        }
        let exception = self.temporary();
        let (start, no_exception, done) = (self.here(), self.label(), self.label());
        let body = self.path(|this| this.block(body));
        self.emit(Op::Jump { target: no_exception });

        let end = self.here();
        self.builder.function.handlers.push(Region { start, end, exception });
        let mut paths = Vec::new();
        for handler in handlers {
            let next = self.label();
            paths.push(self.path(|this| {
                this.node(handler.span, |this| {
                    if let Some(class) = &handler.class {
                        let class = this.value(class);
                        this.emit(Op::JumpUnlessCaught { exception, class, target: next });
                    }
                    handler.name.iter().for_each(|name| this.write(name, exception));
                    this.block(&handler.body);
                    handler.name.iter().for_each(|name| this.unbind(name));
                    this.emit(Op::Jump { target: done });
                });
            }));
            self.place(next);
        }
        self.emit(Op::Reraise { exception });
        self.place(no_exception);
        self.builder.function.handling.push(Region { start: end, end: no_exception, exception });

        paths.push(self.path(|this| {
            this.assigned.join(vec![body]);
            this.block(orelse);
        }));
        self.place(done);
        self.assigned.join(paths);
    }

    pub(super) fn raise(&mut self, exception: Option<&Expr>, cause: Option<&Expr>) {
        let op = match exception {
            Some(exception) => {
                Op::Raise { exception: self.value(exception), cause: cause.map(|cause| self.value(cause)) }
            }
            None => Op::RaiseCurrent,
        };
        self.emit(op);
        self.assigned.reachable = false;
    }

    pub(super) fn assert(&mut self, test: &Expr, message: Option<&Expr>) {
        let holds = self.label();
        self.jump_if(test, true, holds);
        let message = message.map(|message| self.value(message));
        let exception = self.temporary();
        self.call_builtin(exception, "AssertionError", message.as_slice());
        self.emit(Op::Raise { exception, cause: None });
        self.place(holds);
    }
}
