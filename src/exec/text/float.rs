//! Floats as decimal text, rounded as CPython rounds them: exactly, and ties to even.
//!
//! Each function takes a finite number and ignores its sign.

use std::fmt::Write;

/// No float has more digits than this that are not zero.
const MAX_EXACT_DIGITS: usize = 1100;

/// `repr`, of any float.
pub fn write_repr(out: &mut String, value: f64) {
    if value.is_sign_negative() && !value.is_nan() {
        out.push('-');
    }
    match value.is_finite() {
        true => write_shortest(out, value),
        false => out.push_str(if value.is_nan() { "nan" } else { "inf" }),
    }
}

pub fn write_shortest(out: &mut String, value: f64) {
    // Between two shortest forms that are equally near, ryu picks as Python does and `std` does not.
    let mut buffer = ryu::Buffer::new();
    let text = buffer.format_finite(value.abs());
    match text.strip_prefix("0.0000").map(|digits| digits.split_at(1)) {
        Some((first, "")) => out.extend([first, "e-05"]),
        Some((first, rest)) => out.extend([first, ".", rest, "e-05"]),
        None if text.contains('e') => write_with_python_exponent(out, text, 0),
        None => out.push_str(text),
    }
}

/// `%.{decimals}f`
pub fn write_fixed(out: &mut String, value: f64, decimals: usize) {
    if let Some(scaled) = scale(value, decimals) {
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(scaled);
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(decimals));
        out.push_str(if whole.is_empty() { "0" } else { whole });
        if decimals > 0 {
            out.push('.');
            push_zeros(out, decimals - fraction.len());
            out.push_str(fraction);
        }
        return;
    }
    let exact = decimals.min(MAX_EXACT_DIGITS);
    let _ = write!(out, "{:.exact$}", value.abs());
    push_zeros(out, decimals - exact);
}

/// `%.{decimals}e`
pub fn write_scientific(out: &mut String, value: f64, decimals: usize) {
    let exact = decimals.min(MAX_EXACT_DIGITS);
    write_with_python_exponent(out, &format!("{:.exact$e}", value.abs()), decimals - exact);
}

/// `%.{digits}g`. With `like_repr`, as `format` does it when the spec has no type: fixed notation
/// keeps a decimal.
pub fn write_general(out: &mut String, value: f64, digits: usize, keep_zeros: bool, like_repr: bool) {
    let digits = if keep_zeros { digits.max(1) } else { digits.clamp(1, MAX_EXACT_DIGITS) };
    let mut text = String::new();
    write_scientific(&mut text, value, digits - 1);
    let exponent: i64 = text.rsplit('e').next().and_then(|exponent| exponent.parse().ok()).unwrap_or(0);
    if (-4..digits as i64 - i64::from(like_repr)).contains(&exponent) {
        text.clear();
        write_fixed(&mut text, value, (digits as i64 - 1 - exponent) as usize);
    }
    let (mut mantissa, exponent) = text.split_at(text.find('e').unwrap_or(text.len()));
    if !keep_zeros && mantissa.contains('.') {
        mantissa = mantissa.trim_end_matches('0').trim_end_matches('.');
    }
    out.push_str(mantissa);
    if like_repr && exponent.is_empty() && !mantissa.contains('.') {
        out.push_str(".0");
    }
    out.push_str(exponent);
}

/// `round(value, decimals)` for `decimals >= 0`, with the sign kept.
pub fn round(value: f64, decimals: usize) -> f64 {
    if let Some(scaled) = scale(value, decimals).filter(|&scaled| scaled < 1 << 53) {
        // Both numbers are exact, so their quotient is the nearest float.
        return (scaled as f64 / 10u64.pow(decimals as u32) as f64).copysign(value);
    }
    let mut text = String::new();
    write_fixed(&mut text, value, decimals.min(MAX_EXACT_DIGITS));
    text.parse().map_or(value, |rounded: f64| rounded.copysign(value))
}

/// `value * 10**decimals`, rounded, where integer arithmetic can do it. That is the usual case, and
/// several times faster than `std`'s exact formatting.
fn scale(value: f64, decimals: usize) -> Option<u64> {
    let (mantissa, exponent, _) = num_traits::Float::integer_decode(value);
    let shift = u32::try_from(-exponent).ok().filter(|shift| (1..128).contains(shift) && decimals <= 18)?;
    let product = u128::from(mantissa) * u128::from(10u64.pow(decimals as u32));
    let (whole, rest, half) = (product >> shift, product & ((1 << shift) - 1), 1 << (shift - 1));
    u64::try_from(whole + u128::from(rest > half || (rest == half && whole & 1 == 1))).ok()
}

/// Rust writes `1.5e7` where Python writes `1.5e+07`.
fn write_with_python_exponent(out: &mut String, text: &str, more_zeros: usize) {
    let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
    out.push_str(mantissa);
    push_zeros(out, more_zeros);
    let _ = write!(out, "e{:+03}", exponent.parse::<i32>().unwrap_or(0));
}

fn push_zeros(out: &mut String, count: usize) {
    out.extend(std::iter::repeat_n('0', count));
}
