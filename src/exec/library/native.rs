//! A builtin and its declaration, from which its arity, keywords, checks and docs all come.

use smallvec::SmallVec;

use crate::exec::{
    fault::{Fault, Result, fault, raise},
    heap::Heap,
    value::Value,
    vm::{Held, Vm},
};

#[derive(Clone, Copy)]
pub enum Body {
    /// Cannot run script code, so its arguments stay where they are.
    Pure(fn(&mut Heap, &[Value]) -> Result<Value>),
    /// May run script code or reach the host. Its arguments are held from the given slot on.
    Calling(fn(&mut Vm, Held) -> Result<Value>),
    Attribute(fn(&mut Heap, Value) -> Result<Value>),
    Constant(fn(&mut Vm) -> Result<Value>),
    Module,
}

/// A body gets one slot for its receiver and one for each parameter, in the declared order.
/// `*args` is a tuple and `**kwargs` a dict; like an omitted argument, each is `Missing` if empty.
pub struct Native {
    pub declaration: &'static str,
    pub name: &'static str,
    pub body: Body,
    pub has_receiver: bool,
    parameters: &'static str,
    /// These three count the receiver.
    required: u8,
    positional: u8,
    slots: u8,
}

impl Native {
    /// Reads the declaration at compile time, and refuses to compile if the body takes another
    /// number of slots. No default value may contain a comma.
    pub const fn new(
        declaration: &'static str,
        has_receiver: bool,
        (body, body_slots): (Body, usize),
    ) -> Self {
        let text = declaration.as_bytes();
        let mut at = 0;
        while !matches!(text[at], b'(' | b':') {
            at += 1;
        }
        let (name, rest) = declaration.split_at(at);
        let start = has_receiver as u8;
        let mut native = Self {
            declaration,
            name,
            body,
            has_receiver,
            parameters: "",
            required: start,
            positional: start,
            slots: start,
        };
        if text[at] == b':' {
            return native;
        }
        let (text, mut at, mut is_positional) = (rest.as_bytes(), 1, true);
        while text[at] != b')' {
            let (first, mut has_default, mut depth) = (at, false, 0);
            while depth > 0 || !matches!(text[at], b',' | b')') {
                has_default |= text[at] == b'=';
                depth += (text[at] == b'(') as i32 - (text[at] == b')') as i32;
                at += 1;
            }
            is_positional &= text[first] != b'*';
            if at - first > 1 || text[first].is_ascii_alphabetic() {
                native.slots += 1;
                native.positional += is_positional as u8;
                native.required += (is_positional && !has_default) as u8;
            }
            at += if text[at] == b',' { 2 } else { 0 };
        }
        assert!(
            native.slots as usize == body_slots,
            "a builtin and its declaration differ in their parameters"
        );
        native.parameters = rest.split_at(at).0.split_at(1).1;
        native
    }

    pub fn is_module(&self) -> bool {
        matches!(self.body, Body::Module)
    }

    pub fn slots(&self) -> usize {
        self.slots.into()
    }

    pub fn required(&self) -> usize {
        self.required.into()
    }

    /// Whether this many positional arguments are the slots as they stand.
    #[inline(always)]
    pub fn takes_directly(&self, count: usize) -> bool {
        (self.required.into()..=self.positional.into()).contains(&count)
    }

    /// The parameters that have slots, as declared, each with whether a keyword can name it.
    fn parameters(&self) -> impl Iterator<Item = (&'static str, bool)> {
        let mut by_keyword = !self.parameters.contains('/');
        let declared = self.parameters.split(',').map(str::trim_ascii_start).filter_map(move |parameter| {
            by_keyword |= parameter == "/";
            let name = parameter.split_once('=').map_or(parameter, |(name, _)| name);
            (!matches!(parameter, "/" | "*" | "")).then_some((name, by_keyword))
        });
        self.has_receiver.then_some(("self", false)).into_iter().chain(declared)
    }

    pub fn bind(
        &self,
        heap: &mut Heap,
        positional: &[Value],
        named: impl Iterator<Item = (Value, Value)>,
    ) -> Result<SmallVec<[Value; 10]>> {
        let (taken, extra) = positional.split_at(positional.len().min(self.positional.into()));
        let mut slots = SmallVec::<[Value; 10]>::from_slice(taken);
        slots.resize(self.slots(), Value::Missing);
        if !extra.is_empty() {
            let is_variadic = self
                .parameters()
                .nth(taken.len())
                .is_some_and(|(name, _)| name.starts_with('*') && !name.starts_with("**"));
            if !is_variadic {
                return Err(self.wrong_count(positional.len()));
            }
            slots[taken.len()] = heap.tuple(extra)?;
        }
        for (key, value) in named {
            let keyword = heap.expect_str(key, "keywords ")?;
            match self.parameters().position(|(name, by_keyword)| by_keyword && name == keyword) {
                Some(slot) if slots[slot].is_missing() => slots[slot] = value,
                Some(_) => raise!(TypeError, "{}() got multiple values for argument '{keyword}'", self.name),
                None if self.parameters.contains("**") => {
                    let table = if let Value::Dict(table) = slots[self.slots() - 1] {
                        table
                    } else {
                        heap.empty_table()
                    };
                    slots[self.slots() - 1] = Value::Dict(table);
                    heap.insert(table, key, value)?;
                }
                None => raise!(TypeError, "{}() got an unexpected keyword argument '{keyword}'", self.name),
            }
        }
        if slots[..self.required()].iter().any(|slot| slot.is_missing()) {
            return Err(self.wrong_count(positional.len()));
        }
        Ok(slots)
    }

    #[cold]
    fn wrong_count(&self, given: usize) -> Fault {
        let receiver = usize::from(self.has_receiver);
        let (least, most) = (self.required() - receiver, usize::from(self.positional) - receiver);
        let (bound, count) = match given.saturating_sub(receiver) {
            _ if least == most && !self.parameters.contains('*') => ("exactly", most),
            given if given > most => ("at most", most),
            _ => ("at least", least),
        };
        let (plural, given) = (if count == 1 { "" } else { "s" }, given.saturating_sub(receiver));
        fault!(TypeError, "{}() takes {bound} {count} argument{plural} ({given} given)", self.name)
    }
}

#[inline(always)]
pub fn run_pure<const N: usize>(
    heap: &mut Heap,
    given: &[Value],
    code: impl FnOnce(&mut Heap, [Value; N]) -> Result<Value>,
) -> Result<Value> {
    code(heap, std::array::from_fn(|index| given.get(index).copied().unwrap_or(Value::Missing)))
}

#[inline(always)]
pub fn run_calling<const N: usize>(
    vm: &mut Vm,
    first: Held,
    code: impl FnOnce(&mut Vm, [Held; N]) -> Result<Value>,
) -> Result<Value> {
    code(vm, first.arguments())
}

pub const fn pure_slots<const N: usize>(_: fn(&mut Heap, [Value; N]) -> Result<Value>) -> usize {
    N
}

pub const fn calling_slots<const N: usize>(_: fn(&mut Vm, [Held; N]) -> Result<Value>) -> usize {
    N
}

/// The members of one or more owners: types, a module, or `""` for the global names.
pub struct Members {
    pub owners: &'static [&'static str],
    pub natives: &'static [Native],
}

/// Declares a table of builtins, as `methods` with a receiver or as `functions` without.
macro_rules! members {
    ($table:ident: $kind:ident of [$($owner:literal),+] { $($declaration:literal => $body:ident $(($code:expr))?,)* }) => {
        pub(in $crate::exec::library) static $table: $crate::exec::library::native::Members =
            $crate::exec::library::native::Members {
                owners: &[$($owner),+],
                natives: &[$($crate::exec::library::Native::new(
                    $declaration,
                    $crate::exec::library::native::members!(@$kind),
                    $crate::exec::library::native::body!($body $($code)?),
                )),*],
            };
    };
    (@methods) => { true };
    (@functions) => { false };
}

macro_rules! body {
    (pure $code:expr) => {{
        use $crate::exec::library::native::{Body, pure_slots, run_pure};
        (Body::Pure(|heap, given| run_pure(heap, given, $code)), pure_slots($code))
    }};
    (calling $code:expr) => {{
        use $crate::exec::library::native::{Body, calling_slots, run_calling};
        (Body::Calling(|vm, first| run_calling(vm, first, $code)), calling_slots($code))
    }};
    (attribute $code:expr) => {
        ($crate::exec::library::Body::Attribute($code), 0)
    };
    (constant $code:expr) => {
        ($crate::exec::library::Body::Constant($code), 0)
    };
    (module) => {
        ($crate::exec::library::Body::Module, 0)
    };
}

pub(super) use {body, members};
