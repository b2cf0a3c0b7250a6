//! The pooled objects that are not containers.

use num_bigint::BigInt;
use smallvec::SmallVec;

use super::{Pooled, Trace};
use crate::{
    exec::{
        types::Type,
        value::{Record, Value},
    },
    ir::{FunctionId, NameId, Reg},
};

/// A place in an iterable. What `position` means depends on `source`.
#[derive(Clone, Copy)]
pub struct Cursor {
    pub source: Value,
    pub position: i64,
}

/// What `iter`, `reversed`, `enumerate`, `zip`, `map` and `filter` return. An inner iterator is an
/// `Iterator` or `Generator` value, and several are a tuple of those.
#[derive(Clone, Copy, Default)]
pub enum LazyIterator {
    #[default]
    Exhausted,
    Plain(Cursor),
    Reversed {
        sequence: Value,
        remaining: i64,
    },
    Enumerate {
        inner: Value,
        count: Value,
    },
    /// `enumerate` of a container, which needs no iterator of its own.
    EnumerateOfContainer {
        cursor: Cursor,
        count: i64,
    },
    /// `zip` of containers. The tuple has a source and a position for each.
    ZipOfContainers {
        cursors: Value,
    },
    Zip {
        inners: Value,
        strict: bool,
    },
    Map {
        function: Value,
        inners: Value,
    },
    Filter {
        function: Value,
        inner: Value,
    },
    /// `iter(function, sentinel)`
    Calls {
        function: Value,
        sentinel: Value,
    },
}

impl LazyIterator {
    /// Whether it draws on other iterators or on a function, and so may run script code.
    pub fn is_adapter(&self) -> bool {
        matches!(
            self,
            Self::Enumerate { .. }
                | Self::Zip { .. }
                | Self::Map { .. }
                | Self::Filter { .. }
                | Self::Calls { .. }
        )
    }

    /// What a `map` or `filter` calls.
    #[inline(always)]
    pub fn function(&self) -> Value {
        match *self {
            Self::Map { function, .. } | Self::Filter { function, .. } => function,
            _ => Value::None,
        }
    }

    pub fn kind(&self) -> Type {
        match self {
            Self::Exhausted | Self::Plain(_) | Self::Calls { .. } => Type::Iterator,
            Self::Reversed { .. } => Type::Reversed,
            Self::Enumerate { .. } | Self::EnumerateOfContainer { .. } => Type::Enumerate,
            Self::Zip { .. } | Self::ZipOfContainers { .. } => Type::Zip,
            Self::Map { .. } => Type::Map,
            Self::Filter { .. } => Type::Filter,
        }
    }
}

impl Trace for LazyIterator {
    fn trace(&mut self, visit: &mut impl FnMut(&mut Value)) {
        match self {
            Self::Exhausted => {}
            Self::Plain(Cursor { source: only, .. })
            | Self::Reversed { sequence: only, .. }
            | Self::EnumerateOfContainer { cursor: Cursor { source: only, .. }, .. }
            | Self::ZipOfContainers { cursors: only }
            | Self::Zip { inners: only, .. } => visit(only),
            Self::Enumerate { inner: first, count: second }
            | Self::Map { function: first, inners: second }
            | Self::Filter { function: first, inner: second }
            | Self::Calls { function: first, sentinel: second } => {
                visit(first);
                visit(second);
            }
        }
    }
}

impl Pooled for LazyIterator {
    fn owned_bytes(&self) -> usize {
        0
    }
}

/// An instruction of the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site {
    pub function: FunctionId,
    pub position: u32,
}

/// A generator or coroutine.
#[derive(Clone, Copy, Default)]
pub struct Generator {
    pub function: FunctionId,
    /// Its part of the stack's parked slots: the generator itself, then its registers.
    pub slots: Record,
    pub progress: Progress,
}

impl Generator {
    /// The place of its first register.
    #[inline(always)]
    pub fn base(&self) -> usize {
        self.slots.start() + 1
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Progress {
    Fresh,
    /// `to` takes the value that is sent in.
    Suspended {
        next: u32,
        to: Reg,
    },
    Running,
    #[default]
    Finished,
}

impl Trace for Generator {
    /// The collector reaches its registers through [`Generator::slots`].
    fn trace(&mut self, _: &mut impl FnMut(&mut Value)) {}
}

impl Pooled for Generator {
    fn owned_bytes(&self) -> usize {
        self.slots.len() * size_of::<Value>()
    }

    fn occupied_bytes(&self) -> usize {
        self.owned_bytes()
    }
}

/// Objects have few attributes, so a scan beats a hash.
#[derive(Default)]
pub struct Attributes(Vec<(NameId, Value)>);

impl Attributes {
    #[inline(always)]
    pub fn get(&self, name: NameId) -> Option<Value> {
        self.0.iter().find(|(known, _)| *known == name).map(|&(_, value)| value)
    }

    /// Changes an attribute that exists.
    #[inline(always)]
    pub fn replace(&mut self, name: NameId, value: Value) -> bool {
        self.0.iter_mut().find(|(known, _)| *known == name).map(|entry| entry.1 = value).is_some()
    }

    pub fn set(&mut self, name: NameId, value: Value) {
        if !self.replace(name, value) {
            self.0.push((name, value));
        }
    }

    pub fn remove(&mut self, name: NameId) -> bool {
        self.0.iter().position(|(known, _)| *known == name).map(|position| self.0.remove(position)).is_some()
    }

    pub fn values(&self) -> impl Iterator<Item = Value> {
        self.0.iter().map(|&(_, value)| value)
    }

    fn trace(&mut self, visit: &mut impl FnMut(&mut Value)) {
        self.0.iter_mut().for_each(|(_, value)| visit(value));
    }

    pub fn owned_bytes(&self) -> usize {
        self.0.capacity() * size_of::<(NameId, Value)>()
    }
}

pub struct Class {
    pub name: NameId,
    /// A `Type` or a `Class`.
    pub base: Value,
    pub attributes: Attributes,
}

impl Default for Class {
    fn default() -> Self {
        Self { name: NameId(0), base: Value::None, attributes: Attributes::default() }
    }
}

impl Trace for Class {
    fn trace(&mut self, visit: &mut impl FnMut(&mut Value)) {
        visit(&mut self.base);
        self.attributes.trace(visit);
    }
}

impl Pooled for Class {
    fn owned_bytes(&self) -> usize {
        self.attributes.owned_bytes()
    }
}

/// An object of a script's class, or an exception.
pub struct Instance {
    /// A `Type` or a `Class`.
    pub class: Value,
    pub attributes: Attributes,
    pub exception: Option<Box<Exception>>,
}

pub struct Exception {
    /// A tuple.
    pub arguments: Value,
    /// Innermost first.
    pub traceback: SmallVec<[Site; 4]>,
    /// It stands for an agent's failure, which the host already knows of.
    pub is_reported: bool,
}

impl Default for Instance {
    fn default() -> Self {
        Self { class: Value::None, attributes: Attributes::default(), exception: None }
    }
}

impl Trace for Instance {
    fn trace(&mut self, visit: &mut impl FnMut(&mut Value)) {
        visit(&mut self.class);
        self.attributes.trace(visit);
        self.exception.iter_mut().for_each(|exception| visit(&mut exception.arguments));
    }
}

impl Pooled for Instance {
    /// The next instance gets the buffer of the attributes, which the script's own text bounds.
    fn release(&mut self) {
        self.attributes.0.clear();
        (self.class, self.exception) = (Value::None, None);
    }

    fn owned_bytes(&self) -> usize {
        let exception = self.exception.as_ref();
        self.attributes.owned_bytes()
            + exception.map_or(0, |exception| size_of::<Exception>() + size_of_val(&exception.traceback[..]))
    }
}

impl Trace for BigInt {
    fn trace(&mut self, _: &mut impl FnMut(&mut Value)) {}
}

impl Pooled for BigInt {
    fn owned_bytes(&self) -> usize {
        // With the room for more digits that arithmetic leaves.
        32 + (self.bits() / 8) as usize
    }
}

impl Trace for Vec<u8> {
    fn trace(&mut self, _: &mut impl FnMut(&mut Value)) {}
}

impl Pooled for Vec<u8> {
    fn owned_bytes(&self) -> usize {
        self.capacity()
    }
}
