//! The register machine: frames, calls, tasks, and all else that may run script code.
//!
//! Any method that takes `&mut Vm` may collect garbage, which moves strings and tuples. A value
//! that is needed after such a call must be in a register or be kept with [`Vm::hold`].

mod attribute;
mod bind;
mod call;
mod dispatch;
mod enter;
mod generator;
mod host_calls;
mod iterate;
mod link;
mod outlined;
mod printing;
mod retry;
mod stack;
mod step;
mod tasks;
mod unwind;

use std::{
    ops::{Index, IndexMut},
    sync::Arc,
};

pub use generator::{Input, Resumed};
use host_calls::HostCalls;
use link::Linked;
use stack::{Frame, Role, Stack};
use tasks::Scheduler;
pub use tasks::is_awaitable;

use super::{
    Effect, Settings,
    fault::Result,
    heap::{Heap, Trace},
    library::Native,
    value::Value,
};
pub use crate::ir::Primitive;
use crate::ir::{Op, Program, Reg};

/// How many slices of fuel go by before the host gets a turn.
const SLICES_PER_PAUSE: u32 = 16;
/// The host takes effects in batches that are small enough to stay in the cache.
const EFFECTS_PER_PAUSE: usize = 256;

pub struct Vm {
    pub heap: Heap,
    program: Arc<Program>,

    linked: Linked,
    stack: Stack,

    held: Vec<Value>,
    scheduler: Scheduler,
    calls: HostCalls,
    /// How many builtins are waiting on the Rust stack for script code.
    nesting: usize,
    slices_since_pause: u32,
    /// An instruction that ran out of memory has been given a second try since the last checkpoint.
    has_made_room: bool,
    effects: Vec<Effect>,
    effect_bytes: usize,
    pub args: String,
    /// A JSON object, or empty.
    pub parameters: String,
    pub max_agents: u64,
    pub max_parallel_nodes: usize,
}

/// Why the frames above a floor stopped running.
enum Exit {
    Returned(Value),
    Yielded(Value),
    Awaiting(Value),
    Paused,
}

/// A value that the collector knows of, and keeps up to date.
#[derive(Clone, Copy)]
pub struct Held(usize);

impl Held {
    /// Holds a builtin's arguments, with `Missing` for those left out, and returns the first.
    #[inline(always)]
    fn push_slots(held: &mut Vec<Value>, native: &Native, mut given: impl Iterator<Item = Value>) -> Self {
        let first = Self(held.len());
        for _ in 0..native.slots() {
            held.push(given.next().unwrap_or(Value::Missing));
        }
        first
    }

    /// The slots of a builtin's arguments.
    pub fn arguments<const N: usize>(self) -> [Self; N] {
        std::array::from_fn(|index| Self(self.0 + index))
    }
}

impl Index<Held> for Vm {
    type Output = Value;

    #[inline(always)]
    fn index(&self, held: Held) -> &Value {
        &self.held[held.0]
    }
}

impl IndexMut<Held> for Vm {
    #[inline(always)]
    fn index_mut(&mut self, held: Held) -> &mut Value {
        &mut self.held[held.0]
    }
}

struct Roots<'a> {
    values: [&'a mut [Value]; 5],
    scheduler: &'a mut Scheduler,
}

impl Trace for Roots<'_> {
    fn trace(&mut self, visit: &mut impl FnMut(&mut Value)) {
        self.values.iter_mut().for_each(|values| values.trace(visit));
        self.scheduler.trace(visit);
    }
}

impl Vm {
    pub fn new(program: Arc<Program>, settings: Settings) -> Self {
        Self {
            heap: Heap::new(program.clone(), settings.max_memory, settings.keep_going),
            program,
            linked: Linked::default(),

            stack: Stack::new(),

            held: Vec::new(),
            scheduler: Scheduler::default(),
            calls: HostCalls::new(settings.artifact_folder),
            nesting: 0,
            slices_since_pause: 0,
            has_made_room: false,
            effects: Vec::new(),
            effect_bytes: 0,
            args: settings.args,
            parameters: String::new(),
            max_agents: settings.max_agents,
            max_parallel_nodes: 1,
        }
    }

    /// Keeps a value until the builtin, or the [`Self::scope`], that asked for it ends.
    #[inline(always)]
    pub fn hold(&mut self, value: Value) -> Held {
        self.held.push(value);
        Held(self.held.len() - 1)
    }

    #[inline(always)]
    pub fn scope<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        let held = self.held.len();
        let result = body(self);
        self.held.truncate(held);
        result
    }

    /// Counts a builtin's own buffer as the script's while it runs script code, which may call the
    /// same builtin again, and so on down.
    #[inline]
    pub fn holding_bytes<T>(&mut self, bytes: usize, body: impl FnOnce(&mut Self) -> T) -> T {
        self.heap.budget.outside_bytes += bytes;
        let result = body(self);
        self.heap.budget.outside_bytes -= bytes;
        result
    }

    /// `bytes` is the size of the text in the effect, which counts as the script's until it is taken.
    pub fn emit(&mut self, effect: Effect, bytes: usize) -> Result<()> {
        let bytes = bytes + size_of::<Effect>();
        self.effects.push(effect);
        self.effect_bytes += bytes;
        self.heap.budget.outside_bytes += bytes;
        self.heap.afford(bytes)
    }

    pub fn take_effects(&mut self, into: &mut Vec<Effect>) {
        self.heap.budget.outside_bytes -= std::mem::take(&mut self.effect_bytes);
        if into.is_empty() { std::mem::swap(into, &mut self.effects) } else { into.append(&mut self.effects) }
    }

    /// Burns fuel at a point where garbage may be collected.
    #[inline(always)]
    pub fn tick(&mut self, units: usize) -> Result<()> {
        if self.heap.budget.burn(units) { self.checkpoint() } else { Ok(()) }
    }

    #[cold]
    fn checkpoint(&mut self) -> Result<()> {
        self.slices_since_pause = self.slices_since_pause.saturating_add(1);
        self.heap.budget.refuel()?;
        self.has_made_room = false;
        self.heap.reserve_records_ahead();
        if self.heap.should_collect() {
            self.collect_garbage()?;
        }
        self.heap.release_freed(0);
        Ok(())
    }

    fn collect_garbage(&mut self) -> Result<()> {
        self.linked.class_members.fill(None);
        self.stack.collect(&mut self.heap, |heap, frames, running, parked| {
            let values =
                [frames, running, &mut self.held, &mut self.linked.globals, &mut self.linked.constants];
            heap.collect(&mut Roots { values, scheduler: &mut self.scheduler }, parked)
        });
        self.linked.update_keys();
        self.heap.check_limit()
    }

    /// A builtin on the Rust stack cannot be left and come back to, so none may be there.
    #[inline(always)]
    fn should_pause(&self) -> bool {
        (self.slices_since_pause >= SLICES_PER_PAUSE || self.effects.len() >= EFFECTS_PER_PAUSE)
            && self.nesting == 0
    }

    /// The line that is running, or 0 outside script code.
    pub fn line(&self) -> u32 {
        self.stack.frames.last().and_then(|frame| self.line_of(frame.site(&self.program))).unwrap_or(0)
    }

    /// The instruction that the top frame is in, as the general one that it may be a shortcut for.
    #[inline(always)]
    fn current_op(&mut self) -> Op {
        self.program.code.ops[self.stack.frame().next as usize - 1].general()
    }

    #[inline(always)]
    fn get(&self, register: Reg) -> Value {
        self.stack[self.stack.frames[self.stack.frames.len() - 1].base as usize + register.index()]
    }

    #[inline(always)]
    fn set(&mut self, register: Reg, value: Value) {
        let base = self.stack.frame().base as usize;
        self.stack[base + register.index()] = value;
    }
}
