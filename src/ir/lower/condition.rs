//! Expressions whose only use is to choose a branch, so that no bool is made.

use super::{
    Lowering,
    comprehension::{Consumer, consumer},
    expression::{int_literal, string_literal},
};
use crate::{
    frontend::ast::{BooleanOp, CompareOp, Expr, ExprKind, Literal, UnaryOp},
    ir::{Constant, Label, Op, Outcomes, Reg},
};

impl Lowering<'_> {
    /// Jumps to `target` if the truth of `test` is `when`.
    pub(super) fn jump_if(&mut self, test: &Expr, when: bool, target: Label) {
        self.node(test.span, |this| match &test.kind {
            ExprKind::Literal(Literal::Bool(value)) if *value == when => this.emit(Op::Jump { target }),
            ExprKind::Literal(Literal::Bool(_)) => {}
            ExprKind::Unary { op: UnaryOp::Not, operand } => this.jump_if(operand, !when, target),
            ExprKind::Boolean { op, operands } => {
                let settles = *op == BooleanOp::Or;
                let skip = this.label();
                for (index, operand) in operands.iter().enumerate() {
                    let direct = settles == when || index + 1 == operands.len();
                    if direct {
                        this.jump_if(operand, when, target)
                    } else {
                        this.jump_if(operand, settles, skip)
                    }
                }
                this.place(skip);
            }
            ExprKind::Compare { first, rest } => this.jump_if_comparisons(first, rest, when, target),
            ExprKind::Call { callee, arguments }
                if let Some((Consumer::Search { stop_at }, generator)) =
                    consumer(callee, arguments, this.usage.has_own_attributes) =>
            {
                if stop_at == when {
                    return this.search(generator, stop_at, target);
                }
                let skip = this.label();
                this.search(generator, stop_at, skip);
                this.emit(Op::Jump { target });
                this.place(skip);
            }
            _ => {
                let value = this.value(test);
                this.emit(Op::JumpIf { value, when, target });
            }
        });
    }

    /// The bool that a condition amounts to.
    pub(super) fn truth_into(&mut self, test: &Expr, to: Reg) {
        let (fails, done) = (self.label(), self.label());
        self.jump_if(test, false, fails);
        self.load(to, Constant::Bool(true));
        self.emit(Op::Jump { target: done });
        self.place(fails);
        self.load(to, Constant::Bool(false));
        self.place(done);
    }

    fn jump_if_comparisons(&mut self, first: &Expr, rest: &[(CompareOp, Expr)], when: bool, target: Label) {
        let mut left = self.value(first);
        if let [
            (op @ (CompareOp::Is | CompareOp::IsNot), Expr { kind: ExprKind::Literal(Literal::None), .. }),
        ] = rest
        {
            return self.emit(Op::JumpIfNone { value: left, when: when == (*op == CompareOp::Is), target });
        }
        let skip = self.label();
        for (index, (op, operand)) in rest.iter().enumerate() {
            let is_last = index + 1 == rest.len();
            let (op, (when, target)) = (*op, if is_last || !when { (when, target) } else { (false, skip) });
            let outcomes = Outcomes::of(op, when);
            let by_value = !matches!(op, CompareOp::Is | CompareOp::IsNot | CompareOp::In | CompareOp::NotIn);
            if let Some(right) = int_literal(operand).filter(|_| is_last && by_value) {
                self.emit(Op::JumpIfCompareInt { op, left, right, when, outcomes, target });
                break;
            }
            let right = if is_last { self.right_operand(op, operand) } else { self.value(operand) };
            let when = when != matches!(op, CompareOp::NotEqual | CompareOp::IsNot | CompareOp::NotIn);
            let jump = match op {
                CompareOp::Equal | CompareOp::NotEqual => Op::JumpIfEqual { left, right, when, target },
                CompareOp::Is | CompareOp::IsNot => Op::JumpIfIs { left, right, when, target },
                CompareOp::In | CompareOp::NotIn => {
                    let literal =
                        string_literal(first).filter(|_| index == 0).map(|key| self.tables.text(key));
                    Op::JumpIfIn { item: left, literal, container: right, when, target }
                }
                _ => Op::JumpIfCompare { op, left, right, when, outcomes, target },
            };
            self.emit(jump);
            left = right;
        }
        self.place(skip);
    }

    /// `x in ["a", "b"]` needs no new list each time, nor `x in {"a", "b"}` a new set.
    pub(super) fn right_operand(&mut self, op: CompareOp, operand: &Expr) -> Reg {
        let folded = match &operand.kind {
            _ if !matches!(op, CompareOp::In | CompareOp::NotIn) => None,
            ExprKind::List(items) => self.tables.fold_items(items).map(Constant::Tuple),
            ExprKind::Set(items) => self.tables.fold_items(items).map(Constant::FrozenSet),
            _ => None,
        };
        match folded.map(|constant| self.tables.constant(constant)) {
            Some(constant) => self.constant_register(constant),
            None => self.value(operand),
        }
    }
}
