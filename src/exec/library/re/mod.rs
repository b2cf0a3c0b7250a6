//! Regular expressions.

use super::native::members;
use crate::exec::{
    fault::{Result, raise},
    heap::Heap,
    value::{Record, Value},
};

members!(MODULE: functions of ["re"] {});

#[derive(Default)]
pub struct RegexCache {}

impl Heap {
    pub fn match_group(&mut self, _found: Record, _group: Value) -> Result<Value> {
        raise!(IndexError, "no such group")
    }

    pub fn regex_repr(&self, value: Value) -> Result<String> {
        Ok(format!("<{} object>", self.type_name(value)))
    }
}
