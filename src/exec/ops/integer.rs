//! Arithmetic on integers of any size.

use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{FromPrimitive, Signed, ToPrimitive, Zero};

use crate::{
    exec::{
        fault::{Result, fault, raise},
        heap::Heap,
        value::Value,
    },
    frontend::ast::BinaryOp,
};

/// One multiplication or division cannot be interrupted. At this size it takes well under a second.
const MAX_INT_BITS: u64 = 1 << 22;

/// CPython's own limit on conversion to and from decimal text, which takes quadratic time.
pub const MAX_INT_DIGITS: usize = 4300;

#[inline(always)]
fn floor_divide(left: i64, right: i64) -> Option<i64> {
    let quotient = left.checked_div(right)?;
    Some(quotient - i64::from(left % right != 0 && (left < 0) != (right < 0)))
}

#[inline(always)]
fn modulo(left: i64, right: i64) -> Option<i64> {
    let remainder = left.checked_rem(right)?;
    Some(if remainder != 0 && (remainder < 0) != (right < 0) { remainder + right } else { remainder })
}

/// None if the result does not fit or there is none.
#[inline(always)]
pub(super) fn small_binary(op: BinaryOp, left: i64, right: i64) -> Option<Value> {
    let is_exact = |int: i64| int.unsigned_abs() <= 1 << 53;
    let result = match op {
        BinaryOp::Add => left.checked_add(right),
        BinaryOp::Subtract => left.checked_sub(right),
        BinaryOp::Multiply => left.checked_mul(right),
        BinaryOp::Modulo => modulo(left, right),
        BinaryOp::FloorDivide => floor_divide(left, right),
        BinaryOp::Divide => {
            return (right != 0 && is_exact(left) && is_exact(right))
                .then(|| Value::float(left as f64 / right as f64));
        }
        BinaryOp::Power => left.checked_pow(right.try_into().ok()?),
        BinaryOp::ShiftLeft => {
            left.checked_shl(right.try_into().ok()?).filter(|shifted| shifted >> right == left)
        }
        BinaryOp::ShiftRight => (right >= 0).then(|| left >> right.min(63)),
        BinaryOp::And => Some(left & right),
        BinaryOp::Or => Some(left | right),
        BinaryOp::Xor => Some(left ^ right),
    };
    result.map(Value::Int)
}

impl Heap {
    pub(super) fn integer_binary(&mut self, op: BinaryOp, left: Value, right: Value) -> Result<Value> {
        if let (Some(small_left), Some(small_right)) = (left.small_int(), right.small_int())
            && let Some(result) = small_binary(op, small_left, small_right)
        {
            let is_bool = |value| matches!(value, Value::True | Value::False);
            let stays_bool =
                is_bool(left) && is_bool(right) && matches!(op, BinaryOp::And | BinaryOp::Or | BinaryOp::Xor);
            return Ok(if stays_bool { Value::from(result != Value::Int(0)) } else { result });
        }
        let (a, b) = (self.expect_big(left)?, self.expect_big(right)?);
        let (a, b) = (&*a, &*b);
        self.spend(((a.bits() + b.bits()) >> 6) as usize)?;
        let result = match op {
            BinaryOp::Add => a + b,
            BinaryOp::Subtract => a - b,
            BinaryOp::And => a & b,
            BinaryOp::Or => a | b,
            BinaryOp::Xor => a ^ b,
            BinaryOp::Multiply => self.multiply(a, b)?,
            BinaryOp::Divide if b.is_zero() => raise!(ZeroDivisionError, "division by zero"),
            BinaryOp::FloorDivide if b.is_zero() => {
                raise!(ZeroDivisionError, "integer division or modulo by zero")
            }
            BinaryOp::Modulo if b.is_zero() => raise!(ZeroDivisionError, "integer modulo by zero"),
            BinaryOp::Divide => {
                return self.spend_on_product(a, b).and_then(|()| true_divide(a, b)).map(Value::float);
            }
            BinaryOp::FloorDivide => self.spend_on_product(a, b).map(|()| a.div_floor(b))?,
            BinaryOp::Modulo => self.spend_on_product(a, b).map(|()| a.mod_floor(b))?,
            BinaryOp::Power if b.is_negative() => return self.float_binary(op, left, right),
            BinaryOp::Power => self.power(a, b)?,
            BinaryOp::ShiftLeft | BinaryOp::ShiftRight if b.is_negative() => {
                raise!(ValueError, "negative shift count")
            }
            BinaryOp::ShiftLeft if a.is_zero() => BigInt::ZERO,
            BinaryOp::ShiftLeft => {
                let count = b.to_u64().unwrap_or(u64::MAX);
                self.afford_int(a.bits().saturating_add(count))?;
                a << count
            }
            BinaryOp::ShiftRight => a >> b.to_u64().unwrap_or(u64::MAX).min(a.bits()),
        };
        Ok(self.int(result))
    }

    pub fn afford_int(&self, bits: u64) -> Result<()> {
        if bits > MAX_INT_BITS {
            raise!(OverflowError, "the result would pass the limit of {MAX_INT_BITS} bits for one integer");
        }
        self.spend((bits >> 6) as usize)
    }

    pub fn spend_on_product(&self, left: &BigInt, right: &BigInt) -> Result<()> {
        self.spend(1 + ((left.bits() >> 7) * (right.bits() >> 7)) as usize)
    }

    pub fn multiply(&self, left: &BigInt, right: &BigInt) -> Result<BigInt> {
        self.afford_int(left.bits() + right.bits())?;
        self.spend_on_product(left, right)?;
        Ok(left * right)
    }

    fn power(&self, base: &BigInt, exponent: &BigInt) -> Result<BigInt> {
        if base.bits() <= 1 {
            return Ok(base.pow(if exponent.is_zero() { 0 } else { 2 - u32::from(exponent.is_odd()) }));
        }
        self.afford_int((base.bits() - 1).saturating_mul(exponent.to_u64().unwrap_or(u64::MAX)))?;
        (0..exponent.bits()).rev().try_fold(BigInt::from(1), |result, bit| {
            let squared = self.multiply(&result, &result)?;
            if exponent.bit(bit) { self.multiply(&squared, base) } else { Ok(squared) }
        })
    }

    /// `int(value)`: the fraction is dropped.
    pub fn truncate(&mut self, value: f64) -> Result<Value> {
        if value.abs() < i64::MAX as f64 {
            return Ok(Value::Int(value as i64));
        }
        whole_part(value).map(|big| self.int(big))
    }
}

pub(super) fn whole_part(value: f64) -> Result<BigInt> {
    match BigInt::from_f64(value) {
        Some(big) => Ok(big),
        None if value.is_nan() => raise!(ValueError, "cannot convert float NaN to integer"),
        None => raise!(OverflowError, "cannot convert float infinity to integer"),
    }
}

/// The nearest float to the exact quotient.
fn true_divide(left: &BigInt, right: &BigInt) -> Result<f64> {
    if left.is_zero() {
        return Ok(if right.is_negative() { -0.0 } else { 0.0 });
    }
    // The quotient gets two bits more than the float will keep, and the lowest records a remainder.
    let shift = (left.bits() as i64 - right.bits() as i64).max(i64::from(f64::MIN_EXP)) - 55;
    let (a, b) = (left.magnitude(), right.magnitude());
    let (quotient, remainder) = if shift > 0 { a.div_rem(&(b << shift)) } else { (a << -shift).div_rem(b) };
    let quotient = quotient.to_u64().unwrap_or(u64::MAX) | u64::from(!remainder.is_zero());
    let extra = (64 - i64::from(quotient.leading_zeros())).max(i64::from(f64::MIN_EXP) - shift) - 53;
    let (kept, rest, half) = (quotient >> extra, quotient & ((1 << extra) - 1), 1 << (extra - 1));
    let rounded = kept + u64::from(rest > half || (rest == half && kept & 1 == 1));
    let result = libm::ldexp(rounded as f64, (shift + extra) as i32);
    let signed = if left.is_negative() != right.is_negative() { -result } else { result };
    signed
        .is_finite()
        .then_some(signed)
        .ok_or_else(|| fault!(OverflowError, "integer division result too large for a float"))
}
