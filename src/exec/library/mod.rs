//! Every name that a script can use without defining it. Each is declared once, in a table that the
//! interpreter calls through and that the checker and the language reference read.

mod builtins;
mod bytes;
mod bytes_as_text;
mod call_options;
mod dict;
mod iteration;
mod json;
mod list;
mod math;
mod native;
mod number;
mod objects;
mod re;
mod set;
mod sort;
mod string;
mod stubs;
mod workflow;
mod workflow_calls;

use std::sync::OnceLock;

pub use call_options::{read_options, strings};
pub use json::to_text as to_json;
use native::Members;
pub use native::{Body, Native};
pub use re::RegexCache;
pub use stubs::stubs;
pub use workflow::native_of;

use super::{
    text::regex::{Regex, RegexError, flag},
    types::Type,
    value::Value,
};
use crate::frontend::Library;

static TABLES: &[&Members] = &[
    &workflow::GLOBALS,
    &workflow::PACKAGE,
    &workflow::RUN,
    &builtins::GLOBALS,
    &iteration::GLOBALS,
    &number::GLOBALS,
    &dict::GLOBALS,
    &string::search::METHODS,
    &string::split::METHODS,
    &string::transform::METHODS,
    &string::transform::FUNCTIONS,
    &string::classify::METHODS,
    &string::template::METHODS,
    &list::LIST,
    &list::SEQUENCE,
    &list::RANGE,
    &list::SLICE,
    &list::SUBSCRIPTABLE,
    &dict::DICT,
    &dict::DICT_FUNCTIONS,
    &dict::COUNTER,
    &dict::COUNTER_FUNCTIONS,
    &dict::DEFAULT_DICT,
    &dict::DEFAULT_DICT_FUNCTIONS,
    &set::SET,
    &set::ANY_SET,
    &set::SET_LIKE,
    &bytes::METHODS,
    &bytes_as_text::METHODS,
    &bytes::FUNCTIONS,
    &bytes::STR,
    &number::INT,
    &number::INT_FUNCTIONS,
    &number::FLOAT,
    &number::FLOAT_FUNCTIONS,
    &objects::OBJECT,
    &objects::EXCEPTION,
    &objects::STOP_ITERATION,
    &objects::GENERATOR,
    &objects::PROPERTY,
    &json::MODULE,
    &json::DECODE_ERROR,
    &json::CONSTRUCTORS,
    &math::MODULE,
    &re::MODULE,
    &re::PATTERN,
    &re::found::METHODS,
    &re::ERROR,
    &re::CONSTRUCTORS,
    &re::SCANNER,
];

/// Exception types that a module owns rather than the global namespace, and second names.
const MODULE_EXCEPTIONS: [(&str, &str, Type); 4] = [
    ("", "IOError", Type::OSError),
    ("json", "JSONDecodeError", Type::JSONDecodeError),
    ("re", "error", Type::PatternError),
    ("re", "PatternError", Type::PatternError),
];

/// The place of a builtin in the tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NativeId(usize);

impl NativeId {
    #[inline]
    pub fn get(self) -> &'static Native {
        &TABLES[self.0 >> 16].natives[self.0 & 0xffff]
    }
}

fn members_of(owner: &str) -> impl Iterator<Item = (NativeId, &'static Native)> {
    let tables = TABLES.iter().enumerate().filter(move |(_, table)| table.owners.contains(&owner));
    tables.flat_map(|(number, table)| (number << 16..).map(NativeId).zip(table.natives))
}

pub fn find(owner: &str, name: &str) -> Option<NativeId> {
    members_of(owner).find(|(_, native)| native.name == name).map(|(id, _)| id)
}

/// A method or attribute of a type or of one of its bases.
pub fn member(kind: Type, name: &str) -> Option<NativeId> {
    kind.ancestry().find_map(|kind| find(kind.name(), name))
}

/// What calling a type runs: the builtin of its name, which is global unless a module owns the type.
pub fn constructor(kind: Type) -> Option<&'static Native> {
    static FOUND: [OnceLock<Option<&Native>>; Type::ALL.len()] = [const { OnceLock::new() }; _];
    *FOUND[kind as usize].get_or_init(|| {
        find("", kind.name()).or_else(|| find("constructors", kind.name())).map(NativeId::get)
    })
}

/// What calling a builtin or a built-in type runs.
#[inline]
pub fn native_of_value(callee: Value) -> Option<&'static Native> {
    match callee {
        Value::Native(id) => Some(id.get()),
        Value::Type(kind) => constructor(kind),
        _ => None,
    }
}

fn bound_types(owner: &str) -> impl Iterator<Item = (&'static str, Type)> {
    let is_global =
        |kind: &Type| MODULE_EXCEPTIONS.iter().all(|(module, _, owned)| module.is_empty() || owned != kind);
    let globals = Type::ALL
        .iter()
        .copied()
        .filter(move |kind| owner.is_empty() && kind.is_exception())
        .filter(is_global);
    let owned = MODULE_EXCEPTIONS.into_iter().filter(move |(module, ..)| *module == owner);
    globals.map(|kind| (kind.name(), kind)).chain(owned.map(|(_, name, kind)| (name, kind)))
}

/// The type that a bound name stands for, if it is one.
pub fn bound_type(owner: &str, name: &str) -> Option<Type> {
    let constructible = Type::named(name)
        .filter(|&kind| owner.is_empty() && !kind.is_exception() && constructor(kind).is_some());
    constructible.or_else(|| bound_types(owner).find(|(bound, _)| *bound == name).map(|(_, kind)| kind))
}

/// The names that the interpreter binds.
pub struct Builtins;

#[cfg(test)]
impl Builtins {
    /// The global namespace as `""`, the modules, and the types that have members of their own.
    pub fn owners(&self) -> Vec<&'static str> {
        let mut owners = Vec::new();
        for &owner in TABLES.iter().flat_map(|table| table.owners) {
            let has_values = owner.is_empty() || Type::named(owner).is_some() || find("", owner).is_some();
            if has_values && !owners.contains(&owner) {
                owners.push(owner);
            }
        }
        owners
    }

    /// What an owner declares itself, without what it inherits and without exception types.
    pub fn own_declarations(&self, owner: &str) -> Vec<&'static str> {
        members_of(owner).map(|(_, native)| native.declaration).collect()
    }
}

/// An owner, then the types that it derives from.
fn owners(owner: &str) -> impl Iterator<Item = &str> {
    let bases = Type::named(owner).into_iter().flat_map(Type::ancestry).skip(1);
    std::iter::once(owner).chain(bases.map(|base| -> &str { base.name() }))
}

impl Library for Builtins {
    fn declaration(&self, owner: &str, name: &str) -> Option<&'static str> {
        let native = owners(owner).find_map(|owner| find(owner, name)).map(|id| id.get().declaration);
        native.or_else(|| bound_type(owner, name)?.exception_declaration())
    }

    fn names(&self, owner: &str) -> Vec<&'static str> {
        let natives = owners(owner).flat_map(members_of).map(|(_, native)| native.name);
        let mut names: Vec<_> = natives.chain(bound_types(owner).map(|(name, _)| name)).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    fn pattern_error(&self, pattern: &str, is_verbose: bool) -> Option<String> {
        match Regex::new(pattern, if is_verbose { flag::VERBOSE } else { 0 }) {
            Err(RegexError::Syntax(message, _)) => Some(message),
            _ => None,
        }
    }

    fn has_member(&self, name: &str) -> bool {
        let of_types = TABLES.iter().filter(|table| Type::named(table.owners[0]).is_some());
        of_types.flat_map(|table| table.natives).any(|native| native.name == name)
    }
}
