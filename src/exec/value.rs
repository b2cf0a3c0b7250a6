//! A value: a tag and one word, copied freely. Anything larger lives in the heap.

use std::ops::Range;

use num_bigint::BigInt;

use super::{
    heap::{Class, Generator, Id, Instance, LazyIterator, List, Table},
    library::NativeId,
    types::Type,
};

/// `==` on values is Python's `is`.
///
/// Every payload is one integer word, so that a value travels in two machine registers. The tag is
/// narrower than the payload on purpose: with equal widths LLVM merges a copy into one vector
/// load, which stalls when the halves were just stored apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::Zeroable)]
#[repr(u32)]
pub enum Value {
    /// An unbound variable or an omitted argument. A script never holds it.
    Missing,
    None,
    False,
    True,
    Ellipsis,
    Int(i64),
    Float(Float),
    Type(Type),
    /// A builtin function, unbound method or module.
    Native(NativeId),
    Str(Text),

    Tuple(Record),
    /// Start, stop and step, as `Int`s.
    Range(Record),
    /// Start, stop and step.
    Slice(Record),
    /// The function's number, None or an instance that holds its attributes, its default values, then
    /// its captured cells.
    Function(Record),
    /// A receiver and the callable that is bound to it.
    Method(Record),
    Cell(Record),
    /// A getter and a setter.
    Property(Record),
    StaticMethod(Record),
    ClassMethod(Record),
    /// A call of `agent`, `parallel` or `pipeline` that waits to be awaited.
    Pending(Record),
    /// A regular expression and its flags.
    Pattern(Record),
    Match(Record),

    /// An integer that does not fit an `Int`.
    Big(Id<BigInt>),
    Bytes(Id<Vec<u8>>),
    List(Id<List>),
    Dict(Id<Table>),
    Keys(Id<Table>),
    Values(Id<Table>),
    Items(Id<Table>),
    Set(Id<Table>),
    FrozenSet(Id<Table>),
    Iterator(Id<LazyIterator>),
    Generator(Id<Generator>),
    Coroutine(Id<Generator>),
    Class(Id<Class>),
    Instance(Id<Instance>),
}

const _: () = assert!(size_of::<Value>() == 16);

impl Value {
    #[inline(always)]
    pub fn float(value: f64) -> Self {
        Self::Float(Float(value.to_bits()))
    }

    #[inline(always)]
    pub fn is_missing(self) -> bool {
        matches!(self, Self::Missing)
    }

    /// The argument, unless it was omitted.
    #[inline(always)]
    pub fn given(self) -> Option<Self> {
        (!self.is_missing()).then_some(self)
    }

    /// The argument, unless it was omitted or is None.
    #[inline(always)]
    pub fn not_none(self) -> Option<Self> {
        (!matches!(self, Self::Missing | Self::None)).then_some(self)
    }

    #[inline(always)]
    pub fn or(self, default: Self) -> Self {
        if self.is_missing() { default } else { self }
    }

    /// An `int` or `bool` that fits a machine word.
    #[inline(always)]
    pub fn small_int(self) -> Option<i64> {
        match self {
            Self::Int(value) => Some(value),
            Self::True => Some(1),
            Self::False => Some(0),
            _ => None,
        }
    }

    pub fn is_int(self) -> bool {
        matches!(self, Self::Int(_) | Self::True | Self::False | Self::Big(_))
    }

    pub fn is_number(self) -> bool {
        self.is_int() || matches!(self, Self::Float(_))
    }

    /// Whether getting its next item may run script code.
    pub fn is_lazy(self) -> bool {
        matches!(self, Self::Iterator(_) | Self::Generator(_))
    }

    #[inline(always)]
    pub fn record_mut(&mut self) -> Option<&mut Record> {
        match self {
            Self::Tuple(record)
            | Self::Range(record)
            | Self::Slice(record)
            | Self::Function(record)
            | Self::Method(record)
            | Self::Cell(record)
            | Self::Property(record)
            | Self::StaticMethod(record)
            | Self::ClassMethod(record)
            | Self::Pending(record)
            | Self::Pattern(record)
            | Self::Match(record) => Some(record),
            _ => None,
        }
    }
}

impl From<bool> for Value {
    #[inline(always)]
    fn from(value: bool) -> Self {
        if value { Self::True } else { Self::False }
    }
}

impl From<usize> for Value {
    #[inline(always)]
    fn from(count: usize) -> Self {
        Self::Int(count as i64)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Float(u64);

impl Float {
    #[inline(always)]
    pub fn get(self) -> f64 {
        f64::from_bits(self.0)
    }
}

/// A run of bytes in the heap's text arena, so that a slice of a string copies nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Text(u64);

impl Text {
    pub const MAX_LENGTH: usize = (1 << 31) - 1;
    pub const EMPTY: Self = Self::new(0, 0, true);
    const ASCII: u64 = 1 << 63;

    #[inline(always)]
    pub const fn new(start: usize, length: usize, is_ascii: bool) -> Self {
        Self(start as u64 | (length as u64) << 32 | if is_ascii { Self::ASCII } else { 0 })
    }

    #[inline(always)]
    pub fn start(self) -> usize {
        self.0 as u32 as usize
    }

    /// In bytes.
    #[inline(always)]
    pub fn len(self) -> usize {
        (self.0 >> 32) as usize & Self::MAX_LENGTH
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline(always)]
    pub fn range(self) -> Range<usize> {
        self.start()..self.start() + self.len()
    }

    /// True only for ASCII, but a slice of other text may be ASCII without saying so.
    #[inline(always)]
    pub fn is_ascii(self) -> bool {
        self.0 & Self::ASCII != 0
    }

    /// The given bytes of this text, which must begin and end between characters.
    #[inline(always)]
    pub fn slice(self, bytes: Range<usize>) -> Self {
        Self::new(self.start() + bytes.start, bytes.end - bytes.start, self.is_ascii())
    }
}

/// A run of values in the heap's record arena, or among the stack's parked slots.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Record(u64);

impl Record {
    #[inline(always)]
    pub const fn new(start: usize, length: usize) -> Self {
        Self(if length == 0 { 0 } else { start as u64 | (length as u64) << 32 })
    }

    #[inline(always)]
    pub fn start(self) -> usize {
        self.0 as u32 as usize
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        (self.0 >> 32) as usize
    }

    #[inline(always)]
    pub fn range(self) -> Range<usize> {
        self.start()..self.start() + self.len()
    }
}
