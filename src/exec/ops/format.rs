//! `format(value, spec)`.

use num_bigint::BigInt;

use crate::exec::{
    fault::{Fault, Result, fault, raise},
    heap::Heap,
    text::{Align, FormatSpec, Sign, float},
    value::Value,
};

/// Digits are built apart, added to the output, and copied to the heap.
const COPIES: usize = 3;
const MAX_KEPT_DIGITS: usize = 1024;

impl Heap {
    pub fn write_formatted(&self, out: &mut String, value: Value, spec: &str) -> Result<()> {
        if spec.is_empty() {
            return self.write_str(out, value);
        }
        if !value.is_number() && !matches!(value, Value::Str(_)) {
            raise!(TypeError, "unsupported format string passed to {}.__format__", self.type_name(value));
        }
        self.spend(spec.len() >> 4)?;
        let parsed = FormatSpec::parse(spec).map_err(|message| match message {
            Some(message) => fault!(ValueError, "{message}"),
            None => fault!(
                ValueError,
                "Invalid format specifier '{spec}' for object of type '{}'",
                self.type_name(value)
            ),
        })?;
        self.write_with_spec(out, value, &parsed)
    }

    /// The value is a number or a string.
    pub fn write_with_spec(&self, out: &mut String, value: Value, spec: &FormatSpec) -> Result<()> {
        if let Some(separator) = spec.grouping {
            match spec.kind.unwrap_or(if value.is_number() { 'g' } else { 's' }) {
                'd' | 'e' | 'E' | 'f' | 'F' | 'g' | 'G' | '%' => {}
                'b' | 'o' | 'x' | 'X' if separator == '_' => {}
                kind => raise!(ValueError, "Cannot specify '{separator}' with '{}'.", shown(kind)),
            }
        }
        match (value, spec.kind) {
            (Value::Str(text), None | Some('s')) => self.write_text_field(out, &self[text], spec),
            (Value::Str(_), Some(kind)) => Err(self.unknown_code(kind, value)),
            (_, Some('e' | 'E' | 'f' | 'F' | 'g' | 'G' | '%')) | (Value::Float(_), None | Some('n')) => {
                self.write_float_field(out, self.expect_float(value)?, spec)
            }
            (_, None | Some('d' | 'n' | 'b' | 'o' | 'x' | 'X' | 'c')) if value.is_int() => match spec {
                FormatSpec { precision: Some(_), .. } => {
                    raise!(ValueError, "Precision not allowed in integer format specifier")
                }
                FormatSpec { no_negative_zero: true, .. } => {
                    raise!(ValueError, "Negative zero coercion (z) not allowed in integer format specifier")
                }
                _ => self.write_int_field(out, value, spec),
            },
            (_, kind) => Err(self.unknown_code(kind.unwrap_or('s'), value)),
        }
    }

    #[cold]
    fn unknown_code(&self, kind: char, value: Value) -> Fault {
        fault!(
            ValueError,
            "Unknown format code '{}' for object of type '{}'",
            shown(kind),
            self.type_name(value)
        )
    }

    pub(super) fn write_text_field(&self, out: &mut String, text: &str, spec: &FormatSpec) -> Result<()> {
        let refused = match spec {
            FormatSpec { sign: Some(Sign::Space), .. } => "Space",
            FormatSpec { sign: Some(_), .. } => "Sign",
            FormatSpec { no_negative_zero: true, .. } => "Negative zero coercion (z)",
            FormatSpec { alternate: true, .. } => "Alternate form (#)",
            FormatSpec { align: Some(Align::AfterSign), .. } => "'=' alignment",
            _ => {
                let end = spec
                    .precision
                    .and_then(|count| text.char_indices().nth(count))
                    .map_or(text.len(), |(end, _)| end);
                return self.write_padded(out, &text[..end], spec, spec.align.unwrap_or(Align::Left));
            }
        };
        raise!(ValueError, "{refused} not allowed in string format specifier")
    }

    pub(super) fn write_int_field(&self, out: &mut String, value: Value, spec: &FormatSpec) -> Result<()> {
        match (value.small_int(), spec.kind) {
            (_, Some('c')) => self.write_char_field(out, value, spec),
            (Some(small), None | Some('d')) if spec.precision.is_none() => {
                let mut buffer = itoa::Buffer::new();
                let digits = buffer.format(small.unsigned_abs());
                self.write_number(out, Number { is_negative: small < 0, prefix: "", digits, rest: "" }, spec)
            }
            _ => self.write_digits_field(out, &*self.expect_big(value)?, spec),
        }
    }

    /// A precision, which only `%` allows here, is the least number of digits.
    pub(super) fn write_digits_field(
        &self,
        out: &mut String,
        value: &BigInt,
        spec: &FormatSpec,
    ) -> Result<()> {
        let (text, prefix) = match spec.kind {
            Some('b') => (value.to_str_radix(2), "0b"),
            Some('o') => (value.to_str_radix(8), "0o"),
            Some('x') => (value.to_str_radix(16), "0x"),
            Some('X') => (value.to_str_radix(16).to_ascii_uppercase(), "0X"),
            _ => (self.decimal(value)?, ""),
        };
        let (unsigned, least) = (text.trim_start_matches('-'), spec.precision.unwrap_or(0));
        self.afford(least.saturating_mul(COPIES))?;
        let digits = &("0".repeat(least.saturating_sub(unsigned.len())) + unsigned);
        let prefix = if spec.alternate { prefix } else { "" };
        self.write_number(out, Number { is_negative: text.starts_with('-'), prefix, digits, rest: "" }, spec)
    }

    fn write_char_field(&self, out: &mut String, value: Value, spec: &FormatSpec) -> Result<()> {
        if spec.sign.is_some() {
            raise!(ValueError, "Sign not allowed with integer format specifier 'c'");
        } else if spec.alternate {
            raise!(ValueError, "Alternate form (#) not allowed with integer format specifier 'c'");
        }
        let c = value.small_int().and_then(|code| char::from_u32(code.try_into().ok()?));
        let c = c.ok_or_else(|| fault!(OverflowError, "%c arg not in range(0x110000)"))?;
        self.write_padded(out, c.encode_utf8(&mut [0; 4]), spec, spec.align.unwrap_or(Align::Right))
    }

    pub(super) fn write_float_field(&self, out: &mut String, value: f64, spec: &FormatSpec) -> Result<()> {
        let value = if spec.kind == Some('%') { value * 100.0 } else { value };
        let precision = spec.precision.unwrap_or(6);
        if precision > i32::MAX as usize {
            raise!(ValueError, "precision too big");
        }
        self.afford(precision * COPIES)?;
        if let FormatSpec { kind: Some('f'), width: 0, sign: None, grouping: None, alternate: false, .. } =
            spec
            && value.is_finite()
            && value.is_sign_positive()
        {
            float::write_fixed(out, value, precision);
            return self.write(out, "");
        }
        let mut text = self.digits.take();
        match spec.kind.map(|kind| kind.to_ascii_lowercase()) {
            _ if !value.is_finite() => text.push_str(if value.is_nan() { "nan" } else { "inf" }),
            Some('f' | '%') => float::write_fixed(&mut text, value, precision),
            Some('e') => float::write_scientific(&mut text, value, precision),
            None if spec.precision.is_none() => float::write_shortest(&mut text, value),
            kind => float::write_general(&mut text, value, precision, spec.alternate, kind.is_none()),
        }
        if spec.alternate && value.is_finite() && !text.contains('.') {
            text.insert(text.find('e').unwrap_or(text.len()), '.');
        }
        let is_zero =
            || text.bytes().take_while(|&byte| byte != b'e').all(|byte| matches!(byte, b'0' | b'.'));
        let is_negative =
            value.is_sign_negative() && !value.is_nan() && !(spec.no_negative_zero && is_zero());
        match spec.kind {
            Some('%') => text.push('%'),
            Some('E' | 'F' | 'G') => text.make_ascii_uppercase(),
            _ => {}
        }
        let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        self.write_number(out, Number { is_negative, prefix: "", digits, rest }, spec)?;
        if text.capacity() <= MAX_KEPT_DIGITS {
            text.clear();
            self.digits.set(text);
        }
        Ok(())
    }

    fn write_number(&self, out: &mut String, number: Number<'_>, spec: &FormatSpec) -> Result<()> {
        let sign = match spec.sign {
            _ if number.is_negative => "-",
            Some(Sign::Plus) => "+",
            Some(Sign::Space) => " ",
            _ => "",
        };
        let align = spec.align.unwrap_or(if spec.zero_pad { Align::AfterSign } else { Align::Right });
        let grouped;
        let mut digits = number.digits;
        if let Some(separator) = spec.grouping.filter(|_| !digits.is_empty()) {
            // Zeros that pad the number are grouped with it.
            let pads_with_zeros = align == Align::AfterSign && fill(spec) == '0';
            let others = sign.len() + number.prefix.len() + number.rest.len();
            let width = if pads_with_zeros { spec.width.saturating_sub(others) } else { 0 };
            self.afford(width.saturating_add(digits.len()).saturating_mul(COPIES))?;
            let size = if matches!(spec.kind, Some('b' | 'o' | 'x' | 'X')) { 4 } else { 3 };
            grouped = group(digits, separator, size, width);
            digits = &grouped;
        }
        let length = sign.len() + number.prefix.len() + digits.len() + number.rest.len();
        self.pad(out, length, spec, align, [sign, number.prefix], [digits, number.rest])
    }

    fn write_padded(&self, out: &mut String, text: &str, spec: &FormatSpec, align: Align) -> Result<()> {
        let length = if spec.width == 0 { 0 } else { text.chars().count() };
        self.pad(out, length, spec, align, ["", ""], [text, ""])
    }

    /// `=` puts the padding between `head` and `body`.
    #[inline(always)]
    fn pad(
        &self,
        out: &mut String,
        length: usize,
        spec: &FormatSpec,
        align: Align,
        head: [&str; 2],
        body: [&str; 2],
    ) -> Result<()> {
        let padding = spec.width.saturating_sub(length);
        let (before, between) = match align {
            Align::Left => (0, 0),
            Align::Right => (padding, 0),
            Align::Center => (padding / 2, 0),
            Align::AfterSign => (0, padding),
        };
        self.write_repeated(out, fill(spec), before)?;
        for piece in head {
            if !piece.is_empty() {
                out.push_str(piece);
            }
        }
        self.write_repeated(out, fill(spec), between)?;
        for piece in body {
            if !piece.is_empty() {
                self.write(out, piece)?;
            }
        }
        self.write_repeated(out, fill(spec), padding - before - between)
    }
}

struct Number<'a> {
    is_negative: bool,
    prefix: &'a str,
    /// Those before the point.
    digits: &'a str,
    rest: &'a str,
}

fn fill(spec: &FormatSpec) -> char {
    spec.fill.unwrap_or(if spec.zero_pad { '0' } else { ' ' })
}

/// Puts separators between groups of digits, and zeros in front until `width` is reached.
fn group(digits: &str, separator: char, size: usize, width: usize) -> String {
    let grouped_length = |count: usize| count + (count - 1) / size;
    let mut count = digits.len().max(width - width.div_ceil(size + 1));
    while grouped_length(count) < width {
        count += 1;
    }
    let mut grouped = String::with_capacity(grouped_length(count));
    let mut left_in_group = (count - 1) % size + 1;
    for digit in std::iter::repeat_n(b'0', count - digits.len()).chain(digits.bytes()) {
        if left_in_group == 0 {
            grouped.push(separator);
            left_in_group = size;
        }
        grouped.push(char::from(digit & 0x7f));
        left_in_group -= 1;
    }
    grouped
}

fn shown(kind: char) -> String {
    if kind.is_ascii_graphic() { kind.into() } else { format!("\\x{:x}", kind as u32) }
}
