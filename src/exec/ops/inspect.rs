//! What a value is: its type, truth and length, and its contents where a type is required.

use std::borrow::Cow;

use num_bigint::BigInt;
use num_traits::{Signed, ToPrimitive};

use crate::exec::{
    fault::{Fault, Result, fault, raise},
    heap::{Flavor, Heap, Id, Instance, Table},
    types::Type,
    value::{Text, Value},
};

impl Heap {
    /// The built-in type that the value's methods come from.
    #[inline(always)]
    pub fn kind(&self, value: Value) -> Type {
        if let Value::Str(_) = value { Type::Str } else { self.kind_of_any(value) }
    }

    fn kind_of_any(&self, value: Value) -> Type {
        match value {
            Value::Str(_) => Type::Str,
            Value::List(_) => Type::List,
            Value::Dict(table) => match self[table].flavor {
                Flavor::Plain => Type::Dict,
                Flavor::Counter => Type::Counter,
                Flavor::Default(_) => Type::DefaultDict,
            },
            Value::Missing | Value::None | Value::Cell(_) => Type::None,
            Value::False | Value::True => Type::Bool,
            Value::Ellipsis => Type::Ellipsis,
            Value::Int(_) | Value::Big(_) => Type::Int,
            Value::Float(_) => Type::Float,
            Value::Type(_) | Value::Class(_) => Type::Meta,
            Value::Native(id) if id.get().is_module() => Type::Module,
            Value::Native(_) => Type::Builtin,
            Value::Tuple(_) => Type::Tuple,
            Value::Range(_) => Type::Range,
            Value::Slice(_) => Type::Slice,
            Value::Function(_) => Type::Function,
            Value::Method(method) if matches!(self[method][1], Value::Native(_)) => Type::Builtin,
            Value::Method(_) => Type::Method,
            Value::Property(_) => Type::Property,
            Value::StaticMethod(_) => Type::StaticMethod,
            Value::ClassMethod(_) => Type::ClassMethod,
            Value::Pending(_) | Value::Coroutine(_) => Type::Coroutine,
            Value::Pattern(_) => Type::Pattern,
            Value::Match(_) => Type::Match,
            Value::Bytes(_) => Type::Bytes,
            Value::Keys(_) => Type::Keys,
            Value::Values(_) => Type::Values,
            Value::Items(_) => Type::Items,
            Value::Set(_) => Type::Set,
            Value::FrozenSet(_) => Type::FrozenSet,
            Value::Iterator(iterator) => self[iterator].kind(),
            Value::Generator(_) => Type::Generator,
            Value::Instance(instance) => self.instance_kind(instance),
        }
    }

    #[inline(never)]
    fn instance_kind(&self, instance: Id<Instance>) -> Type {
        self.builtin_base(self[instance].class)
    }

    /// The first built-in type among a class and its bases.
    pub fn builtin_base(&self, class: Value) -> Type {
        let builtin = |class| if let Value::Type(kind) = class { Some(kind) } else { None };
        self.ancestry(class).find_map(builtin).unwrap_or(Type::Object)
    }

    /// `type(value)`
    pub fn class_of(&self, value: Value) -> Value {
        match value {
            Value::Instance(instance) => self[instance].class,
            _ => Value::Type(self.kind(value)),
        }
    }

    /// A class, then its bases.
    pub fn ancestry(&self, class: Value) -> impl Iterator<Item = Value> {
        std::iter::successors(Some(class), |&class| match class {
            Value::Class(class) => Some(self[class].base),
            Value::Type(kind) => kind.base().map(Value::Type),
            _ => None,
        })
    }

    pub fn is_instance(&self, value: Value, class: Value) -> bool {
        self.ancestry(self.class_of(value)).any(|ancestor| ancestor == class)
    }

    pub fn class_name(&self, class: Value) -> &str {
        match class {
            Value::Class(class) => &self.program.names[self[class].name.index()],
            Value::Type(kind) => kind.name(),
            _ => "?",
        }
    }

    /// As error messages spell it.
    pub fn type_name(&self, value: Value) -> &str {
        match self.class_of(value) {
            Value::Type(Type::DefaultDict) => "collections.defaultdict",
            Value::Type(Type::Pattern) => "re.Pattern",
            Value::Type(Type::Match) => "re.Match",
            class => self.class_name(class),
        }
    }

    pub fn is_callable(&self, value: Value) -> bool {
        matches!(
            self.kind(value),
            Type::Function | Type::Builtin | Type::Method | Type::Meta | Type::StaticMethod
        )
    }

    #[inline(always)]
    pub fn truth(&self, value: Value) -> bool {
        match value {
            Value::True => true,
            Value::False | Value::None | Value::Missing => false,
            Value::Int(value) => value != 0,
            Value::Str(text) => !text.is_empty(),
            Value::List(list) => !self[list].is_empty(),
            Value::Dict(table) => !self[table].is_empty(),
            _ => self.truth_of_other(value),
        }
    }

    fn truth_of_other(&self, value: Value) -> bool {
        match value {
            Value::Float(value) => value.get() != 0.0,
            _ => self.known_length(value) != Some(0),
        }
    }

    #[inline]
    pub fn known_length(&self, value: Value) -> Option<u64> {
        let length = match value {
            Value::List(list) => self[list].len(),
            Value::Str(text) => self.char_count(text),
            Value::Tuple(items) => items.len(),
            Value::Dict(table)
            | Value::Keys(table)
            | Value::Values(table)
            | Value::Items(table)
            | Value::Set(table)
            | Value::FrozenSet(table) => self[table].len(),
            Value::Bytes(bytes) => self[bytes].len(),
            Value::Range(range) => return Some(self.range(range).len()),
            _ => return None,
        };
        Some(length as u64)
    }

    pub fn length(&self, value: Value) -> Result<i64> {
        self.known_length(value)
            .and_then(|length| length.try_into().ok())
            .ok_or_else(|| self.no_length(value))
    }

    #[cold]
    fn no_length(&self, value: Value) -> Fault {
        match value {
            Value::Range(_) => fault!(OverflowError, "Python int too large to convert to C ssize_t"),
            _ => fault!(TypeError, "object of type '{}' has no len()", self.type_name(value)),
        }
    }

    /// The items of a list or tuple.
    #[inline(always)]
    pub fn sequence(&self, value: Value) -> Option<&[Value]> {
        match value {
            Value::List(list) => Some(&self[list]),
            Value::Tuple(items) => Some(&self[items]),
            _ => None,
        }
    }

    /// An argument that must be a string; `role` begins the error, as in `replace() argument 1 `.
    /// Whoever takes a string may scan it, so this burns fuel by its size.
    #[inline(always)]
    pub fn expect_text(&self, value: Value, role: &str) -> Result<Text> {
        let Value::Str(text) = value else { return Err(self.wrong_type(value, role, "str")) };
        self.budget.burn(text.len() >> 6);
        Ok(text)
    }

    #[inline(always)]
    pub fn expect_str(&self, value: Value, role: &str) -> Result<&str> {
        self.expect_text(value, role).map(|text| &self[text])
    }

    #[cold]
    pub fn wrong_type(&self, value: Value, role: &str, expected: &str) -> Fault {
        let found = if value == Value::None && !role.is_empty() { "None" } else { self.type_name(value) };
        fault!(TypeError, "{role}must be {expected}, not {found}")
    }

    /// An argument that must be an integer of machine size.
    #[inline(always)]
    pub fn expect_int(&self, value: Value) -> Result<i64> {
        value.small_int().ok_or_else(|| self.not_an_int(value))
    }

    #[cold]
    fn not_an_int(&self, value: Value) -> Fault {
        match value {
            Value::Big(_) => fault!(OverflowError, "Python int too large to convert to C ssize_t"),
            _ => fault!(TypeError, "'{}' object cannot be interpreted as an integer", self.type_name(value)),
        }
    }

    pub fn expect_big(&self, value: Value) -> Result<Cow<'_, BigInt>> {
        match value {
            Value::Big(big) => {
                self.budget.burn(self[big].bits() as usize >> 9);
                Ok(Cow::Borrowed(&self[big]))
            }
            _ => self.expect_int(value).map(|small| Cow::Owned(small.into())),
        }
    }

    /// An integer, with a big one taken as the nearest that fits.
    #[inline(always)]
    pub fn clamped_int(&self, value: Value) -> Option<i64> {
        match value {
            Value::Big(big) => Some(if self[big].is_negative() { -i64::MAX } else { i64::MAX }),
            _ => value.small_int(),
        }
    }

    #[inline]
    pub fn expect_float(&self, value: Value) -> Result<f64> {
        match value {
            Value::Float(value) => Ok(value.get()),
            Value::Big(big) => (self[big].to_f64().filter(|value| value.is_finite()))
                .ok_or_else(|| fault!(OverflowError, "int too large to convert to float")),
            _ => match value.small_int() {
                Some(small) => Ok(small as f64),
                None => raise!(TypeError, "must be real number, not {}", self.type_name(value)),
            },
        }
    }

    /// The table of a set or frozenset.
    #[inline(always)]
    pub fn set_table(value: Value) -> Option<Id<Table>> {
        match value {
            Value::Set(table) | Value::FrozenSet(table) => Some(table),
            _ => None,
        }
    }
}
