//! The unary and binary operators: which operation the operands' types select.

use super::{SetOp, compare::is_set_like, integer::small_binary};
use crate::{
    exec::{
        fault::{Cause, Fault, Result, fault, raise},
        heap::{Flavor, Heap},
        value::Value,
    },
    frontend::ast::{BinaryOp, UnaryOp},
};

impl Heap {
    /// `in_place` is for `+=` and its kind, which change a mutable left operand.
    pub fn binary(&mut self, op: BinaryOp, left: Value, right: Value, in_place: bool) -> Result<Value> {
        let (a, b) = match (left, right) {
            (Value::Int(a), Value::Int(b)) if let Some(result) = small_binary(op, a, b) => return Ok(result),
            (Value::Float(a), Value::Float(b)) => (a.get(), b.get()),
            (Value::Float(a), Value::Int(b)) => (a.get(), b as f64),
            (Value::Int(a), Value::Float(b)) => (a as f64, b.get()),
            (Value::Str(a), Value::Str(b)) if op == BinaryOp::Add => {
                return self.concatenate(a, b).map(Value::Str);
            }
            _ => return self.other_binary(op, left, right, in_place),
        };
        match op {
            BinaryOp::Add => Ok(Value::float(a + b)),
            BinaryOp::Subtract => Ok(Value::float(a - b)),
            BinaryOp::Multiply => Ok(Value::float(a * b)),
            BinaryOp::Divide if b != 0.0 => Ok(Value::float(a / b)),
            _ => self.other_binary(op, left, right, in_place),
        }
    }

    #[inline(never)]
    fn other_binary(&mut self, op: BinaryOp, left: Value, right: Value, in_place: bool) -> Result<Value> {
        use BinaryOp::{Add, Modulo, Multiply, Or};
        let is_sequence =
            |value| matches!(value, Value::Str(_) | Value::List(_) | Value::Tuple(_) | Value::Bytes(_));
        let is_view = |value| matches!(value, Value::Keys(_) | Value::Items(_));
        match (op, left, right) {
            _ if left.is_int() && right.is_int() => self.integer_binary(op, left, right),
            _ if left.is_number() && right.is_number() && !is_bitwise(op) => {
                self.float_binary(op, left, right)
            }
            (Add, Value::List(list), _) if in_place => self.extend_with(list, right).map(|()| left),
            (Add, _, _) if is_sequence(left) => self.join_sequences(left, right),
            (Multiply, _, _) if is_sequence(left) => self.repeat(left, right, in_place),
            (Multiply, _, _) if is_sequence(right) => self.repeat(right, left, false),
            (Modulo, Value::Str(template), _) => self.percent_format(template, right),
            (_, Value::Dict(a), Value::Dict(b))
                if matches!(op, Add | BinaryOp::Subtract | BinaryOp::And | Or)
                    && self[a].flavor == Flavor::Counter
                    && (in_place || self[b].flavor == Flavor::Counter) =>
            {
                self.counter_binary(op, a, b, in_place)
            }
            (Or, Value::Dict(a), Value::Dict(b)) => {
                let flavors = [self[a].flavor, self[b].flavor];
                let flavor = flavors
                    .into_iter()
                    .find(|flavor| matches!(flavor, Flavor::Default(_)))
                    .unwrap_or_default();
                let merged = if in_place { a } else { self.copy_table(a, flavor)? };
                self.merge(merged, b).map(|()| Value::Dict(merged))
            }
            // Any of the pairs may be a lazy iterator.
            (Or, Value::Dict(_), _) if in_place => Err(Cause::NeedsItems(right).into()),
            _ if let Some(op) = SetOp::of(op)
                && ((is_set_like(left) && is_set_like(right)) || is_view(left) || is_view(right)) =>
            {
                self.set_operator(op, left, right, in_place)
            }
            // `int | str`, which only `isinstance` has a use for.
            (Or, _, _)
                if self.is_type_union(left)
                    && self.is_type_union(right)
                    && (left, right) != (Value::None, Value::None) =>
            {
                let as_class = |value| if value == Value::None { self.class_of(value) } else { value };
                let (left, right) = (as_class(left), as_class(right));
                Ok(self.pair(left, right))
            }
            _ => Err(self.unsupported(op, left, right, in_place)),
        }
    }

    fn is_type_union(&self, value: Value) -> bool {
        let is_class = |value: &Value| matches!(value, Value::Type(_) | Value::Class(_));
        match value {
            Value::Tuple(parts) => self[parts].last().is_some_and(is_class),
            _ => value == Value::None || is_class(&value),
        }
    }

    #[cold]
    pub fn unsupported(&self, op: BinaryOp, left: Value, right: Value, in_place: bool) -> Fault {
        let suffix = match op {
            _ if in_place => "=",
            BinaryOp::Power => " or pow()",
            _ => "",
        };
        let (left, right) = (self.type_name(left), self.type_name(right));
        fault!(TypeError, "unsupported operand type(s) for {}{suffix}: '{left}' and '{right}'", op.symbol())
    }

    pub(super) fn float_binary(&self, op: BinaryOp, left: Value, right: Value) -> Result<Value> {
        let (a, b) = (self.expect_float(left)?, self.expect_float(right)?);
        Ok(Value::float(match op {
            BinaryOp::Add => a + b,
            BinaryOp::Subtract => a - b,
            BinaryOp::Multiply => a * b,
            BinaryOp::Divide if b == 0.0 => raise!(ZeroDivisionError, "float division by zero"),
            BinaryOp::FloorDivide if b == 0.0 => raise!(ZeroDivisionError, "float floor division by zero"),
            BinaryOp::Modulo if b == 0.0 => raise!(ZeroDivisionError, "float modulo"),
            BinaryOp::Divide => a / b,
            BinaryOp::FloorDivide => divide_with_remainder(a, b).0,
            BinaryOp::Modulo => divide_with_remainder(a, b).1,
            BinaryOp::Power => power(a, b)?,
            _ => return Err(self.unsupported(op, left, right, false)),
        }))
    }

    #[inline(never)]
    pub fn unary(&mut self, op: UnaryOp, operand: Value) -> Result<Value> {
        match (op, operand) {
            (UnaryOp::Not, _) => Ok(Value::from(!self.truth(operand))),
            (UnaryOp::Minus, Value::Int(value)) if value != i64::MIN => Ok(Value::Int(-value)),
            (UnaryOp::Minus, Value::Float(value)) => Ok(Value::float(-value.get())),
            (UnaryOp::Plus, Value::Float(_)) => Ok(operand),
            (UnaryOp::Plus, _) if operand.is_int() => {
                self.integer_binary(BinaryOp::Add, Value::Int(0), operand)
            }
            (UnaryOp::Minus, _) if operand.is_int() => {
                self.integer_binary(BinaryOp::Subtract, Value::Int(0), operand)
            }
            (UnaryOp::Invert, _) if operand.is_int() => {
                self.integer_binary(BinaryOp::Subtract, Value::Int(-1), operand)
            }
            (UnaryOp::Plus | UnaryOp::Minus, Value::Dict(counter))
                if self[counter].flavor == Flavor::Counter =>
            {
                let (op, empty) = (
                    if op == UnaryOp::Plus { BinaryOp::Add } else { BinaryOp::Subtract },
                    self.empty_table(),
                );
                self.counter_binary(op, empty, counter, false)
            }
            _ => {
                raise!(TypeError, "bad operand type for unary {}: '{}'", op.symbol(), self.type_name(operand))
            }
        }
    }

    /// One step of `sum`, which carries the rounding error of floats along as CPython 3.12 does.
    /// Returns the new total and error; the error is `Missing` while there is none.
    #[inline]
    pub fn accumulate(&mut self, total: Value, error: Value, item: Value) -> Result<(Value, Value)> {
        match (total, item) {
            (Value::Int(total), _)
                if let Some(sum) = item.small_int().and_then(|item| total.checked_add(item)) =>
            {
                Ok((Value::Int(sum), error))
            }
            (Value::Float(total), Value::Float(item)) => {
                let so_far = if let Value::Float(error) = error { error.get() } else { 0.0 };
                let (total, lost) = add_compensated(total.get(), item.get());
                Ok((Value::float(total), Value::float(so_far + lost)))
            }
            (Value::Float(total), _) if let Some(item) = item.small_int() => {
                Ok((Value::float(total.get() + item as f64), error))
            }
            _ => Ok((
                self.binary(BinaryOp::Add, compensated_total(total, error), item, false)?,
                Value::Missing,
            )),
        }
    }
}

/// The sum, and what rounding took from it.
#[inline(always)]
pub fn add_compensated(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    (sum, if a.abs() >= b.abs() { (a - sum) + b } else { (b - sum) + a })
}

#[inline(always)]
pub fn compensated_total(total: Value, error: Value) -> Value {
    match (total, error) {
        (Value::Float(total), Value::Float(error)) if error.get().is_finite() && error.get() != 0.0 => {
            Value::float(total.get() + error.get())
        }
        _ => total,
    }
}

fn is_bitwise(op: BinaryOp) -> bool {
    matches!(op, BinaryOp::ShiftLeft | BinaryOp::ShiftRight | BinaryOp::And | BinaryOp::Or | BinaryOp::Xor)
}

/// The quotient is rounded down, and the remainder has the divisor's sign.
fn divide_with_remainder(a: f64, b: f64) -> (f64, f64) {
    let truncated = a % b;
    let (mut quotient, mut remainder) = ((a - truncated) / b, truncated);
    if truncated == 0.0 {
        remainder = 0f64.copysign(b);
    } else if (truncated < 0.0) != (b < 0.0) {
        (quotient, remainder) = (quotient - 1.0, truncated + b);
    }
    let whole = if quotient - quotient.floor() > 0.5 { quotient.floor() + 1.0 } else { quotient.floor() };
    (if quotient == 0.0 { 0f64.copysign(a / b) } else { whole }, remainder)
}

fn power(base: f64, exponent: f64) -> Result<f64> {
    let (result, is_finite) = (base.powf(exponent), base.is_finite() && exponent.is_finite());
    match result {
        _ if !is_finite => Ok(result),
        _ if base == 0.0 && exponent < 0.0 => {
            raise!(ZeroDivisionError, "0.0 cannot be raised to a negative power")
        }
        _ if result.is_nan() => {
            raise!(ValueError, "the result is a complex number, which workflows do not have")
        }
        _ if result.is_infinite() => raise!(OverflowError, "(34, 'Numerical result out of range')"),
        _ => Ok(result),
    }
}
