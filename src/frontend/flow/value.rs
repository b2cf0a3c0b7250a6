//! What is known of a value without running the script.

use std::mem::discriminant;

use smallvec::{SmallVec, smallvec};

use super::Text;
use crate::frontend::Span;

/// The number of the latest answer that may have had a say in something; 0 for none.
pub type Taint = u32;

/// More different strings than this are just "a string".
const MAX_TEXTS: usize = 16;

/// One thing that a value may be. A number in it is a place in the analysis's tables.
#[derive(Clone, Debug, PartialEq)]
pub enum Atom {
    Unknown,
    None,
    /// The None that the `parallel` or `pipeline` here gives for a branch that fails.
    Dropped(Span),
    Bool(Option<bool>),
    Int(Option<i64>),
    Str(Text),
    /// Anything that can be iterated and is no dict or string, with the name of its type.
    List(usize, &'static str),
    Dict(usize, &'static str),
    /// A value of another of the library's types, such as `float`.
    Other(&'static str),
    Function(usize),
    Builtin {
        declaration: &'static str,
        is_global: bool,
    },
    Module(&'static str),
    /// A call that starts when it is awaited.
    Pending(usize),
    /// One of the script's classes, as the dict of its members.
    Class(usize),
    /// The dicts of its own attributes and of its class's members.
    Instance {
        attributes: usize,
        class: usize,
    },
}

/// The type name of a sequence whose real type is not tracked, such as the result of `zip`.
pub const ITERATOR: &str = "iterator";
/// The type name of what `keys`, `values` and `items` give.
pub const DICT_VIEW: &str = "dict view";
/// The type name of a built-in type's method that is not called at once.
pub const METHOD: &str = "method";
/// The type name of whatever `except` binds.
pub const EXCEPTION: &str = "exception";

impl Atom {
    pub fn type_name(&self) -> Option<&'static str> {
        Some(match self {
            Self::Unknown => return None,
            Self::None | Self::Dropped(_) => "None",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Str(_) => "str",
            Self::List(_, name) | Self::Dict(_, name) | Self::Other(name) => name,
            Self::Function(_) | Self::Builtin { .. } => "function",
            Self::Module(_) => "module",
            Self::Pending(_) => "coroutine",
            Self::Class(_) => "class",
            Self::Instance { .. } => "instance",
        })
    }

    pub fn is_none(&self) -> bool {
        matches!(self, Self::None | Self::Dropped(_))
    }

    pub fn is_callable(&self) -> bool {
        matches!(self, Self::Function(_) | Self::Builtin { .. } | Self::Class(_) | Self::Other(METHOD))
    }

    pub fn is_str(&self) -> bool {
        matches!(self, Self::Str(_))
    }

    pub fn is_prose(&self) -> bool {
        matches!(self, Self::Str(Text::Prose { .. }))
    }

    /// Whether `main` may return it.
    pub fn is_result(&self) -> bool {
        matches!(self, Self::Str(_) | Self::Dict(..) | Self::List(_, "list") | Self::Other("Counter"))
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Bool(_) | Self::Int(_) | Self::Other("float"))
    }

    fn widened(&self) -> Self {
        match self {
            Self::Bool(_) => Self::Bool(None),
            Self::Int(_) => Self::Int(None),
            Self::Str(Text::Pattern(_)) => Self::Str(Text::Unknown),
            other => other.clone(),
        }
    }
}

/// One of its atoms. With none, it is the value of a variable that is not bound yet.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Value {
    pub atoms: SmallVec<[Atom; 2]>,
    /// For a container, this covers which container it is, and not what it holds.
    pub taint: Taint,
    /// The agent run that this is the answer of, until it passes through a variable.
    pub answer: Option<u32>,
}

impl From<Atom> for Value {
    fn from(atom: Atom) -> Self {
        Self { atoms: smallvec![atom], taint: 0, answer: None }
    }
}

impl Value {
    pub fn unknown() -> Self {
        Atom::Unknown.into()
    }

    pub fn any_str() -> Self {
        Atom::Str(Text::Unknown).into()
    }

    pub fn any_number() -> Self {
        Self::from(Atom::Int(None)).or(Atom::Other("float"))
    }

    pub fn of_str(pattern: &str) -> Self {
        Atom::Str(Text::new(pattern)).into()
    }

    pub fn tainted(mut self, taint: Taint) -> Self {
        self.taint = self.taint.max(taint);
        self
    }

    pub fn or_unknown(self) -> Self {
        if self.atoms.is_empty() { self.or(Atom::Unknown) } else { self }
    }

    pub fn or(mut self, atom: Atom) -> Self {
        self.add(atom);
        self
    }

    pub fn add(&mut self, atom: Atom) {
        if self.atoms.contains(&atom) {
            return;
        }
        let is_alike = |other: &Atom| discriminant(other) == discriminant(&atom);
        let alike = self.atoms.iter().filter(|other| is_alike(other)).count();
        let is_full = match atom {
            Atom::Bool(_) | Atom::Int(_) | Atom::Dropped(_) => alike > 0,
            Atom::Str(_) => alike >= MAX_TEXTS,
            _ => false,
        };
        if is_full {
            self.atoms.retain(|other| !is_alike(other));
        }
        self.atoms.push(if is_full { atom.widened() } else { atom });
    }

    pub fn map(&self, change: impl Fn(&Atom) -> Option<Atom>) -> Self {
        let mut mapped = Self { atoms: SmallVec::new(), ..*self };
        self.atoms.iter().filter_map(change).for_each(|atom| mapped.add(atom));
        mapped
    }

    /// With the types of its constants in their place.
    pub fn widened(&self) -> Self {
        self.map(|atom| Some(atom.widened()))
    }

    pub fn without_none(&self) -> Self {
        self.map(|atom| (!atom.is_none()).then(|| atom.clone()))
    }

    /// After the script has looked for failed branches in some way.
    pub fn vouched_for(&self) -> Self {
        self.map(|atom| Some(if atom.is_none() { Atom::None } else { atom.clone() }))
    }

    pub fn only(&self) -> Option<&Atom> {
        if let [atom] = &self.atoms[..] { Some(atom) } else { None }
    }

    pub fn exact_str(&self) -> Option<&str> {
        if let Some(Atom::Str(text)) = self.only() { text.exact() } else { None }
    }

    /// Whether it is a string, or a branch's None, and is not written out in the script.
    pub fn is_computed_str(&self) -> bool {
        self.any(Atom::is_str)
            && self.all(|atom| atom.is_none() || matches!(atom, Atom::Str(text) if text.exact().is_none()))
    }

    /// Whether it may be the answer of an agent without a schema, and nothing that it may be is unknown.
    pub fn may_be_prose(&self) -> bool {
        self.any(Atom::is_prose) && !self.any(|atom| *atom == Atom::Unknown)
    }

    pub fn exact_int(&self) -> Option<i64> {
        if let Some(Atom::Int(number)) = self.only() { *number } else { None }
    }

    pub fn texts(&self) -> impl Iterator<Item = &Text> {
        self.atoms.iter().filter_map(|atom| if let Atom::Str(text) = atom { Some(text) } else { None })
    }

    pub fn all(&self, test: impl Fn(&Atom) -> bool) -> bool {
        !self.atoms.is_empty() && self.atoms.iter().all(test)
    }

    pub fn any(&self, test: impl Fn(&Atom) -> bool) -> bool {
        self.atoms.iter().any(test)
    }

    /// The value's type, if it is certain not to pass `test`. A call that lacks its `await` and a
    /// branch's None have lints of their own, and count for nothing here.
    pub fn misfit(&self, test: impl Fn(&Atom) -> bool) -> Option<&'static str> {
        if self.any(|atom| matches!(atom, Atom::Unknown | Atom::Pending(_)) || test(atom)) {
            return None;
        }
        let telling = self.atoms.iter().find(|atom| !atom.is_none());
        telling.or(self.only().filter(|atom| **atom == Atom::None))?.type_name()
    }
}

/// A value with the place where it is written.
#[derive(Clone, Debug, Default)]
pub struct Operand {
    pub value: Value,
    pub span: Span,
}
