//! The tests of `match` patterns and of `except` clauses.

use crate::exec::{
    fault::{Result, raise},
    heap::Heap,
    types::Type,
    value::Value,
};

impl Heap {
    /// Whether the subject is a list, tuple or range of `length` items, or `at_least` that.
    #[inline(never)]
    pub fn matches_sequence(&self, subject: Value, length: u16, at_least: bool) -> bool {
        let found = match subject {
            Value::List(_) | Value::Tuple(_) | Value::Range(_) => self.known_length(subject),
            _ => None,
        };
        found.is_some_and(|found| found == u64::from(length) || (at_least && found > u64::from(length)))
    }

    #[inline(never)]
    pub fn matches_class(&self, subject: Value, class: Value, positional: u8) -> Result<bool> {
        use Type::{Bool, Bytes, Dict, Float, FrozenSet, Int, List, Set, Str, Tuple};
        if !matches!(class, Value::Type(_) | Value::Class(_)) {
            raise!(TypeError, "called match pattern must be a class");
        }
        let matches_itself = matches!(
            class,
            Value::Type(Bool | Bytes | Dict | Float | FrozenSet | Int | List | Set | Str | Tuple)
        );
        let (matched, allowed) = (self.is_instance(subject, class), u8::from(matches_itself));
        if matched && positional > allowed {
            let (name, plural) = (self.class_name(class), if allowed == 1 { "" } else { "s" });
            raise!(
                TypeError,
                "{name}() accepts {allowed} positional sub-pattern{plural} ({positional} given)"
            );
        }
        Ok(matched)
    }

    #[inline(never)]
    pub fn catches(&self, classes: Value, exception: Value) -> Result<bool> {
        let single = [classes];
        let classes = if let Value::Tuple(classes) = classes { &self[classes] } else { &single };
        if !classes.iter().all(|&class| self.builtin_base(class).is_exception()) {
            raise!(TypeError, "catching classes that do not inherit from BaseException is not allowed");
        }
        Ok(classes.iter().any(|&class| self.is_instance(exception, class)))
    }
}
