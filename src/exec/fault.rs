//! Why an operation did not produce a value.

use super::{ops::WantedText, types::Type, value::Value};

pub type Result<T, E = Fault> = std::result::Result<T, E>;

/// Boxed, so that a `Result<Value>` stays as small as a value.
#[derive(Debug)]
pub struct Fault(pub Box<Cause>);

#[derive(Debug)]
pub enum Cause {
    /// An exception that has no object yet. Making one needs `&mut Heap`; raising one does not.
    Message(Type, String),
    /// The same, with a value as its only argument, or `Missing` for none.
    Argument(Type, Value),
    Raised(Value),
    /// A builtin that cannot run script code was handed this lazy iterator. It is called again
    /// with a list of the items, so it must not have changed anything yet.
    NeedsItems(Value),
    /// Printing met instances with a `__str__` or `__repr__` of their own. See `Vm::printing`.
    NeedsTexts(Vec<WantedText>),
    /// These two end the run; no `except` or `finally` sees them.
    OutOfMemory,
    Interrupted,
}

impl Fault {
    #[cold]
    pub fn new(kind: Type, message: impl Into<String>) -> Self {
        Cause::Message(kind, message.into()).into()
    }

    #[cold]
    pub fn missing_key(key: Value) -> Self {
        Cause::Argument(Type::KeyError, key).into()
    }

    /// An exception without arguments.
    pub fn bare(kind: Type) -> Self {
        Cause::Argument(kind, Value::Missing).into()
    }

    pub fn needs_texts(&self) -> bool {
        matches!(*self.0, Cause::NeedsTexts(_))
    }

    pub fn is_fatal(&self) -> bool {
        matches!(*self.0, Cause::OutOfMemory | Cause::Interrupted)
    }
}

impl From<Cause> for Fault {
    #[cold]
    fn from(cause: Cause) -> Self {
        Self(Box::new(cause))
    }
}

/// `fault!(TypeError, "bad {thing}")`
macro_rules! fault {
    ($kind:ident, $($message:tt)+) => {
        $crate::exec::fault::Fault::new($crate::exec::types::Type::$kind, format!($($message)+))
    };
}

/// Returns `Err(fault!(...))`.
macro_rules! raise {
    ($($fault:tt)+) => {
        return Err($crate::exec::fault::fault!($($fault)+))
    };
}

pub(super) use {fault, raise};
