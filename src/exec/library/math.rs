//! The `math` module.

use std::f64::consts;

use num_bigint::BigInt;
use num_traits::{Signed, ToPrimitive, Zero};

use super::native::members;
use crate::{
    exec::{
        fault::{Result, fault, raise},
        heap::Heap,
        ops::add_compensated,
        value::Value,
        vm::{Held, Vm},
    },
    frontend::ast::{BinaryOp, UnaryOp},
};

members!(MODULE: functions of ["math"] {
    "e: float" => constant(|_| Ok(Value::float(consts::E))),
    "inf: float" => constant(|_| Ok(Value::float(f64::INFINITY))),
    "nan: float" => constant(|_| Ok(Value::float(f64::NAN))),
    "pi: float" => constant(|_| Ok(Value::float(consts::PI))),
    "tau: float" => constant(|_| Ok(Value::float(consts::TAU))),
    "acos(x, /) -> float" => pure(|heap, [x]| apply(heap, [x], |[x]| x.acos())),
    "acosh(x, /) -> float" => pure(|heap, [x]| apply(heap, [x], |[x]| if x < 1.0 { f64::NAN } else { libm::acosh(x) })),
    "asin(x, /) -> float" => pure(|heap, [x]| apply(heap, [x], |[x]| x.asin())),
    "asinh(x, /) -> float" => pure(|heap, [x]| apply(heap, [x], |[x]| libm::asinh(x))),
    "atan(x, /) -> float" => pure(|heap, [x]| apply(heap, [x], |[x]| x.atan())),
    "atan2(y, x, /) -> float" => pure(|heap, [y, x]| apply(heap, [y, x], |[y, x]| y.atan2(x))),
    "atanh(x, /) -> float" => pure(|heap, [x]| apply(heap, [x], |[x]| if x.abs() == 1.0 { f64::NAN } else { libm::atanh(x) })),
    "cbrt(x, /) -> float" => pure(|heap, [x]| apply(heap, [x], |[x]| x.cbrt())),
    "ceil(x, /) -> int" => pure(|heap, [x]| whole(heap, x, f64::ceil)),
    "comb(n, k, /) -> int" => pure(|heap, [n, k]| arrangements(heap, n, k, true)),
    "copysign(x, y, /) -> float" => pure(|heap, [x, y]| apply(heap, [x, y], |[x, y]| x.copysign(y))),
    "cos(x, /) -> float" => pure(|heap, [x]| apply(heap, [x], |[x]| x.cos())),
    "cosh(x, /) -> float" => pure(|heap, [x]| apply(heap, [x], |[x]| x.cosh())),
    "degrees(x, /) -> float" => pure(|heap, [x]| Ok(Value::float(heap.expect_float(x)? * (180.0 / consts::PI)))),
    "dist(p, q, /) -> float" => pure(distance),
    "erf(x, /) -> float" => pure(|heap, [x]| apply(heap, [x], |[x]| libm::erf(x))),
    "erfc(x, /) -> float" => pure(|heap, [x]| apply(heap, [x], |[x]| libm::erfc(x))),
    "exp(x, /) -> float" => pure(|heap, [x]| apply(heap, [x], |[x]| x.exp())),
    "exp2(x, /) -> float" => pure(|heap, [x]| apply(heap, [x], |[x]| x.exp2())),
    "expm1(x, /) -> float" => pure(|heap, [x]| apply(heap, [x], |[x]| x.exp_m1())),
    "fabs(x, /) -> float" => pure(|heap, [x]| apply(heap, [x], |[x]| x.abs())),
    "factorial(n, /) -> int" => pure(factorial),
    "floor(x, /) -> int" => pure(|heap, [x]| whole(heap, x, f64::floor)),
    "fmod(x, y, /) -> float" => pure(|heap, [x, y]| apply(heap, [x, y], |[x, y]| x % y)),
    "frexp(x, /) -> tuple" => pure(split_exponent),
    "fsum(iterable, /) -> float" => pure(exact_sum),
    "gcd(*integers) -> int" => pure(|heap, [integers]| fold_integers(heap, integers, 0, gcd)),
    "hypot(*coordinates) -> float" => pure(|heap, [coordinates]| floats(heap, coordinates).map(|all| norm(&all))),
    "isclose(a, b, *, rel_tol=1e-09, abs_tol=0.0) -> bool" => pure(is_close),
    "isfinite(x, /) -> bool" => pure(|heap, [x]| Ok(heap.expect_float(x)?.is_finite().into())),
    "isinf(x, /) -> bool" => pure(|heap, [x]| Ok(heap.expect_float(x)?.is_infinite().into())),
    "isnan(x, /) -> bool" => pure(|heap, [x]| Ok(heap.expect_float(x)?.is_nan().into())),
    "isqrt(n, /) -> int" => pure(integer_root),
    "lcm(*integers) -> int" => pure(|heap, [integers]| fold_integers(heap, integers, 1, lcm)),
    "ldexp(x, i, /) -> float" => pure(scale),
    "log(x, base=math.e, /) -> float" => pure(log),
    "log10(x, /) -> float" => pure(|heap, [x]| logarithm(heap, x, f64::log10).map(Value::float)),
    "log1p(x, /) -> float" => pure(|heap, [x]| apply(heap, [x], |[x]| if x == -1.0 { f64::NAN } else { x.ln_1p() })),
    "log2(x, /) -> float" => pure(|heap, [x]| logarithm(heap, x, f64::log2).map(Value::float)),
    "modf(x, /) -> tuple" => pure(split_fraction),
    "nextafter(x, y, /) -> float" => pure(|heap, [x, y]| Ok(Value::float(libm::nextafter(heap.expect_float(x)?, heap.expect_float(y)?)))),
    "perm(n, k=None, /) -> int" => pure(|heap, [n, k]| arrangements(heap, n, k.not_none().unwrap_or(n), false)),
    "pow(x, y, /) -> float" => pure(|heap, [x, y]| apply(heap, [x, y], power)),
    "prod(iterable, /, *, start=1)" => calling(product),
    "radians(x, /) -> float" => pure(|heap, [x]| Ok(Value::float(heap.expect_float(x)? * (consts::PI / 180.0)))),
    "remainder(x, y, /) -> float" => pure(|heap, [x, y]| apply(heap, [x, y], |[x, y]| libm::remainder(x, y))),
    "sin(x, /) -> float" => pure(|heap, [x]| apply(heap, [x], |[x]| x.sin())),
    "sinh(x, /) -> float" => pure(|heap, [x]| apply(heap, [x], |[x]| x.sinh())),
    "sqrt(x, /) -> float" => pure(|heap, [x]| apply(heap, [x], |[x]| x.sqrt())),
    "tan(x, /) -> float" => pure(|heap, [x]| apply(heap, [x], |[x]| x.tan())),
    "tanh(x, /) -> float" => pure(|heap, [x]| apply(heap, [x], |[x]| x.tanh())),
    "trunc(x, /) -> int" => pure(|heap, [x]| whole(heap, x, f64::trunc)),
});

/// A NaN or an infinity that did not come in is an error.
fn apply<const N: usize>(heap: &Heap, arguments: [Value; N], function: fn([f64; N]) -> f64) -> Result<Value> {
    let mut inputs = [0.0; N];
    for (input, argument) in inputs.iter_mut().zip(arguments) {
        *input = heap.expect_float(argument)?;
    }
    match function(inputs) {
        result if result.is_nan() && !inputs.iter().any(|input| input.is_nan()) => {
            raise!(ValueError, "math domain error")
        }
        result if result.is_infinite() && inputs.iter().all(|input| input.is_finite()) => {
            raise!(OverflowError, "math range error")
        }
        result => Ok(Value::float(result)),
    }
}

fn power([x, y]: [f64; 2]) -> f64 {
    if x == 0.0 && y < 0.0 && y.is_finite() { f64::NAN } else { x.powf(y) }
}

fn whole(heap: &mut Heap, number: Value, round: fn(f64) -> f64) -> Result<Value> {
    if number.is_int() {
        heap.unary(UnaryOp::Plus, number)
    } else {
        heap.truncate(round(heap.expect_float(number)?))
    }
}

fn logarithm(heap: &Heap, number: Value, log: fn(f64) -> f64) -> Result<f64> {
    let (mantissa, exponent) = match (heap.expect_float(number), number) {
        (Ok(value), _) => (value, 0),
        // Too large for a float, but its logarithm is not.
        (_, Value::Big(big)) => (
            (&heap[big] >> (heap[big].bits() - 64)).to_f64().unwrap_or(0.0) / 2f64.powi(64),
            heap[big].bits(),
        ),
        (Err(fault), _) => return Err(fault),
    };
    if mantissa <= 0.0 {
        raise!(ValueError, "math domain error");
    }
    Ok(log(mantissa) + log(2.0) * exponent as f64)
}

fn log(heap: &mut Heap, [number, base]: [Value; 2]) -> Result<Value> {
    let natural = Value::float(logarithm(heap, number, f64::ln)?);
    match base.given() {
        Some(base) => {
            heap.binary(BinaryOp::Divide, natural, Value::float(logarithm(heap, base, f64::ln)?), false)
        }
        None => Ok(natural),
    }
}

fn split_fraction(heap: &mut Heap, [number]: [Value; 1]) -> Result<Value> {
    let (fraction, whole) = libm::modf(heap.expect_float(number)?);
    Ok(heap.pair(Value::float(fraction), Value::float(whole)))
}

fn split_exponent(heap: &mut Heap, [number]: [Value; 1]) -> Result<Value> {
    let (mantissa, exponent) = libm::frexp(heap.expect_float(number)?);
    Ok(heap.pair(Value::float(mantissa), Value::Int(exponent.into())))
}

fn scale(heap: &mut Heap, [number, exponent]: [Value; 2]) -> Result<Value> {
    let Some(exponent) = heap.clamped_int(exponent) else {
        raise!(TypeError, "Expected an int as second argument to ldexp.");
    };
    apply(heap, [number, Value::Int(exponent)], |[x, exponent]| libm::ldexp(x, exponent as i32))
}

fn floats(heap: &mut Heap, numbers: Value) -> Result<Vec<f64>> {
    let numbers = numbers.given().map_or(Ok(Vec::new()), |numbers| heap.items(numbers))?;
    numbers.into_iter().map(|number| heap.expect_float(number)).collect()
}

fn distance(heap: &mut Heap, [from, to]: [Value; 2]) -> Result<Value> {
    let (from_length, to_length) = (heap.items(from)?.len(), heap.items(to)?.len());
    if from_length != to_length {
        raise!(ValueError, "both points must have the same number of dimensions");
    }
    let (from, to) = (floats(heap, from)?, floats(heap, to)?);
    Ok(norm(&Vec::from_iter(from.iter().zip(to).map(|(from, to)| from - to))))
}

/// The squares are summed in twice the precision, so that the root is rounded as CPython's is.
fn norm(coordinates: &[f64]) -> Value {
    let largest = coordinates.iter().fold(0.0, |largest, x| x.abs().max(largest));
    if largest.is_infinite() {
        return Value::float(largest);
    }
    let (_, exponent) = libm::frexp(largest);
    let (sum, lost) =
        coordinates.iter().map(|&x| libm::ldexp(x, -exponent)).fold((0.0, 0.0), |(sum, lost), x| {
            let (sum, from_sum) = add_compensated(sum, x * x);
            (sum, lost + from_sum + x.mul_add(x, -(x * x)))
        });
    let root = sum.sqrt();
    let correction = if root > 0.0 { ((-root).mul_add(root, sum) + lost) / (2.0 * root) } else { 0.0 };
    Value::float(libm::ldexp(root + correction, exponent))
}

fn is_close(heap: &mut Heap, [a, b, relative, absolute]: [Value; 4]) -> Result<Value> {
    let (a, b) = (heap.expect_float(a)?, heap.expect_float(b)?);
    let (relative, absolute) =
        (heap.expect_float(relative.or(Value::float(1e-9)))?, heap.expect_float(absolute.or(Value::Int(0)))?);
    if relative < 0.0 || absolute < 0.0 {
        raise!(ValueError, "tolerances must be non-negative");
    }
    Ok(Value::from(
        a == b
            || (a.is_finite()
                && b.is_finite()
                && (a - b).abs() <= absolute.max(relative * a.abs().max(b.abs()))),
    ))
}

/// On the `Vm`, which can collect the products so far.
fn product(vm: &mut Vm, [items, product]: [Held; 2]) -> Result<Value> {
    vm[product] = vm[product].or(Value::Int(1));
    vm.for_each(vm[items], |vm, item| {
        let so_far = vm[product];
        vm.heap.binary(BinaryOp::Multiply, so_far, item, false).map(|result| vm[product] = result)
    })?;
    Ok(vm[product])
}

/// Shewchuk's summation: the exact sum is kept as floats that do not overlap, smallest first.
fn exact_sum(heap: &mut Heap, [items]: [Value; 1]) -> Result<Value> {
    let (mut partials, mut infinities, mut has_nan) = (Vec::<f64>::new(), 0.0, false);
    heap.for_each_item(items, |heap, item| {
        let mut carry = heap.expect_float(item)?;
        if !carry.is_finite() {
            if carry.is_nan() {
                has_nan = true
            } else {
                infinities += carry
            }
            return Ok(());
        }
        partials.retain_mut(|partial| {
            (carry, *partial) = add_compensated(carry, *partial);
            *partial != 0.0
        });
        partials.push(carry);
        if carry.is_finite() { Ok(()) } else { Err(fault!(OverflowError, "intermediate overflow in fsum")) }
    })?;
    if infinities.is_nan() {
        raise!(ValueError, "-inf + inf in fsum");
    } else if has_nan || infinities != 0.0 {
        return Ok(Value::float(if has_nan { f64::NAN } else { infinities }));
    }
    let (mut total, mut lost) = (0.0, 0.0);
    while lost == 0.0
        && let Some(partial) = partials.pop()
    {
        (total, lost) = add_compensated(total, partial);
    }
    // A tie that was rounded to even is no tie if smaller parts lean the same way.
    let leans = partials.last().is_some_and(|&next| next != 0.0 && (next < 0.0) == (lost < 0.0));
    Ok(Value::float(if leans && (total + 2.0 * lost) - total == 2.0 * lost {
        total + 2.0 * lost
    } else {
        total
    }))
}

fn fold_integers(
    heap: &mut Heap,
    integers: Value,
    start: u8,
    combine: fn(&Heap, BigInt, BigInt) -> Result<BigInt>,
) -> Result<Value> {
    let mut integers = heap.sequence(integers).unwrap_or_default().iter();
    let result = integers
        .try_fold(start.into(), |result, &integer| combine(heap, result, heap.expect_big(integer)?.abs()))?;
    Ok(heap.int(result))
}

/// In steps that the host can stop, which `num_integer`'s does not take.
fn gcd(heap: &Heap, mut a: BigInt, mut b: BigInt) -> Result<BigInt> {
    while !b.is_zero() {
        heap.spend(1 + (a.bits() >> 4) as usize)?;
        a %= &b;
        (a, b) = (b, a);
    }
    Ok(a)
}

fn lcm(heap: &Heap, a: BigInt, b: BigInt) -> Result<BigInt> {
    if a.is_zero() { Ok(a) } else { heap.multiply(&(&a / gcd(heap, a.clone(), b.clone())?), &b) }
}

fn factorial(heap: &mut Heap, [n]: [Value; 1]) -> Result<Value> {
    if heap.expect_big(n)?.is_negative() {
        raise!(ValueError, "factorial() not defined for negative values");
    }
    arrangements(heap, n, n, false)
}

/// The ways to take `k` of `n`, in order or `unordered`.
fn arrangements(heap: &mut Heap, n: Value, k: Value, unordered: bool) -> Result<Value> {
    let (n, k) = (heap.expect_big(n)?.into_owned(), heap.expect_big(k)?.into_owned());
    if n.is_negative() || k.is_negative() {
        raise!(ValueError, "{} must be a non-negative integer", if n.is_negative() { "n" } else { "k" });
    } else if k > n {
        return Ok(Value::Int(0));
    }
    let steps = if unordered { (&n - &k).min(k) } else { k };
    let count = (0..steps.to_u64().unwrap_or(u64::MAX)).try_fold(BigInt::from(1), |count, taken| {
        heap.multiply(&count, &(&n - taken)).map(|count| if unordered { count / (taken + 1) } else { count })
    })?;
    Ok(heap.int(count))
}

/// Newton's method, from above.
fn integer_root(heap: &mut Heap, [n]: [Value; 1]) -> Result<Value> {
    let n = heap.expect_big(n)?.into_owned();
    if n.is_negative() {
        raise!(ValueError, "isqrt() argument must be nonnegative");
    }
    let mut root = BigInt::from(1) << n.bits().div_ceil(2);
    while heap.multiply(&root, &root)? > n {
        root = (&root + &n / &root) >> 1;
    }
    Ok(heap.int(root))
}
