//! Exceptions: making them, finding their handler, and describing those that have none.

use std::fmt::Write;

use super::Vm;
use crate::{
    exec::{
        Stop, StopReason,
        fault::{Cause, Fault, Result, fault},
        heap::{Attributes, Exception, Heap, Instance, MAX_DEPTH, Site},
        types::Type,
        value::Value,
    },
    frontend::printable,
    ir::{Function, Op, WrittenIn},
};

/// An exception that is raised again and again keeps no more of its way than this.
const MAX_TRACEBACK: usize = 2 * MAX_DEPTH;
/// Of a long traceback, this many frames are shown at each end.
const SHOWN_FRAMES: usize = 8;
const MAX_SHOWN_LINE: usize = 200;
const MAX_SHOWN_MESSAGE: usize = 8 << 10;

impl Heap {
    pub fn new_exception(&mut self, class: Value, arguments: &[Value]) -> Result<Value> {
        let exception = Exception {
            arguments: self.tuple(arguments)?,
            traceback: Default::default(),
            is_reported: false,
        };
        let instance =
            Instance { class, attributes: Attributes::default(), exception: Some(Box::new(exception)) };
        Ok(Value::Instance(self.allocate(instance)))
    }

    pub fn exception_mut(&mut self, value: Value) -> Option<&mut Exception> {
        let Value::Instance(instance) = value else { return None };
        self[instance].exception.as_deref_mut()
    }

    /// A `StopIteration` that got out of a generator would pass for its end.
    fn leaving_generator(&mut self, exception: Value) -> Result<Value> {
        match self.kind(exception) {
            Type::StopIteration => self.exception_of(fault!(RuntimeError, "generator raised StopIteration")),
            _ => Ok(exception),
        }
    }

    /// The object for a fault, unless it is one that ends the run.
    pub fn exception_of(&mut self, fault: Fault) -> Result<Value> {
        let (kind, argument) = match *fault.0 {
            Cause::Raised(exception) => return Ok(exception),
            Cause::Message(kind, ref message) => (kind, self.string(message)?),
            Cause::Argument(kind, argument) => (kind, argument),
            Cause::NeedsItems(_) => {
                (Type::TypeError, self.string("a list is needed here, not a lazy iterator")?)
            }
            Cause::NeedsTexts(_) => {
                (Type::RuntimeError, self.string("`__str__` and `__repr__` cannot run here")?)
            }
            Cause::OutOfMemory | Cause::Interrupted => return Err(fault),
        };
        self.new_exception(Value::Type(kind), argument.given().as_slice())
    }
}

impl Vm {
    /// Goes to the nearest handler above `floor`. A fatal fault leaves the frames for its traceback.
    #[cold]
    pub(super) fn unwind(&mut self, fault: Fault, floor: usize) -> Result<()> {
        let mut exception = self.heap.exception_of(fault)?;
        while self.stack.frames.len() > floor {
            let site = self.stack.frame().site(&self.program);
            let function = self.program.function(site.function);
            if let Some(adapter) =
                function.adapter_calls.iter().find(|adapter| adapter.call.0 == site.position)
                && self.heap.kind(exception) == Type::StopIteration
            {
                self.stack.frame().next = adapter.ended.0;
                return Ok(());
            }
            if function.is_in_inlined_generator(site.position as usize) {
                exception = self.heap.leaving_generator(exception)?;
            }
            let is_passed_on = matches!(
                self.program.code.ops[site.position as usize],
                Op::Reraise { .. } | Op::RaiseCurrent
            );
            if let Some(Exception { traceback, .. }) = self.heap.exception_mut(exception)
                && traceback.len() < MAX_TRACEBACK
                && !(is_passed_on && traceback.last().is_some_and(|last| last.function == site.function))
            {
                traceback.push(site);
            }
            if let Some(&handler) =
                function.handlers.iter().find(|region| region.contains(site.position as usize))
            {
                self.stack.frame().next = handler.end.0;
                self.set(handler.exception, exception);
                return Ok(());
            }
            if let Value::Generator(generator) = self.stack.pop_frame() {
                self.stack.retire(&mut self.heap, generator);
                exception = self.heap.leaving_generator(exception)?;
            }
        }
        Err(Cause::Raised(exception).into())
    }

    pub fn is_fault(&self, fault: &Fault, kind: Type) -> bool {
        match *fault.0 {
            Cause::Message(found, _) | Cause::Argument(found, _) => found.derives_from(kind),
            Cause::Raised(exception) => self.heap.is_instance(exception, Value::Type(kind)),
            _ => false,
        }
    }

    pub(super) fn is_raisable(&self, value: Value) -> bool {
        self.heap.builtin_base(value).is_exception() || self.heap.kind(value).is_exception()
    }

    /// The fault for `raise value`.
    pub fn raise(&mut self, value: Value) -> Fault {
        match value {
            _ if !self.is_raisable(value) => fault!(TypeError, "exceptions must derive from BaseException"),
            Value::Instance(_) => Cause::Raised(value).into(),
            class => {
                self.call(class, &[]).map_or_else(|fault| fault, |exception| Cause::Raised(exception).into())
            }
        }
    }

    pub(super) fn current_exception(&self) -> Fault {
        let mut handled = self.stack.frames.iter().rev().flat_map(|frame| {
            let regions = self.program.function(frame.function).handling.iter();
            (regions.filter(|region| region.contains(frame.site(&self.program).position as usize)))
                .filter_map(|region| self.stack[frame.base as usize + region.exception.index()].given())
        });
        handled.next().map_or_else(
            || fault!(RuntimeError, "No active exception to reraise"),
            |found| Cause::Raised(found).into(),
        )
    }

    /// In the source of the site's own function, if it has one.
    pub(super) fn line_of(&self, site: Site) -> Option<u32> {
        let source = self.program.source_of(self.program.function(site.function))?;
        Some(source.line_of(self.program.code.offsets[site.position as usize]))
    }

    /// `KeyError: 'name'`, and the way that the exception took.
    pub(super) fn describe(&mut self, exception: Value) -> Result<(String, Vec<Site>)> {
        let shown = self.scope(|vm| {
            vm.hold(exception);
            vm.printing(|vm| vm.heap.display(exception))
        });
        let mut message = match shown {
            Err(fault) if !fault.is_fatal() => "<the message cannot be printed>".to_owned(),
            message => message?,
        };
        if message.len() > MAX_SHOWN_MESSAGE {
            message.replace_range(message.floor_char_boundary(MAX_SHOWN_MESSAGE).., "…");
        }
        if self.heap.kind(exception) == Type::RecursionError {
            let _ = write!(message, " (the limit is {MAX_DEPTH} levels)");
        }
        let (name, separator) = (self.heap.type_name(exception), if message.is_empty() { "" } else { ": " });
        let summary = format!("{name}{separator}{message}");
        Ok((
            summary,
            self.heap
                .exception_mut(exception)
                .map(|exception| exception.traceback.to_vec())
                .unwrap_or_default(),
        ))
    }

    /// How the run ends when nothing catches the fault.
    pub(super) fn stop(&mut self, fault: Fault) -> Stop {
        let (reason, sites) =
            match self.heap.exception_of(fault).and_then(|exception| self.describe(exception)) {
                Ok((summary, sites)) => (StopReason::Raised(summary), sites),
                Err(fatal) => {
                    let reason = if matches!(*fatal.0, Cause::OutOfMemory) {
                        StopReason::OutOfMemory
                    } else {
                        StopReason::Interrupted
                    };
                    (reason, self.stack.frames.iter().rev().map(|frame| frame.site(&self.program)).collect())
                }
            };
        let own =
            sites.iter().find(|site| self.program.function(site.function).written_in == WrittenIn::Script);
        let line = own.and_then(|&site| self.line_of(site)).unwrap_or(self.scheduler.last_line);
        Stop { reason, traceback: self.traceback(&sites), line }
    }

    /// `sites` has the innermost first.
    pub(super) fn traceback(&self, sites: &[Site]) -> String {
        let shown = sites.iter().enumerate().filter_map(|(depth, &site)| {
            let function = self.program.function(site.function);
            let awaits_main = function.name == Function::TOP_LEVEL
                && matches!(self.program.code.ops[site.position as usize], Op::Await { .. });
            Some((site, self.program.source_of(function).filter(|_| depth == 0 || !awaits_main)?))
        });
        let sites: Vec<_> = shown.collect();
        let mut text = String::new();
        let hidden = SHOWN_FRAMES..sites.len().saturating_sub(SHOWN_FRAMES);
        for (index, &(site, source)) in sites.iter().rev().enumerate() {
            if index == 0 {
                text.push_str("Traceback (most recent call last):\n");
            }
            if index == hidden.start && !hidden.is_empty() {
                let _ = writeln!(text, "  [{} more frames]", hidden.len());
            }
            if !hidden.contains(&index) {
                let line = self.line_of(site).unwrap_or_default();
                let code = source.line_text(line).trim();
                let code = printable(&code[..code.floor_char_boundary(MAX_SHOWN_LINE)]);
                let name = &self.program.function(site.function).name;
                let _ = writeln!(text, "  File \"{}\", line {line}, in {name}\n    {code}", source.name());
            }
        }
        text
    }
}
