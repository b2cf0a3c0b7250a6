//! Values to JSON text.

use std::fmt::Write;

use crate::exec::{
    fault::{Result, raise},
    heap::{Entry, Heap, Id, MAX_DEPTH, Table},
    value::Value,
    vm::{Held, Vm},
};
use crate::frontend::with_stack_room;

struct Style {
    skip_keys: bool,
    ensure_ascii: bool,
    allow_nan: bool,
    sort_keys: bool,
    indent: Option<String>,
    item_separator: String,
    key_separator: String,
}

/// For an artifact or a schema: valid JSON on one line, with text left readable.
pub fn to_text(heap: &Heap, value: Value) -> Result<String> {
    let style = Style {
        skip_keys: false,
        ensure_ascii: false,
        allow_nan: false,
        sort_keys: false,
        indent: None,
        item_separator: ", ".into(),
        key_separator: ": ".into(),
    };
    Writer::text(heap, &style, value)
}

pub(super) fn dumps(
    vm: &mut Vm,
    [value, skip_keys, ensure_ascii, _, allow_nan, indent, separators, default, sort_keys]: [Held; 9],
) -> Result<Value> {
    if vm[default].not_none().is_some() {
        vm[value] = with_defaults(vm, vm[value], default, 0)?;
    }
    let separators = vm[separators].not_none().map(|separators| vm.heap.items(separators)).transpose()?;
    let heap = &vm.heap;
    let indent = match vm[indent] {
        Value::Missing | Value::None => None,
        Value::Str(text) => Some(heap[text].to_owned()),
        count => {
            let mut spaces = String::new();
            heap.write_repeated(&mut spaces, ' ', heap.expect_int(count)?.max(0) as usize)
                .map(|()| Some(spaces))?
        }
    };
    let (item_separator, key_separator) = match separators {
        Some(given) => {
            Heap::check_unpacked(given.len(), 2, false)?;
            (heap.expect_str(given[0], "a separator ")?, heap.expect_str(given[1], "a separator ")?)
        }
        None => (if indent.is_some() { "," } else { ", " }, ": "),
    };
    let style = Style {
        skip_keys: heap.truth(vm[skip_keys]),
        ensure_ascii: heap.truth(vm[ensure_ascii].or(Value::True)),
        allow_nan: heap.truth(vm[allow_nan].or(Value::True)),
        sort_keys: heap.truth(vm[sort_keys]),
        indent,
        item_separator: item_separator.into(),
        key_separator: key_separator.into(),
    };
    let text = Writer::text(heap, &style, vm[value])?;
    vm.heap.string(&text)
}

/// A copy in which `default` has replaced all that JSON has no form for. Doing that first lets the
/// writer borrow the heap.
fn with_defaults(vm: &mut Vm, value: Value, default: Held, depth: usize) -> Result<Value> {
    if depth >= MAX_DEPTH {
        raise!(ValueError, "Circular reference detected");
    }
    let convert = |vm: &mut Vm, item| {
        with_stack_room(depth, || vm.scope(|vm| with_defaults(vm, item, default, depth + 1)))
    };
    match value {
        Value::None | Value::Str(_) => Ok(value),
        _ if value.is_number() => Ok(value),
        Value::List(_) | Value::Tuple(_) => {
            let copy = vm.heap.empty_list();
            vm.hold(Value::List(copy));
            vm.for_each(value, |vm, item| convert(vm, item).and_then(|item| vm.heap.push(copy, item)))?;
            Ok(Value::List(copy))
        }
        Value::Dict(table) => {
            let copy = vm.heap.empty_table();
            let (_, key) = (vm.hold(Value::Dict(copy)), vm.hold(Value::None));
            vm.for_each(value, |vm, found| {
                vm[key] = found;
                let item = convert(vm, vm.heap.lookup(table, found)?.unwrap_or(Value::None))?;
                vm.heap.insert(copy, vm[key], item)
            })?;
            Ok(Value::Dict(copy))
        }
        _ => vm.call(vm[default], &[value]).and_then(|replacement| convert(vm, replacement)),
    }
}

struct Writer<'a> {
    heap: &'a Heap,
    style: &'a Style,
    out: String,
    /// The containers that are being written.
    open: Vec<Value>,
}

impl<'a> Writer<'a> {
    fn text(heap: &'a Heap, style: &'a Style, value: Value) -> Result<String> {
        let mut writer = Self { heap, style, out: String::with_capacity(128), open: Vec::new() };
        writer.value(value).map(|()| writer.out)
    }

    #[inline(always)]
    fn put(&mut self, piece: &str) -> Result<()> {
        self.heap.write(&mut self.out, piece)
    }

    fn value(&mut self, value: Value) -> Result<()> {
        let heap = self.heap;
        match value {
            Value::Str(text) => self.string(&heap[text]),
            Value::None => self.put("null"),
            Value::True => self.put("true"),
            Value::False => self.put("false"),
            Value::Float(float) if !float.get().is_finite() => match float.get() {
                _ if !self.style.allow_nan => raise!(
                    ValueError,
                    "Out of range float values are not JSON compliant: {}",
                    heap.repr(value)?
                ),
                f64::INFINITY => self.put("Infinity"),
                f64::NEG_INFINITY => self.put("-Infinity"),
                _ => self.put("NaN"),
            },
            Value::Int(_) | Value::Big(_) | Value::Float(_) => heap.write_str(&mut self.out, value),
            Value::List(list) => self.container(value, ["[", "]"], heap[list].iter().copied(), Self::value),
            Value::Tuple(items) => {
                self.container(value, ["[", "]"], heap[items].iter().copied(), Self::value)
            }
            Value::Dict(table) => self.object(table),
            _ => raise!(
                TypeError,
                "Object of type {} is not JSON serializable",
                heap.class_name(heap.class_of(value))
            ),
        }
    }

    fn object(&mut self, table: Id<Table>) -> Result<()> {
        let (heap, style) = (self.heap, self.style);
        let is_kept = |entry: &Entry| !style.skip_keys || is_key(entry.key);
        if !style.sort_keys {
            return self.container(
                Value::Dict(table),
                ["{", "}"],
                heap[table].entries().copied().filter(is_kept),
                Self::member,
            );
        }
        let (entries, keys) = (heap.entries(table)?, Vec::from_iter(heap[table].keys()));
        let sorted = heap.sorted_order(&keys, false)?.into_iter().map(|position| entries[position as usize]);
        self.container(Value::Dict(table), ["{", "}"], sorted.filter(is_kept), Self::member)
    }

    fn member(&mut self, Entry { key, value, .. }: Entry) -> Result<()> {
        if !is_key(key) {
            raise!(TypeError, "keys must be str, int, float, bool or None, not {}", self.heap.type_name(key));
        }
        let quote = (!matches!(key, Value::Str(_))).then_some('"');
        self.out.extend(quote);
        self.value(key)?;
        self.out.extend(quote);
        self.put(&self.style.key_separator)?;
        self.value(value)
    }

    fn container<T>(
        &mut self,
        container: Value,
        [open, close]: [&str; 2],
        items: impl Iterator<Item = T>,
        write: fn(&mut Self, T) -> Result<()>,
    ) -> Result<()> {
        self.heap.spend(self.open.len() / 4)?;
        if self.open.contains(&container) {
            raise!(ValueError, "Circular reference detected");
        }
        self.heap.descend(self.open.len(), "while encoding a JSON object", |_| {
            self.open.push(container);
            self.put(open)?;
            let mut is_first = true;
            for item in items {
                if !std::mem::take(&mut is_first) {
                    self.put(&self.style.item_separator)?;
                }
                self.new_line()?;
                write(self, item)?;
            }
            self.open.pop();
            if !is_first {
                self.new_line()?;
            }
            self.put(close)
        })
    }

    fn new_line(&mut self) -> Result<()> {
        let Some(indent) = &self.style.indent else { return Ok(()) };
        self.out.push('\n');
        (0..self.open.len()).try_for_each(|_| self.put(indent))
    }

    fn string(&mut self, mut rest: &str) -> Result<()> {
        let highest = if self.style.ensure_ascii { b'~' } else { u8::MAX };
        self.out.push('"');
        while let Some(at) =
            rest.bytes().position(|byte| byte < b' ' || byte == b'"' || byte == b'\\' || byte > highest)
        {
            self.put(&rest[..at])?;
            let mut chars = rest[at..].chars();
            match chars.next().unwrap_or_default() {
                '\n' => self.out.push_str("\\n"),
                '\t' => self.out.push_str("\\t"),
                '\r' => self.out.push_str("\\r"),
                '\x08' => self.out.push_str("\\b"),
                '\x0c' => self.out.push_str("\\f"),
                c @ ('"' | '\\') => self.out.extend(['\\', c]),
                c => {
                    for unit in c.encode_utf16(&mut [0; 2]) {
                        let _ = write!(self.out, "\\u{unit:04x}");
                    }
                }
            }
            rest = chars.as_str();
        }
        self.put(rest)?;
        self.out.push('"');
        Ok(())
    }
}

fn is_key(key: Value) -> bool {
    matches!(key, Value::Str(_) | Value::None) || key.is_number()
}
