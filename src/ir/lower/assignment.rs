//! Assignment to, and deletion of, every kind of target.

use super::Lowering;
use crate::{
    frontend::ast::{BinaryOp, Expr, ExprKind},
    ir::{Op, Reg},
};

/// The parts of a tuple or list in which nothing is starred.
pub(super) fn plain_items(expression: &Expr) -> Option<&[Expr]> {
    match &expression.kind {
        ExprKind::Tuple(items) | ExprKind::List(items) if !items.iter().any(is_starred) => Some(items),
        _ => None,
    }
}

pub(super) fn is_starred(expression: &Expr) -> bool {
    matches!(expression.kind, ExprKind::Starred(_))
}

impl Lowering<'_> {
    pub(super) fn assignment(&mut self, targets: &[Expr], value: &Expr) {
        if let [target] = targets {
            if let ExprKind::Name(name) = &target.kind {
                return self.write_with(name, |this, to| this.value_into(value, to));
            }
            if let (Some(targets), Some(values)) = (plain_items(target), plain_items(value))
                && targets.len() == values.len()
            {
                let values: Vec<Reg> = values.iter().map(|value| self.value_in_temporary(value)).collect();
                return self.assign_each(targets, &values);
            }
            let value = self.value(value);
            return self.assign(target, value);
        }
        let value = self.value_in_temporary(value);
        targets.iter().for_each(|target| self.assign(target, value));
    }

    pub(super) fn assign(&mut self, target: &Expr, value: Reg) {
        self.node(target.span, |this| match &target.kind {
            ExprKind::Name(name) => this.write(name, value),
            ExprKind::Starred(target) => this.assign(target, value),
            ExprKind::Subscript { value: of, index } if let Some(key) = index.as_str() => {
                let op = Op::SetKey { of: this.value(of), key: this.tables.text(key), value };
                this.emit(op);
            }
            ExprKind::Subscript { value: of, index } => {
                let op = Op::SetItem { of: this.value(of), key: this.value(index), value };
                this.emit(op);
            }
            ExprKind::Attribute { value: of, name, .. } => {
                let op = Op::SetAttribute { of: this.value(of), name: this.tables.name(name), value };
                this.emit(op);
            }
            ExprKind::Tuple(parts) | ExprKind::List(parts) => {
                let registers = this.landing_places(parts);
                this.unpack(value, &registers, parts.iter().position(is_starred));
                this.assign_each(parts, &registers);
            }
            _ => this.refuse("this cannot be assigned to"),
        });
    }

    pub(super) fn assign_each(&mut self, targets: &[Expr], values: &[Reg]) {
        targets.iter().zip(values).for_each(|(target, &value)| self.assign(target, value));
    }

    pub(super) fn unpack(&mut self, from: Reg, registers: &[Reg], star: Option<usize>) {
        let targets = self.operands(registers);
        self.emit(match star {
            Some(star) => Op::UnpackStar { from, targets, star: star as u8 },
            None => Op::Unpack { from, targets },
        });
    }

    /// Registers for values on their way to these targets. A variable takes its value at once,
    /// unless a target before it might still read or write it.
    pub(super) fn landing_places(&mut self, targets: &[Expr]) -> Vec<Reg> {
        let mut direct = true;
        let place = |target: &Expr| {
            let own = match &target.kind {
                ExprKind::Name(name) if direct => self.own_register(name),
                _ => None,
            };
            direct &= matches!(target.kind, ExprKind::Name(_));
            own.unwrap_or_else(|| self.temporary())
        };
        targets.iter().map(place).collect()
    }

    pub(super) fn augmented_assignment(&mut self, target: &Expr, op: BinaryOp, operand: &Expr) {
        let apply = |this: &mut Self, to: Reg, left: Reg| this.binary(op, to, left, operand, true);
        match &target.kind {
            ExprKind::Name(name) => {
                let left = self.read(name);
                self.write_with(name, |this, to| apply(this, to, left));
            }
            ExprKind::Subscript { value: of, index } if let Some(key) = index.as_str() => {
                let (of, key, value) = (self.value(of), self.tables.text(key), self.temporary());
                self.emit(Op::GetKey { to: value, from: of, key });
                apply(self, value, value);
                self.emit(Op::SetKey { of, key, value });
            }
            ExprKind::Subscript { value: of, index } => {
                let (of, key, value) = (self.value(of), self.value(index), self.temporary());
                self.emit(Op::GetItem { to: value, from: of, key });
                apply(self, value, value);
                self.emit(Op::SetItem { of, key, value });
            }
            ExprKind::Attribute { value: of, name, .. } => {
                let (of, name, value) = (self.value(of), self.tables.name(name), self.temporary());
                self.emit(Op::GetAttribute { to: value, from: of, name });
                apply(self, value, value);
                self.emit(Op::SetAttribute { of, name, value });
            }
            _ => self.refuse("this cannot be assigned to"),
        }
    }

    pub(super) fn delete(&mut self, target: &Expr) {
        self.node(target.span, |this| match &target.kind {
            ExprKind::Name(name) => {
                this.read(name);
                this.unbind(name);
            }
            ExprKind::Subscript { value: of, index } => {
                let op = Op::DeleteItem { of: this.value(of), key: this.value(index) };
                this.emit(op);
            }
            ExprKind::Attribute { value: of, name, .. } => {
                let op = Op::DeleteAttribute { of: this.value(of), name: this.tables.name(name) };
                this.emit(op);
            }
            ExprKind::Tuple(parts) | ExprKind::List(parts) => parts.iter().for_each(|part| this.delete(part)),
            _ => this.refuse("this cannot be deleted"),
        });
    }
}
