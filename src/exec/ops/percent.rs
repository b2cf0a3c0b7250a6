//! `template % values`.

use super::integer::whole_part;
use crate::{
    exec::{
        fault::{Fault, Result, fault, raise},
        heap::{Flavor, Heap},
        text::{Align, FormatSpec, Sign, find_byte, take_byte},
        types::Type,
        value::{Text, Value},
    },
    frontend::ast::Conversion,
};

impl Heap {
    pub(super) fn percent_format(&mut self, template: Text, operand: Value) -> Result<Value> {
        self.spend(template.len() >> 4)?;
        self.build(|heap, out| {
            let single = [operand];
            let values = if let Value::Tuple(items) = operand { &heap[items] } else { &single };
            let mut formatter =
                Formatter { heap, template: &heap[template], rest: &heap[template], operand, values };
            while let Some(at) = find_byte(formatter.rest.as_bytes(), b'%') {
                let start = template.len() - formatter.rest.len();
                heap.write_text(out, template.slice(start..start + at))?;
                formatter.rest = &formatter.rest[at + 1..];
                if formatter.take(b'%') { out.push('%') } else { formatter.field(out)? }
            }
            // Whatever can be subscripted counts as a mapping, which need not be used.
            let is_mapping =
                matches!(operand, Value::Dict(_) | Value::List(_) | Value::Bytes(_) | Value::Range(_));
            if !formatter.values.is_empty() && !is_mapping {
                raise!(TypeError, "not all arguments converted during string formatting");
            }
            heap.write(out, formatter.rest)
        })
    }
}

struct Formatter<'a> {
    heap: &'a Heap,
    template: &'a str,
    rest: &'a str,
    operand: Value,
    /// Those not used yet.
    values: &'a [Value],
}

impl Formatter<'_> {
    #[inline(always)]
    fn take(&mut self, symbol: u8) -> bool {
        take_byte(&mut self.rest, symbol)
    }

    fn next_value(&mut self) -> Result<Value> {
        self.values
            .split_off_first()
            .copied()
            .ok_or_else(|| fault!(TypeError, "not enough arguments for format string"))
    }

    fn named_value(&mut self) -> Result<Value> {
        let Value::Dict(table) = self.operand else { raise!(TypeError, "format requires a mapping") };
        let mut depth = 1;
        let end = self.rest.find(|c| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            depth == 0
        });
        let key = &self.rest[..end.ok_or_else(|| fault!(ValueError, "incomplete format key"))?];
        (self.rest, self.values) = (&self.rest[key.len() + 1..], &[]);
        match (self.heap.lookup_str(table, key), self.heap[table].flavor) {
            (Some(value), _) => Ok(value),
            (None, Flavor::Counter) => Ok(Value::Int(0)),
            (None, Flavor::Plain | Flavor::Default(Value::None)) => Err(Fault::new(Type::KeyError, key)),
            (None, Flavor::Default(_)) => {
                raise!(TypeError, "% cannot add the key '{key}' to a defaultdict; use str.format_map()")
            }
        }
    }

    #[inline(always)]
    fn number(&mut self, what: &str) -> Result<i64> {
        if self.take(b'*') {
            return self.next_value()?.small_int().ok_or_else(|| fault!(TypeError, "* wants int"));
        }
        let digits;
        (digits, self.rest) = self.rest.split_at(self.rest.bytes().take_while(u8::is_ascii_digit).count());
        let add_digit = |number: i64, digit: u8| number.checked_mul(10)?.checked_add((digit - b'0').into());
        digits.bytes().try_fold(0, add_digit).ok_or_else(|| fault!(ValueError, "{what} too big"))
    }

    fn field(&mut self, out: &mut String) -> Result<()> {
        if let ([b's', ..], [value, ..]) | ([b'd', ..], [value @ Value::Int(_), ..]) =
            (self.rest.as_bytes(), self.values)
        {
            (self.rest, self.values) = (&self.rest[1..], &self.values[1..]);
            return self.heap.write_str(out, *value);
        }
        let named = if self.take(b'(') { Some(self.named_value()?) } else { None };
        let flags;
        (flags, self.rest) = self.rest.split_at(
            self.rest.bytes().take_while(|byte| matches!(byte, b'-' | b'+' | b' ' | b'#' | b'0')).count(),
        );
        let has = |flag: u8| flags.bytes().any(|given| given == flag);
        let width = self.number("width")?;
        let precision = if self.take(b'.') { Some(self.number("precision")?.max(0) as usize) } else { None };
        let _ = self.take(b'h') || self.take(b'l') || self.take(b'L');
        let kind = self.rest.chars().next().ok_or_else(|| fault!(ValueError, "incomplete format"))?;
        self.rest = &self.rest[kind.len_utf8()..];
        let value = named.map_or_else(|| self.next_value(), Ok)?;

        let is_left = has(b'-') || width < 0;
        let text_spec = FormatSpec {
            align: Some(if is_left { Align::Left } else { Align::Right }),
            width: width.unsigned_abs() as usize,
            precision,
            ..FormatSpec::default()
        };
        let zero_pad = has(b'0') && !is_left;
        let number_spec = FormatSpec {
            align: text_spec.align.filter(|_| !zero_pad),
            sign: [(b'+', Sign::Plus), (b' ', Sign::Space)]
                .into_iter()
                .find(|&(flag, _)| has(flag))
                .map(|(_, sign)| sign),
            alternate: has(b'#'),
            zero_pad,
            kind: Some(kind),
            ..text_spec
        };
        self.write_value(out, value, kind, &text_spec, &number_spec)
    }

    fn write_value(
        &self,
        out: &mut String,
        value: Value,
        kind: char,
        as_text: &FormatSpec,
        as_number: &FormatSpec,
    ) -> Result<()> {
        let heap = self.heap;
        match (kind, value) {
            ('s', Value::Str(text)) => heap.write_text_field(out, &heap[text], as_text),
            ('r', _) if as_text.width == 0 && as_text.precision.is_none() => heap.write_repr(out, value),
            ('s' | 'r' | 'a', _) => {
                let conversion = match kind {
                    's' => Conversion::Str,
                    'r' => Conversion::Repr,
                    _ => Conversion::Ascii,
                };
                let mut text = String::new();
                heap.write_converted(&mut text, value, conversion)?;
                heap.write_text_field(out, &text, as_text)
            }
            ('d' | 'i' | 'u' | 'o' | 'x' | 'X', _) if value.is_int() => {
                heap.write_int_field(out, value, as_number)
            }
            ('d' | 'i' | 'u', Value::Float(float)) => {
                heap.write_digits_field(out, &whole_part(float.get())?, as_number)
            }
            ('d' | 'i' | 'u', _) => {
                raise!(TypeError, "%{kind} format: a real number is required, not {}", heap.type_name(value))
            }
            ('o' | 'x' | 'X', _) => {
                raise!(TypeError, "%{kind} format: an integer is required, not {}", heap.type_name(value))
            }
            ('e' | 'E' | 'f' | 'F' | 'g' | 'G', _) => {
                heap.write_float_field(out, heap.expect_float(value)?, as_number)
            }
            ('c', Value::Str(text)) if heap.char_count(text) == 1 => {
                heap.write_text_field(out, &heap[text], &FormatSpec { precision: None, ..*as_text })
            }
            ('c', _) if value.is_int() => {
                heap.write_int_field(out, value, &FormatSpec { kind: Some('c'), ..*as_text })
            }
            ('c', _) => raise!(TypeError, "%c requires int or char"),
            _ => {
                let index = self.template[..self.template.len() - self.rest.len()].chars().count() - 1;
                let shown = if (' '..='~').contains(&kind) { kind } else { '?' };
                raise!(
                    ValueError,
                    "unsupported format character '{shown}' ({:#x}) at index {index}",
                    kind as u32
                )
            }
        }
    }
}
