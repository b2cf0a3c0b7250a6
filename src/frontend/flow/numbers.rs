//! Arithmetic. No class can define an operator, so one number among the operands tells much.

use super::{Atom, Expected, Flow, Value, value::Operand};
use crate::frontend::ast::BinaryOp;

impl Flow<'_> {
    /// Checks the operands of `left op right` that must be numbers.
    pub(super) fn expect_numbers(&mut self, op: BinaryOp, left: &Operand, right: &Operand) {
        for (one, other) in [(left, right), (right, left)] {
            let (one, given) = (one.value.without_none(), &other.value);
            let is_list = |value: &Value| value.all(|atom| matches!(atom, Atom::List(_, "list" | "tuple")));
            let needs_number = match op {
                BinaryOp::Divide | BinaryOp::FloorDivide | BinaryOp::Power => true,
                BinaryOp::Subtract => one.all(Atom::is_number) || is_list(&one) && is_list(given),
                // `bad-call` reports a number that is added to a string.
                BinaryOp::Add => one.all(Atom::is_number) && !given.any(Atom::is_str),
                BinaryOp::Multiply => {
                    one.only() == Some(&Atom::Other("float")) || is_list(&one) && is_list(given)
                }
                BinaryOp::Modulo => left.value.all(|atom| atom.is_number() || matches!(atom, Atom::List(..))),
                _ => false,
            };
            if needs_number {
                self.expect(given, other.span, Expected::Calculated);
            }
        }
    }
}

/// The value of `left op right`, if it must be a number.
pub fn calculated(op: BinaryOp, left: &Value, right: &Value) -> Option<Value> {
    if let (Some(Atom::Int(x)), Some(Atom::Int(y))) = (left.only(), right.only()) {
        return Some(of_integers(op, *x, *y).into());
    }
    let [is_left, is_right] = [left, right].map(|operand| operand.all(Atom::is_number));
    let is_number = match op {
        BinaryOp::Divide => return Some(Atom::Other("float").into()),
        BinaryOp::FloorDivide | BinaryOp::Power => true,
        BinaryOp::Add | BinaryOp::Subtract => is_left || is_right,
        BinaryOp::Multiply => is_left && is_right,
        BinaryOp::Modulo => is_left,
        _ => false,
    };
    let has_float = [left, right].iter().any(|operand| operand.only() == Some(&Atom::Other("float")));
    is_number.then(|| if has_float { Atom::Other("float").into() } else { Value::any_number() })
}

fn of_integers(op: BinaryOp, x: Option<i64>, y: Option<i64>) -> Atom {
    let operation = match op {
        BinaryOp::Divide => return Atom::Other("float"),
        BinaryOp::Power => {
            let exponent = y.and_then(|y| u32::try_from(y).ok());
            return exponent
                .map_or(Atom::Unknown, |exponent| Atom::Int(x.and_then(|x| x.checked_pow(exponent))));
        }
        BinaryOp::Add => i64::checked_add,
        BinaryOp::Subtract => i64::checked_sub,
        BinaryOp::Multiply => i64::checked_mul,
        BinaryOp::FloorDivide if y > Some(0) => i64::checked_div_euclid,
        BinaryOp::Modulo if y > Some(0) => i64::checked_rem_euclid,
        _ => return Atom::Int(None),
    };
    Atom::Int(x.zip(y).and_then(|(x, y)| operation(x, y)))
}
