//! The limits on time, memory and depth.
//!
//! Work burns fuel: a unit is about one loop round or eight bytes written. When a slice of fuel is
//! gone, the `Vm` asks the host whether to go on and may collect garbage. A builtin cannot wait for
//! that, so for each further slice that it burns it asks the host itself and checks memory.

use std::cell::{Cell, RefCell};

use super::{Heap, pages};
use crate::{
    exec::{
        fault::{Cause, Result, raise},
        value::{Text, Value},
    },
    frontend::with_stack_room,
};

/// Of script calls, and of values nested in each other.
pub const MAX_DEPTH: usize = 1000;

const FUEL_SLICE: i64 = 1 << 15;

/// Small enough that short-lived values stay in the processor's cache.
const MIN_GARBAGE: usize = 1 << 20;

/// Up to this much garbage, a collection waits for four times what is live, and beyond it for twice that.
const CHEAP_GARBAGE: usize = 6 << 20;

/// How far garbage may take the heap past its limit, at most.
pub const SLACK: usize = 24 << 20;

const RELEASE_STEP: usize = 4 << 20;

pub struct Budget {
    fuel: Cell<i64>,
    next_poll: Cell<i64>,
    keep_going: RefCell<Box<dyn FnMut() -> bool + Send>>,
    pub limit: usize,
    /// In pools, garbage included.
    object_bytes: usize,
    /// Held for the script outside the heap: tasks, prompts that wait, effects not yet taken.
    pub outside_bytes: usize,
    next_collection: usize,
    /// What was in use when freed memory was last given back to the system.
    in_use_at_release: Cell<usize>,
    /// Collect at every chance, so that a value which should have been a root shows up in tests.
    pub stress: bool,
}

impl Budget {
    pub fn new(limit: usize, keep_going: Box<dyn FnMut() -> bool + Send>) -> Self {
        Self {
            fuel: Cell::new(0),
            next_poll: Cell::new(-FUEL_SLICE),
            keep_going: RefCell::new(keep_going),
            limit,
            object_bytes: 0,
            outside_bytes: 0,
            next_collection: MIN_GARBAGE.min(limit),
            in_use_at_release: Cell::new(0),
            stress: false,
        }
    }

    #[inline(always)]
    pub fn add(&mut self, bytes: usize) {
        self.object_bytes += bytes;
    }

    #[inline(always)]
    pub fn subtract(&mut self, bytes: usize) {
        self.object_bytes -= bytes;
    }

    /// Burns fuel without a check, and says whether the slice is gone.
    #[inline(always)]
    pub fn burn(&self, units: usize) -> bool {
        self.fuel.set(self.fuel.get() - units as i64);
        self.fuel.get() < 0
    }

    /// Starts a new slice, if the host agrees.
    pub fn refuel(&self) -> Result<()> {
        self.fuel.set(if self.stress { 0 } else { FUEL_SLICE });
        self.next_poll.set(-FUEL_SLICE);
        self.ask_host()
    }

    fn ask_host(&self) -> Result<()> {
        if (self.keep_going.borrow_mut())() { Ok(()) } else { Err(Cause::Interrupted.into()) }
    }
}

impl Heap {
    /// Accounts for work inside a builtin.
    #[inline(always)]
    pub fn spend(&self, units: usize) -> Result<()> {
        self.charge(units, 0)
    }

    /// Checks that this many more bytes may be allocated, before they are.
    #[inline(always)]
    pub fn afford(&self, bytes: usize) -> Result<()> {
        self.charge(bytes >> 3, bytes)
    }

    #[inline(always)]
    pub fn afford_values(&self, count: usize) -> Result<()> {
        self.afford(count.saturating_mul(size_of::<Value>()))
    }

    /// `pending` is the size of what is being built and is not yet in the heap.
    #[inline(always)]
    pub fn charge(&self, units: usize, pending: usize) -> Result<()> {
        self.budget.burn(units);
        if self.budget.fuel.get() < self.budget.next_poll.get() { self.poll(pending) } else { Ok(()) }
    }

    #[cold]
    fn poll(&self, pending: usize) -> Result<()> {
        let budget = &self.budget;
        budget.fuel.set(-1);
        budget.next_poll.set(-FUEL_SLICE);
        // What is in use may include garbage, which no builtin can collect.
        let ceiling = budget.limit.saturating_add(SLACK.min(budget.limit / 2));
        // Offsets into the arenas have 32 bits.
        let addressable =
            self.texts.len().max(self.records.len()) + pending.min(1 << 32) < Text::MAX_LENGTH - (1 << 22);
        if pending > budget.limit || self.bytes_in_use().saturating_add(pending) > ceiling || !addressable {
            return Err(Cause::OutOfMemory.into());
        }
        self.release_freed(pending);
        budget.ask_host()
    }

    /// Freed memory would otherwise come on top of the limit. Far below it, it is better used again.
    pub fn release_freed(&self, pending: usize) {
        let in_use = self.bytes_in_use() + pending;
        let last = self.budget.in_use_at_release.get();
        if in_use.max(last) > self.budget.limit / 3 && in_use.abs_diff(last) > RELEASE_STEP {
            self.budget.in_use_at_release.set(in_use);
            pages::release_freed();
        }
    }

    /// Goes one level down into a value. `a = [a, a]`, repeated, is shallow but has no end, so
    /// each level costs fuel too.
    #[inline(always)]
    pub fn descend<T>(&self, depth: usize, doing: &str, level: impl FnOnce(usize) -> Result<T>) -> Result<T> {
        if depth >= MAX_DEPTH {
            raise!(RecursionError, "maximum recursion depth exceeded {doing}");
        }
        self.spend(2)?;
        with_stack_room(
            depth,
            #[inline(always)]
            || level(depth + 1),
        )
    }

    /// With the collector's tables, which take three bits for every two bytes of text.
    fn bytes_in_use(&self) -> usize {
        self.texts.len()
            + self.texts.len() / 16 * 3
            + size_of_val(&self.records[..])
            + self.budget.object_bytes
            + self.budget.outside_bytes
    }

    pub fn should_collect(&self) -> bool {
        self.budget.stress || self.bytes_in_use() > self.budget.next_collection
    }

    pub(super) fn plan_next_collection(&mut self, object_bytes: usize) {
        self.budget.object_bytes = object_bytes;
        let (live, limit) = (self.bytes_in_use(), self.budget.limit);
        // Most of what is left stays free for a builtin, which cannot collect.
        let room = (limit.saturating_sub(live) / 4).max((SLACK / 2).min(limit / 16));
        self.budget.next_collection =
            live + (4 * live).clamp(MIN_GARBAGE, CHEAP_GARBAGE).max(2 * live).min(room);
    }

    /// For just after a collection, when all that is in use is live.
    pub fn check_limit(&self) -> Result<()> {
        if self.bytes_in_use() > self.budget.limit { Err(Cause::OutOfMemory.into()) } else { Ok(()) }
    }
}
