//! `template % values`.

use super::integer::whole_part;
use crate::{
    exec::{
        fault::{Fault, Result, fault, raise},
        heap::{Flavor, Heap},
        text::{Align, FormatSpec, Sign, take_byte},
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
            while let Some(at) = formatter.rest.bytes().position(|byte| byte == b'%') {
                let start = template.len() - formatter.rest.len();
                if at > 0 {
                    heap.write_text(out, template.slice(start..start + at))?;
                }
                formatter.rest = &formatter.rest[at + 1..];
                if formatter.take(b'%') { out.push('%') } else { formatter.field(out)? }
            }
            // Whatever can be subscripted counts as a mapping, which need not be used.
            let is_mapping =
                matches!(operand, Value::Dict(_) | Value::List(_) | Value::Bytes(_) | Value::Range(_));
            if !formatter.values.is_empty() && !is_mapping {
                raise!(TypeError, "not all arguments converted during string formatting");
            }
            heap.write_text(out, template.slice(template.len() - formatter.rest.len()..template.len()))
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
        let mut number = 0i64;
        while let [digit @ b'0'..=b'9', ..] = self.rest.as_bytes() {
            let longer = number.checked_mul(10).and_then(|tens| tens.checked_add((digit - b'0').into()));
            (number, self.rest) =
                (longer.ok_or_else(|| fault!(ValueError, "{what} too big"))?, &self.rest[1..]);
        }
        Ok(number)
    }

    #[inline(always)]
    fn field(&mut self, out: &mut String) -> Result<()> {
        if let ([b's', ..], [value, ..]) | ([b'd', ..], [value @ Value::Int(_), ..]) =
            (self.rest.as_bytes(), self.values)
        {
            (self.rest, self.values) = (&self.rest[1..], &self.values[1..]);
            return self.heap.write_str(out, *value);
        }
        self.field_with_spec(out)
    }

    #[inline(never)]
    fn field_with_spec(&mut self, out: &mut String) -> Result<()> {
        let named = if self.take(b'(') { Some(self.named_value()?) } else { None };
        let (mut spec, mut is_left) = (FormatSpec::default(), false);
        loop {
            match self.rest.as_bytes().first() {
                Some(b'-') => is_left = true,
                Some(b'+') => spec.sign = Some(Sign::Plus),
                Some(b' ') => spec.sign = spec.sign.or(Some(Sign::Space)),
                Some(b'#') => spec.alternate = true,
                Some(b'0') => spec.zero_pad = true,
                _ => break,
            }
            self.rest = &self.rest[1..];
        }
        let width = self.number("width")?;
        spec.precision = if self.take(b'.') { Some(self.number("precision")?.max(0) as usize) } else { None };
        if let [b'h' | b'l' | b'L', ..] = self.rest.as_bytes() {
            self.rest = &self.rest[1..];
        }
        let mut chars = self.rest.chars();
        let kind = chars.next().ok_or_else(|| fault!(ValueError, "incomplete format"))?;
        self.rest = chars.as_str();
        let value = named.map_or_else(|| self.next_value(), Ok)?;

        is_left |= width < 0;
        spec.width = width.unsigned_abs() as usize;
        spec.align = Some(if is_left { Align::Left } else { Align::Right });
        if matches!(kind, 's' | 'r' | 'a' | 'c') {
            (spec.sign, spec.alternate, spec.zero_pad) = (None, false, false);
        } else {
            spec.zero_pad &= !is_left;
            (spec.align, spec.kind) = (spec.align.filter(|_| !spec.zero_pad), Some(kind));
        }
        self.write_value(out, value, kind, &spec)
    }

    #[inline(always)]
    fn write_value(&self, out: &mut String, value: Value, kind: char, spec: &FormatSpec) -> Result<()> {
        let heap = self.heap;
        match (kind, value) {
            ('s', Value::Str(text)) => heap.write_text_field(out, &heap[text], spec),
            ('r', _) if spec.width == 0 && spec.precision.is_none() => heap.write_repr(out, value),
            ('s' | 'r' | 'a', _) => {
                let conversion = match kind {
                    's' => Conversion::Str,
                    'r' => Conversion::Repr,
                    _ => Conversion::Ascii,
                };
                let mut text = String::new();
                heap.write_converted(&mut text, value, conversion)?;
                heap.write_text_field(out, &text, spec)
            }
            ('d' | 'i' | 'u' | 'o' | 'x' | 'X', _) if value.is_int() => {
                heap.write_int_field(out, value, spec)
            }
            ('d' | 'i' | 'u', Value::Float(float)) => {
                heap.write_digits_field(out, &whole_part(float.get())?, spec)
            }
            ('d' | 'i' | 'u', _) => {
                raise!(TypeError, "%{kind} format: a real number is required, not {}", heap.type_name(value))
            }
            ('o' | 'x' | 'X', _) => {
                raise!(TypeError, "%{kind} format: an integer is required, not {}", heap.type_name(value))
            }
            ('e' | 'E' | 'f' | 'F' | 'g' | 'G', _) => {
                heap.write_float_field(out, heap.expect_float(value)?, spec)
            }
            ('c', Value::Str(text)) if heap.char_count(text) == 1 => {
                heap.write_text_field(out, &heap[text], &FormatSpec { precision: None, ..*spec })
            }
            ('c', _) if value.is_int() => {
                heap.write_int_field(out, value, &FormatSpec { kind: Some('c'), ..*spec })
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
