//! `str`, `repr` and `ascii`.

use std::fmt::Write;

use num_bigint::BigInt;

use super::MAX_INT_DIGITS;
use crate::{
    exec::{
        fault::{Cause, Result, raise},
        heap::{Flavor, Heap, Id, Instance, Table},
        text::{float, unicode},
        types::Type,
        value::Value,
    },
    frontend::ast::Conversion,
    ir::NameId,
};

/// A call of `__str__` or `__repr__` that printing needs.
#[derive(Debug)]
pub struct WantedText {
    pub instance: Value,
    pub method: Value,
    pub name: &'static str,
    /// The lists and dicts around the instance, which become `...` if the method prints them.
    pub open: Vec<Value>,
}

/// What those calls gave, for the operation that is running again.
#[derive(Default)]
pub struct Printed {
    /// Each with its instance, in the order that printing meets them.
    texts: Vec<(Value, String)>,
    used: usize,
    /// That of the call which is running.
    pub open: Vec<Value>,
}

impl Printed {
    pub fn offer(&mut self, texts: Vec<(Value, String)>) {
        (self.texts, self.used) = (texts, 0);
    }

    /// The texts that were used.
    pub fn take_back(&mut self) -> Vec<(Value, String)> {
        self.texts.truncate(std::mem::take(&mut self.used));
        std::mem::take(&mut self.texts)
    }
}

impl Heap {
    #[inline]
    pub fn write_str(&self, out: &mut String, value: Value) -> Result<()> {
        match value {
            Value::Str(text) => self.write_text(out, text),
            Value::Int(value) => self.write(out, itoa::Buffer::new().format(value)),
            _ => self.print(out, |printer| printer.str(value, 0)),
        }
    }

    pub fn write_repr(&self, out: &mut String, value: Value) -> Result<()> {
        self.print(out, |printer| printer.repr(value, 0))
    }

    fn print(&self, out: &mut String, print: impl FnOnce(&mut Printer<'_>) -> Result<()>) -> Result<()> {
        let open = self.printed.borrow().open.clone();
        let mut printer = Printer { heap: self, out, open, wanted: Vec::new() };
        print(&mut printer)?;
        if printer.wanted.is_empty() { Ok(()) } else { Err(Cause::NeedsTexts(printer.wanted).into()) }
    }

    pub fn write_converted(&self, out: &mut String, value: Value, conversion: Conversion) -> Result<()> {
        match conversion {
            Conversion::Str => self.write_str(out, value),
            Conversion::Repr => self.write_repr(out, value),
            Conversion::Ascii => self.repr(value)?.chars().try_for_each(|c| {
                if c.is_ascii() {
                    out.push(c)
                } else {
                    write_escape(out, c)
                }
                self.write(out, "")
            }),
        }
    }

    pub fn convert(&mut self, value: Value, conversion: Conversion) -> Result<Value> {
        match (value, conversion) {
            (Value::Str(_), Conversion::Str) => Ok(value),
            (Value::Int(number), _) => self.string(itoa::Buffer::new().format(number)),
            _ => self.build(|heap, out| heap.write_converted(out, value, conversion)),
        }
    }

    pub fn repr(&self, value: Value) -> Result<String> {
        let mut out = String::new();
        self.write_repr(&mut out, value).map(|()| out)
    }

    pub fn display(&self, value: Value) -> Result<String> {
        let mut out = String::new();
        self.write_str(&mut out, value).map(|()| out)
    }

    pub fn decimal(&self, value: &BigInt) -> Result<String> {
        // No number of more bits has that few digits.
        let digits = (value.bits() as usize <= MAX_INT_DIGITS * 10 / 3).then(|| value.to_string());
        match digits.filter(|digits| digits.trim_start_matches('-').len() <= MAX_INT_DIGITS) {
            Some(digits) => self.spend(digits.len()).map(|()| digits),
            None => raise!(
                ValueError,
                "Exceeds the limit ({MAX_INT_DIGITS} digits) for integer string conversion"
            ),
        }
    }
}

struct Printer<'a> {
    heap: &'a Heap,
    out: &'a mut String,
    /// The containers that are being printed, so that one inside itself becomes `...`.
    open: Vec<Value>,
    wanted: Vec<WantedText>,
}

impl Printer<'_> {
    fn method_of(&self, instance: Id<Instance>, name: Option<NameId>) -> Option<Value> {
        self.heap.class_attribute(self.heap[instance].class, name?)
    }

    /// Prints what the instance's own method gave, or notes that it must be called first.
    fn by_method(&mut self, instance: Value, method: Value, name: &'static str) -> Result<()> {
        let mut printed = self.heap.printed.borrow_mut();
        if let Some((owner, text)) = printed.texts.get(printed.used)
            && *owner == instance
            && self.wanted.is_empty()
        {
            self.heap.write(self.out, text)?;
            printed.used += 1;
            return Ok(());
        }
        // The others move when garbage is collected.
        let open = self.open.iter().copied().filter(|open| matches!(open, Value::List(_) | Value::Dict(_)));
        self.wanted.push(WantedText { instance, method, name, open: open.collect() });
        let each = size_of::<WantedText>() + size_of_val(&self.open[..]);
        self.heap.charge(each >> 3, each * self.wanted.len())
    }

    fn put(&mut self, piece: &str) -> Result<()> {
        self.heap.write(self.out, piece)
    }

    fn str(&mut self, value: Value, depth: usize) -> Result<()> {
        let heap = self.heap;
        match value {
            Value::Str(text) => self.put(&heap[text]),
            Value::Instance(instance)
                if let Some(method) = self.method_of(instance, heap.program.special.str) =>
            {
                self.by_method(value, method, "__str__")
            }
            Value::Instance(instance) if let Some(exception) = &heap[instance].exception => {
                heap.descend(depth, "while getting the str of an object", |depth| {
                    match heap.sequence(exception.arguments) {
                        Some([]) => Ok(()),
                        Some(&[key]) if heap.kind(value) == Type::KeyError => self.repr(key, depth),
                        Some(&[message]) => self.str(message, depth),
                        Some(&[code, reason]) if heap.kind(value).derives_from(Type::OSError) => {
                            self.put("[Errno ")?;
                            self.str(code, depth)?;
                            self.put("] ")?;
                            self.str(reason, depth)
                        }
                        _ => self.repr(exception.arguments, depth),
                    }
                })
            }
            _ => self.repr(value, depth),
        }
    }

    fn repr(&mut self, value: Value, depth: usize) -> Result<()> {
        let heap = self.heap;
        match value {
            Value::Missing | Value::None => self.put("None"),
            Value::True => self.put("True"),
            Value::False => self.put("False"),
            Value::Ellipsis => self.put("Ellipsis"),
            Value::Int(value) => self.put(itoa::Buffer::new().format(value)),
            Value::Big(big) => self.put(&heap.decimal(&heap[big])?),
            Value::Float(value) => {
                float::write_repr(self.out, value.get());
                self.put("")
            }
            Value::Str(text) => self.quoted(&heap[text], unicode::is_printable),
            Value::Bytes(bytes) => {
                self.put("b")?;
                heap.afford(heap[bytes].len() * 2)?;
                self.quoted(&heap[bytes].iter().map(|&byte| char::from(byte)).collect::<String>(), |c| {
                    (' '..='~').contains(&c)
                })
            }
            Value::Range(range) => match heap.range(range) {
                range if range.step == 1 => self.put(&format!("range({}, {})", range.start, range.stop)),
                range => self.put(&format!("range({}, {}, {})", range.start, range.stop, range.step)),
            },
            Value::Type(kind) => self.put(&format!("<class '{}{}'>", kind.module_prefix(), kind.name())),
            Value::Class(_) => self.put(&format!("<class '__main__.{}'>", heap.class_name(value))),
            Value::Function(closure) => {
                self.put(&format!("<function {}>", heap.function_of(closure).qualified_name))
            }
            Value::Native(id) if id.get().is_module() => self.put(&format!("<module '{}'>", id.get().name)),
            Value::Native(id) => self.put(&format!("<built-in function {}>", id.get().name)),
            Value::Pattern(_) | Value::Match(_) => self.put(&heap.regex_repr(value)?),
            Value::Instance(instance)
                if let Some(method) = self.method_of(instance, heap.program.special.repr) =>
            {
                self.by_method(value, method, "__repr__")
            }
            Value::Instance(instance) if heap[instance].exception.is_none() => {
                self.put(&format!("<__main__.{} object>", heap.type_name(value)))
            }
            _ => heap
                .descend(depth, "while getting the repr of an object", |depth| self.container(value, depth)),
        }
    }

    fn container(&mut self, value: Value, depth: usize) -> Result<()> {
        let heap = self.heap;
        heap.spend(self.open.len() / 4)?;
        if self.open.contains(&value) {
            return self.put(match value {
                Value::List(_) => "[...]",
                Value::Dict(_) => "{...}",
                Value::Tuple(_) => "(...)",
                _ => "...",
            });
        }
        self.open.push(value);
        let name = heap.class_name(heap.class_of(value));
        match value {
            Value::List(list) => self.items("[", heap[list].iter().copied(), "]", depth),
            Value::Tuple(items) => {
                self.items("(", heap[items].iter().copied(), if items.len() == 1 { ",)" } else { ")" }, depth)
            }
            Value::Slice(bounds) => self.items("slice(", heap[bounds].iter().copied(), ")", depth),
            Value::Set(table) | Value::FrozenSet(table) if heap[table].is_empty() => {
                self.put(&format!("{name}()"))
            }
            Value::Set(table) => self.items("{", heap[table].keys(), "}", depth),
            Value::FrozenSet(table) => self.items("frozenset({", heap[table].keys(), "})", depth),
            Value::Keys(table) => self.items("dict_keys([", heap[table].keys(), "])", depth),
            Value::Values(table) => {
                self.items("dict_values([", heap[table].entries().map(|entry| entry.value), "])", depth)
            }
            Value::Items(table) => {
                self.separated("dict_items([", heap[table].entries(), "])", |printer, entry| {
                    printer.items("(", [entry.key, entry.value].into_iter(), ")", depth)
                })
            }
            Value::Dict(table) => self.dict(table, depth),
            Value::Instance(instance) => self.exception(name, &heap[instance], depth),
            _ => self.put(&format!("<{name} object>")),
        }?;
        self.open.pop();
        Ok(())
    }

    fn exception(&mut self, name: &str, instance: &Instance, depth: usize) -> Result<()> {
        let arguments =
            instance.exception.as_ref().and_then(|exception| self.heap.sequence(exception.arguments));
        self.put(name)?;
        self.items("(", arguments.unwrap_or_default().iter().copied(), ")", depth)
    }

    fn dict(&mut self, table: Id<Table>, depth: usize) -> Result<()> {
        let heap = self.heap;
        let mut entries = heap.entries(table)?;
        let (before, after) = match heap[table].flavor {
            Flavor::Plain => ("{", "}"),
            Flavor::Counter if entries.is_empty() => ("Counter(", ")"),
            Flavor::Counter => {
                match heap.most_common(table) {
                    Ok(sorted) => entries = sorted,
                    Err(fault) if fault.is_fatal() => return Err(fault),
                    Err(_) => {}
                }
                ("Counter({", "})")
            }
            Flavor::Default(factory) => {
                self.put("defaultdict(")?;
                self.repr(factory, depth)?;
                (", {", "})")
            }
        };
        self.separated(before, entries.into_iter(), after, |printer, entry| {
            printer.repr(entry.key, depth)?;
            printer.put(": ")?;
            printer.repr(entry.value, depth)
        })
    }

    fn items(
        &mut self,
        before: &str,
        items: impl Iterator<Item = Value>,
        after: &str,
        depth: usize,
    ) -> Result<()> {
        self.separated(before, items, after, |printer, item| printer.repr(item, depth))
    }

    fn separated<T>(
        &mut self,
        before: &str,
        items: impl Iterator<Item = T>,
        after: &str,
        mut print: impl FnMut(&mut Self, T) -> Result<()>,
    ) -> Result<()> {
        self.put(before)?;
        for (index, item) in items.enumerate() {
            self.put(if index > 0 { ", " } else { "" })?;
            print(self, item)?;
        }
        self.put(after)
    }

    fn quoted(&mut self, text: &str, is_shown: impl Fn(char) -> bool) -> Result<()> {
        let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
        self.out.push(quote);
        let mut rest = text;
        while let Some((at, c)) = rest
            .char_indices()
            .find(|&(_, c)| c == quote || c == '\\' || !(matches!(c, ' '..='~') || is_shown(c)))
        {
            self.put(&rest[..at])?;
            rest = &rest[at + c.len_utf8()..];
            match c {
                '\n' => self.out.push_str("\\n"),
                '\r' => self.out.push_str("\\r"),
                '\t' => self.out.push_str("\\t"),
                '\\' | '\'' => self.out.extend(['\\', c]),
                _ => write_escape(self.out, c),
            }
        }
        self.put(rest)?;
        self.out.push(quote);
        Ok(())
    }
}

pub fn write_escape(out: &mut String, c: char) {
    let _ = match c as u32 {
        code @ ..=0xff => write!(out, "\\x{code:02x}"),
        code @ ..=0xffff => write!(out, "\\u{code:04x}"),
        code => write!(out, "\\U{code:08x}"),
    };
}
