//! `int` and `float`: making them, rounding them, and their methods.

use num_bigint::{BigInt, Sign};
use num_integer::Integer;
use num_traits::{Float, Signed, Zero};

use super::{list::wrong_receiver, native::members};
use crate::{
    exec::{
        fault::{Result, fault, raise},
        heap::Heap,
        ops::MAX_INT_DIGITS,
        text::{FormatSpec, float, unicode},
        value::Value,
    },
    frontend::ast::{BinaryOp, CompareOp, UnaryOp},
};

members!(GLOBALS: functions of [""] {
    "abs(x, /)" => pure(abs),
    "bin(x, /) -> str" => pure(|heap, [value]| with_prefix(heap, value, 'b')),
    "divmod(x, y, /) -> tuple" => pure(divmod),
    "float(x=0, /) -> float" => pure(to_float),
    "hex(x, /) -> str" => pure(|heap, [value]| with_prefix(heap, value, 'x')),
    "int(x=0, /, base=10) -> int" => pure(to_int),
    "oct(x, /) -> str" => pure(|heap, [value]| with_prefix(heap, value, 'o')),
    "pow(base, exp, mod=None)" => pure(pow),
    "round(number, ndigits=None)" => pure(round),
});

members!(INT: methods of ["int"] {
    "as_integer_ratio() -> tuple" => pure(|heap, [value]| plain(heap, value).map(|value| heap.pair(value, Value::Int(1)))),
    "bit_count() -> int" => pure(|heap, [value]| Ok(Value::Int(heap.expect_big(value)?.magnitude().count_ones() as i64))),
    "bit_length() -> int" => pure(|heap, [value]| Ok(Value::Int(heap.expect_big(value)?.bits() as i64))),
    "conjugate() -> int" => pure(|heap, [value]| plain(heap, value)),
    "denominator: int" => attribute(|_, _| Ok(Value::Int(1))),
    "imag: int" => attribute(|_, _| Ok(Value::Int(0))),
    "is_integer() -> bool" => pure(|heap, [value]| heap.expect_big(value).map(|_| Value::True)),
    "numerator: int" => attribute(plain),
    "real: int" => attribute(plain),
    "to_bytes(length=1, byteorder='big', *, signed=False) -> bytes" => pure(to_bytes),
});

members!(INT_FUNCTIONS: functions of ["int"] {
    "from_bytes(bytes, byteorder='big', *, signed=False) -> int" => pure(from_bytes),
});

members!(FLOAT: methods of ["float"] {
    "as_integer_ratio() -> tuple" => pure(integer_ratio),
    "conjugate() -> float" => pure(|heap, [value]| this_float(heap, value).map(Value::float)),
    "hex() -> str" => pure(float_hex),
    "imag: float" => attribute(|_, _| Ok(Value::float(0.0))),
    "is_integer() -> bool" => pure(|heap, [value]| Ok(Value::from(this_float(heap, value)?.fract() == 0.0))),
    "real: float" => attribute(|_, value| Ok(value)),
});

members!(FLOAT_FUNCTIONS: functions of ["float"] {
    "fromhex(string, /) -> float" => pure(float_from_hex),
});

fn this_float(heap: &Heap, receiver: Value) -> Result<f64> {
    if let Value::Float(value) = receiver {
        Ok(value.get())
    } else {
        Err(wrong_receiver(heap, receiver, "float"))
    }
}

/// A bool as the int that it is.
fn plain(heap: &mut Heap, value: Value) -> Result<Value> {
    heap.unary(UnaryOp::Plus, value)
}

fn abs(heap: &mut Heap, [value]: [Value; 1]) -> Result<Value> {
    match value {
        Value::Int(small) if small != i64::MIN => Ok(Value::Int(small.abs())),
        Value::Float(value) => Ok(Value::float(value.get().abs())),
        _ if value.is_int() => Ok(heap.int(heap.expect_big(value)?.abs())),
        _ => raise!(TypeError, "bad operand type for abs(): '{}'", heap.type_name(value)),
    }
}

fn with_prefix(heap: &mut Heap, value: Value, kind: char) -> Result<Value> {
    heap.expect_big(value)?;
    heap.build(|heap, out| {
        heap.write_with_spec(
            out,
            value,
            &FormatSpec { kind: Some(kind), alternate: true, ..FormatSpec::default() },
        )
    })
}

fn divmod(heap: &mut Heap, [left, right]: [Value; 2]) -> Result<Value> {
    if !left.is_number() || !right.is_number() {
        raise!(
            TypeError,
            "unsupported operand type(s) for divmod(): '{}' and '{}'",
            heap.type_name(left),
            heap.type_name(right)
        );
    } else if !(heap.truth(right) || (left.is_int() && right.is_int())) {
        raise!(ZeroDivisionError, "float divmod()");
    }
    let (quotient, remainder) = (
        heap.binary(BinaryOp::FloorDivide, left, right, false)?,
        heap.binary(BinaryOp::Modulo, left, right, false)?,
    );
    Ok(heap.pair(quotient, remainder))
}

fn pow(heap: &mut Heap, [base, exponent, modulus]: [Value; 3]) -> Result<Value> {
    if modulus.not_none().is_none() {
        return heap.binary(BinaryOp::Power, base, exponent, false);
    } else if ![base, exponent, modulus].into_iter().all(Value::is_int) {
        raise!(TypeError, "pow() 3rd argument not allowed unless all arguments are integers");
    } else if !heap.truth(modulus) {
        raise!(ValueError, "pow() 3rd argument cannot be 0");
    }
    if let (Value::Int(base), Value::Int(exponent @ 0..), Value::Int(modulus @ 1..)) =
        (base, exponent, modulus)
    {
        let (base, times) = (base.rem_euclid(modulus) as u64, |a: u64, b: u64| {
            (u128::from(a) * u128::from(b) % modulus as u128) as u64
        });
        let power = (0..i64::BITS - exponent.leading_zeros()).rev().fold(times(1, 1), |result, bit| {
            times(times(result, result), if exponent >> bit & 1 == 1 { base } else { 1 })
        });
        return heap.spend(64).map(|()| Value::Int(power as i64));
    }
    let (exponent, modulus) = (heap.expect_big(exponent)?, heap.expect_big(modulus)?);
    let mut base = heap.expect_big(base)?.mod_floor(&modulus);
    if exponent.is_negative() {
        base = inverse(heap, base, &modulus)?;
    }
    let power = (0..exponent.bits()).rev().try_fold(BigInt::from(1).mod_floor(&modulus), |result, bit| {
        let squared = heap.multiply(&result, &result)?.mod_floor(&modulus);
        if exponent.magnitude().bit(bit) {
            heap.multiply(&squared, &base).map(|product| product.mod_floor(&modulus))
        } else {
            Ok(squared)
        }
    })?;
    Ok(heap.int(power))
}

/// Euclid's algorithm, extended, in steps that the host can stop.
fn inverse(heap: &Heap, value: BigInt, modulus: &BigInt) -> Result<BigInt> {
    let (mut a, mut b, mut x, mut y) =
        (value.mod_floor(&modulus.abs()), modulus.abs(), BigInt::from(1), BigInt::ZERO);
    while !b.is_zero() {
        heap.spend(1 + (b.bits() >> 4) as usize)?;
        let (quotient, remainder) = a.div_rem(&b);
        let following = &x - quotient * &y;
        (a, b, x, y) = (b, remainder, y, following);
    }
    if a == 1.into() {
        Ok(x)
    } else {
        Err(fault!(ValueError, "base is not invertible for the given modulus"))
    }
}

fn round(heap: &mut Heap, [number, digits]: [Value; 2]) -> Result<Value> {
    if !number.is_number() {
        raise!(TypeError, "type {} doesn't define __round__ method", heap.type_name(number));
    }
    let digits = digits
        .not_none()
        .map(|digits| heap.clamped_int(digits).map_or_else(|| heap.expect_int(digits), Ok))
        .transpose()?;
    match (number, digits) {
        (Value::Float(value), None) => heap.truncate(value.get().round_ties_even()),
        (Value::Float(value), Some(_)) if !value.get().is_finite() => Ok(number),
        (Value::Float(value), Some(digits @ 0..)) => {
            Ok(Value::float(float::round(value.get(), digits as usize)))
        }
        (Value::Float(value), Some(digits)) => {
            let whole = heap.truncate(value.get().abs())?;
            let rounded = round_to_tens(heap, whole, digits, value.get().fract() != 0.0)?;
            let rounded = heap
                .expect_float(rounded)
                .map_err(|_| fault!(OverflowError, "rounded value too large to represent"))?;
            Ok(Value::float(rounded.copysign(value.get())))
        }
        (_, None | Some(0..)) => plain(heap, number),
        (_, Some(digits)) => round_to_tens(heap, number, digits, false),
    }
}

/// `digits` is negative. `has_fraction` says that the number is a little more than `whole`.
fn round_to_tens(heap: &mut Heap, whole: Value, digits: i64, has_fraction: bool) -> Result<Value> {
    // Ten to any higher power is more than twice the number.
    let digits = digits.max(-(heap.expect_big(whole)?.bits() as i64 / 3 + 2));
    let unit = heap.binary(BinaryOp::Power, Value::Int(10), Value::Int(digits.saturating_neg()), false)?;
    let unit = heap.expect_big(unit)?;
    let (quotient, remainder) = heap.expect_big(whole)?.div_mod_floor(&unit);
    let against_half = (remainder * 2u8).cmp(&unit);
    let rounds_up = against_half.is_gt() || (against_half.is_eq() && (has_fraction || quotient.is_odd()));
    let rounded = heap.multiply(&(quotient + u8::from(rounds_up)), &unit)?;
    Ok(heap.int(rounded))
}

/// The text of a number with ASCII digits, and without spaces around it or underscores in it.
/// None if an underscore is not between two digits.
fn numeral(heap: &Heap, value: Value, is_digit: fn(&u8) -> bool) -> Result<Option<String>> {
    let text: String = match value {
        Value::Bytes(bytes) => String::from_utf8_lossy(heap[bytes].trim_ascii()).into(),
        _ => {
            let digits = heap.expect_str(value, "")?.trim_matches(unicode::is_space);
            heap.map_pieces(digits, |piece| piece.chars().map(unicode::to_ascii_digit).collect())?
        }
    };
    heap.afford(text.len())?;
    let digit_at = |at: Option<usize>| at.and_then(|at| text.as_bytes().get(at)).is_some_and(is_digit);
    let is_valid =
        text.match_indices('_').all(|(at, _)| digit_at(at.checked_sub(1)) && digit_at(Some(at + 1)));
    Ok(is_valid.then(|| text.replace('_', "")))
}

fn to_int(heap: &mut Heap, [value, base]: [Value; 2]) -> Result<Value> {
    match (value, base) {
        (Value::Str(text), Value::Missing)
            if text.len() < 19
                && let Ok(small) = heap[text].parse() =>
        {
            Ok(Value::Int(small))
        }
        (Value::Str(_) | Value::Bytes(_), _) => {
            parse_int(heap, value, heap.expect_int(base.or(Value::Int(10)))?)
        }
        (Value::Missing, Value::Missing) => Ok(Value::Int(0)),
        (Value::Float(value), Value::Missing) => heap.truncate(value.get()),
        (_, Value::Missing) if value.is_int() => plain(heap, value),
        (_, Value::Missing) => {
            raise!(
                TypeError,
                "int() argument must be a string, a bytes-like object or a real number, not '{}'",
                heap.type_name(value)
            )
        }
        _ => raise!(TypeError, "int() can't convert non-string with explicit base"),
    }
}

fn parse_int(heap: &mut Heap, value: Value, base: i64) -> Result<Value> {
    if !matches!(base, 0 | 2..=36) {
        raise!(ValueError, "int() base must be >= 2 and <= 36, or 0");
    }
    let text = numeral(heap, value, u8::is_ascii_alphanumeric)?.unwrap_or_default().to_ascii_lowercase();
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(&text);
    let prefixed =
        [("0b", 2), ("0o", 8), ("0x", 16)].into_iter().filter(|&(_, radix)| base == 0 || base == radix);
    let (digits, radix) =
        match prefixed.filter_map(|(prefix, radix)| Some((unsigned.strip_prefix(prefix)?, radix))).next() {
            Some(found) => found,
            None if base == 0 && unsigned.starts_with('0') => (unsigned, 1),
            None => (unsigned, if base == 0 { 10 } else { base }),
        };
    if digits.is_empty()
        || !digits.chars().all(|digit| digit.to_digit(36).is_some_and(|digit| i64::from(digit) < radix))
    {
        let shown: String = heap.repr(value)?.chars().take(200).collect();
        raise!(ValueError, "invalid literal for int() with base {base}: {shown}");
    }
    heap.parse_digits(digits, radix.max(2) as u32, text.starts_with('-'))
}

impl Heap {
    /// The digits must be valid in the radix.
    pub fn parse_digits(&mut self, digits: &str, radix: u32, is_negative: bool) -> Result<Value> {
        if digits.len() > MAX_INT_DIGITS && !radix.is_power_of_two() {
            raise!(
                ValueError,
                "Exceeds the limit ({MAX_INT_DIGITS} digits) for integer string conversion: value has {} digits",
                digits.len()
            );
        }
        self.afford_int(digits.len() as u64 * u64::from(radix.ilog2()))?;
        let magnitude = BigInt::parse_bytes(digits.as_bytes(), radix).unwrap_or_default();
        Ok(self.int(if is_negative { -magnitude } else { magnitude }))
    }
}

fn to_float(heap: &mut Heap, [value]: [Value; 1]) -> Result<Value> {
    match value {
        Value::Missing => Ok(0.0),
        Value::Str(text)
            if text.len() < 64
                && let Ok(parsed) = heap[text].parse() =>
        {
            Ok(parsed)
        }
        Value::Str(_) | Value::Bytes(_) => {
            match numeral(heap, value, u8::is_ascii_digit)?.and_then(|text| text.parse().ok()) {
                Some(parsed) => Ok(parsed),
                None => raise!(ValueError, "could not convert string to float: {}", heap.repr(value)?),
            }
        }
        _ if value.is_number() => heap.expect_float(value),
        _ => raise!(
            TypeError,
            "float() argument must be a string or a real number, not '{}'",
            heap.type_name(value)
        ),
    }
    .map(Value::float)
}

fn integer_ratio(heap: &mut Heap, [value]: [Value; 1]) -> Result<Value> {
    let (mantissa, exponent, sign) = match this_float(heap, value)? {
        value if value.is_nan() => raise!(ValueError, "cannot convert NaN to integer ratio"),
        value if value.is_infinite() => raise!(OverflowError, "cannot convert Infinity to integer ratio"),
        0.0 => (0, 0, 1),
        value => value.integer_decode(),
    };
    let zeros = if mantissa == 0 { 0 } else { mantissa.trailing_zeros() };
    let exponent = i32::from(exponent) + zeros as i32;
    let numerator = heap.int((BigInt::from(mantissa >> zeros) * sign) << exponent.max(0));
    let denominator = heap.int(BigInt::from(1) << (-exponent).max(0));
    Ok(heap.pair(numerator, denominator))
}

fn float_hex(heap: &mut Heap, [value]: [Value; 1]) -> Result<Value> {
    let number = this_float(heap, value)?;
    let (sign, bits) = (if number.is_sign_negative() { "-" } else { "" }, number.abs().to_bits());
    let (exponent, fraction) = ((bits >> 52) as i32, bits & ((1 << 52) - 1));
    heap.string(&match bits {
        _ if !number.is_finite() => heap.repr(value)?,
        0 => format!("{sign}0x0.0p+0"),
        _ => format!("{sign}0x{}.{fraction:013x}p{:+}", exponent.min(1), exponent.max(1) - 1023),
    })
}

fn float_from_hex(heap: &mut Heap, [text]: [Value; 1]) -> Result<Value> {
    let text = heap.expect_str(text, "fromhex() argument ")?;
    heap.afford_int(4 * text.len() as u64)?;
    let text = text.trim_matches(|c: char| c.is_ascii_whitespace() || c == '\x0b').to_ascii_lowercase();
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(&text);
    if let ("inf" | "infinity" | "nan", Ok(special)) = (unsigned, text.parse()) {
        return Ok(Value::float(special));
    }
    let number = unsigned.strip_prefix("0x").unwrap_or(unsigned);
    let (digits, exponent) = number.split_once('p').unwrap_or((number, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let digits = [whole, fraction].concat();
    let is_all = |digits: &str, radix| !digits.is_empty() && digits.chars().all(|c| c.is_digit(radix));
    if !is_all(&digits, 16) || !is_all(exponent.strip_prefix(['+', '-']).unwrap_or(exponent), 10) {
        raise!(ValueError, "invalid hexadecimal floating-point string");
    }
    let mantissa = BigInt::parse_bytes(digits.as_bytes(), 16).unwrap_or_default();
    // Any exponent past these gives zero or an overflow.
    let exponent = exponent.parse().unwrap_or(0.0) - 4.0 * fraction.len() as f64;
    let exponent = (exponent as i64).clamp(-1100 - mantissa.bits() as i64, 1100);
    let (above, below) =
        (heap.int(mantissa << exponent.max(0)), heap.int(BigInt::from(1) << (-exponent).max(0)));
    match heap.binary(BinaryOp::Divide, above, below, false) {
        Ok(size) if text.starts_with('-') => heap.unary(UnaryOp::Minus, size),
        Err(fault) if !fault.is_fatal() => {
            raise!(OverflowError, "hexadecimal value too large to represent as a float")
        }
        size => size,
    }
}

fn is_big_endian(heap: &Heap, order: Value) -> Result<bool> {
    match order.given().map_or(Ok("big"), |order| heap.expect_str(order, "argument 'byteorder' "))? {
        "big" => Ok(true),
        "little" => Ok(false),
        _ => raise!(ValueError, "byteorder must be either 'little' or 'big'"),
    }
}

fn to_bytes(heap: &mut Heap, [value, length, order, signed]: [Value; 4]) -> Result<Value> {
    let is_big_endian = is_big_endian(heap, order)?;
    let length = usize::try_from(heap.expect_int(length.or(Value::Int(1)))?);
    let length = length.map_err(|_| fault!(ValueError, "length argument must be non-negative"))?;
    let (number, is_negative) =
        (heap.expect_big(value)?, heap.compare(CompareOp::Less, value, Value::Int(0))?);
    let mut bytes = match heap.truth(signed) {
        _ if number.is_zero() => Vec::new(),
        true => number.to_signed_bytes_le(),
        false if is_negative => raise!(OverflowError, "can't convert negative int to unsigned"),
        false => number.magnitude().to_bytes_le(),
    };
    if bytes.len() > length {
        raise!(OverflowError, "int too big to convert");
    }
    heap.afford(length)?;
    bytes.resize(length, if is_negative { 0xff } else { 0 });
    if is_big_endian {
        bytes.reverse();
    }
    heap.bytes(bytes)
}

fn from_bytes(heap: &mut Heap, [source, order, signed]: [Value; 3]) -> Result<Value> {
    let mut bytes = super::bytes::contents(heap, source)?;
    heap.afford_int(bytes.len() as u64 * 8)?;
    if is_big_endian(heap, order)? {
        bytes.reverse();
    }
    Ok(heap.int(if heap.truth(signed) {
        BigInt::from_signed_bytes_le(&bytes)
    } else {
        BigInt::from_bytes_le(Sign::Plus, &bytes)
    }))
}
