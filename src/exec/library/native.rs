//! A builtin and its declaration, from which its arity, keywords, checks and docs all come.

use crate::exec::{
    fault::{Fault, Result, fault, raise},
    heap::Heap,
    text::same_bytes,
    value::Value,
    vm::{Held, Vm},
};

#[derive(Clone, Copy)]
pub enum Body {
    /// Cannot run script code, so its arguments stay where they are.
    Pure(PureBody),
    /// May run script code or reach the host. Its arguments are held from the given slot on.
    Calling(fn(&mut Vm, Held) -> Result<Value>),
    Attribute(fn(&mut Heap, Value) -> Result<Value>),
    Constant(fn(&mut Vm) -> Result<Value>),
    Module,
}

const MAX_SLOTS: usize = 10;

type Slots = [Value; MAX_SLOTS];

/// Most calls have two arguments at most, which so travel in the processor's registers.
#[derive(Clone, Copy)]
pub struct PureBody(pub fn(&mut Heap, Value, Value, &[Value; MAX_SLOTS - 2]) -> Result<Value>);

impl PureBody {
    #[inline(always)]
    pub fn call(self, heap: &mut Heap, given: &[Value]) -> Result<Value> {
        self.call_with(heap, given.len(), |index| given[index])
    }

    /// `argument` fetches each of the `count` that are given.
    #[inline(always)]
    pub fn call_with(
        self,
        heap: &mut Heap,
        count: usize,
        argument: impl Fn(usize) -> Value,
    ) -> Result<Value> {
        let slot = |index| if index < count { argument(index) } else { Value::Missing };
        let later;
        let later = if count <= 2 {
            &[Value::Missing; _]
        } else {
            later = std::array::from_fn(|index| slot(index + 2));
            &later
        };
        self.0(heap, slot(0), slot(1), later)
    }
}

/// A body gets one slot for its receiver and one for each parameter, in the declared order.
/// `*args` is a tuple and `**kwargs` a dict; like an omitted argument, each is `Missing` if empty.
pub struct Native {
    pub declaration: &'static str,
    pub name: &'static str,
    pub body: Body,
    pub has_receiver: bool,
    /// For each slot that a keyword can name, where the name is in the declaration.
    keywords: [(u8, u8); MAX_SLOTS],
    has_extra_positional: bool,
    has_extra_keywords: bool,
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
        let name = declaration.split_at(at).0;
        let start = has_receiver as u8;
        let mut native = Self {
            declaration,
            name,
            body,
            has_receiver,
            keywords: [(0, 0); MAX_SLOTS],
            has_extra_positional: false,
            has_extra_keywords: false,
            required: start,
            positional: start,
            slots: start,
        };
        if text[at] == b':' {
            return native;
        }
        let mut is_positional = true;
        at += 1;
        while text[at] != b')' {
            let (first, mut depth) = (at, 0);
            while !matches!(text[at], b',' | b')' | b'=') {
                at += 1;
            }
            let name_end = at;
            while depth > 0 || !matches!(text[at], b',' | b')') {
                depth += (text[at] == b'(') as i32 - (text[at] == b')') as i32;
                at += 1;
            }
            is_positional &= text[first] != b'*';
            match (text[first], text[first + 1]) {
                (b'/', _) => native.keywords = [(0, 0); MAX_SLOTS],
                (b'*', b',') => {}
                (b'*', b'*') => native.has_extra_keywords = true,
                (b'*', _) => native.has_extra_positional = true,
                _ => native.keywords[native.slots as usize] = (first as u8, name_end as u8),
            }
            if at - first > 1 || text[first].is_ascii_alphabetic() {
                native.slots += 1;
                native.positional += is_positional as u8;
                native.required += (is_positional && at == name_end) as u8;
            }
            at += if text[at] == b',' { 2 } else { 0 };
        }
        assert!(
            native.slots as usize == body_slots,
            "a builtin and its declaration differ in their parameters"
        );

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

    fn slot_named(&self, keyword: &str) -> Option<usize> {
        let name = |&(start, end): &(u8, u8)| &self.declaration.as_bytes()[start.into()..end.into()];
        self.keywords[..self.slots()]
            .iter()
            .map(name)
            .position(|name| !name.is_empty() && same_bytes(name, keyword.as_bytes()))
    }

    /// `slots` comes with all `Missing`.
    pub fn bind<'s>(
        &self,
        slots: &'s mut Slots,
        heap: &mut Heap,
        mut positional: impl ExactSizeIterator<Item = Value>,
        named: impl Iterator<Item = (Value, Value)>,
    ) -> Result<&'s [Value]> {
        let (given, most) = (positional.len(), usize::from(self.positional));
        slots[..most].iter_mut().zip(&mut positional).for_each(|(slot, value)| *slot = value);
        if given > most {
            if !self.has_extra_positional {
                return Err(self.wrong_count(given));
            }
            slots[most] = heap.tuple_of(positional)?;
        }
        for (key, value) in named {
            let keyword = heap.expect_str(key, "keywords ")?;
            match self.slot_named(keyword) {
                Some(slot) if slots[slot].is_missing() => slots[slot] = value,
                Some(_) => raise!(TypeError, "{}() got multiple values for argument '{keyword}'", self.name),
                None if self.has_extra_keywords => {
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
            return Err(self.wrong_count(given));
        }
        Ok(&slots[..self.slots()])
    }

    #[cold]
    fn wrong_count(&self, given: usize) -> Fault {
        let receiver = usize::from(self.has_receiver);
        let (least, most) = (self.required() - receiver, usize::from(self.positional) - receiver);
        let (bound, count) = match given.saturating_sub(receiver) {
            _ if least == most && !self.has_extra_positional => ("exactly", most),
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
    (first, second, later): (Value, Value, &[Value; MAX_SLOTS - 2]),
    code: impl FnOnce(&mut Heap, [Value; N]) -> Result<Value>,
) -> Result<Value> {
    let slot = |index| match index {
        0 => first,
        1 => second,
        _ => later[index - 2],
    };
    code(heap, std::array::from_fn(slot))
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
        use $crate::exec::library::native::{Body, PureBody, pure_slots, run_pure};
        let body = PureBody(|heap, first, second, later| run_pure(heap, (first, second, later), $code));
        (Body::Pure(body), pure_slots($code))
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
