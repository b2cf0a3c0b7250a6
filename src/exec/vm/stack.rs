//! The running task's frames, and their registers, one frame after another.
//!
//! Below them in the same array are the *parked* slots: the registers of every generator and coroutine.
//! A generator runs where it is parked, so resuming it and yielding copy nothing.

use std::ops::{Deref, DerefMut};

use crate::{
    exec::{
        heap::{Generator, Heap, Id, Site, release_spare, reserve},
        value::{Record, Value},
    },
    ir::{FunctionId, Program, Reg},
};

#[derive(Clone, Copy)]
pub struct Frame {
    pub function: FunctionId,
    /// The instruction after the one that is running.
    pub next: u32,
    pub base: u32,
    /// Takes the result of the call, await or yield that the frame is waiting in.
    pub to: Reg,
    pub role: Role,
}

/// Any frame but a plain one has its instance or generator in the stack slot below it.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Plain,
    /// It runs `__init__`, and its result is the instance.
    Initializer,
    Generator,
}

impl Frame {
    pub fn site(&self, program: &Program) -> Site {
        let start = program.function(self.function).code.start.0;
        Site { function: self.function, position: self.next.saturating_sub(1).max(start) }
    }
}

/// As many registers as a `Reg` can number.
const WINDOW: usize = 1 << u16::BITS;

/// A frame's registers. No `Reg` is out of its bounds, so indexing it compiles to no check.
pub type Window = [Value; WINDOW];

/// The room for parked slots at the start, and the most that is added to what they need.
const FIRST_PARKING: usize = 1 << 12;
const MAX_SPARE_PARKING: usize = 1 << 17;

/// There is always a whole window above the top. It costs nothing until it is touched, since the
/// system hands out zeroed pages, and zero is `Missing`.
pub struct Stack {
    pub frames: Vec<Frame>,
    slots: Vec<Value>,
    /// The end of the parked slots.
    parked: usize,
    /// The end of the room for them, where the first frame's registers begin.
    bottom: usize,
    top: usize,
    /// The highest that the top has been since the last collection.
    reached: usize,
}

impl Stack {
    pub fn new() -> Self {
        let (slots, bottom) = (bytemuck::zeroed_vec(FIRST_PARKING + WINDOW + WINDOW / 16), FIRST_PARKING);
        Self { frames: Vec::new(), slots, parked: 0, bottom, top: bottom, reached: bottom }
    }

    #[inline(always)]
    pub fn frame(&mut self) -> &mut Frame {
        let top = self.frames.len() - 1;
        &mut self.frames[top]
    }

    /// Makes a frame of the registers from `base` on.
    #[inline(always)]
    pub fn push_frame(&mut self, function: FunctionId, next: u32, base: usize, role: Role) -> Frame {
        let frame = Frame { function, next, base: base as u32, to: Reg(0), role };
        self.frames.push(frame);
        frame
    }

    /// Returns what was in the slot below the frame, or `Missing`.
    #[inline(always)]
    pub fn pop_frame(&mut self) -> Value {
        let Some(Frame { base, role, .. }) = self.frames.pop() else { return Value::Missing };
        let base = base as usize;
        match role {
            Role::Plain => self.top = base,
            Role::Initializer => self.top = base - 1,
            Role::Generator => {}
        }
        if role == Role::Plain { Value::Missing } else { self.slots[base - 1] }
    }

    #[inline(always)]
    pub fn top(&self) -> usize {
        self.top
    }

    #[inline(always)]
    pub fn window(&mut self, base: usize) -> &mut Window {
        &mut self.slots[base..base + WINDOW].as_chunks_mut().0[0]
    }

    /// Moves the top. Registers that come into use keep what earlier frames left in them.
    #[inline(always)]
    pub fn set_top(&mut self, top: usize) {
        self.top = top;
        if top > self.reached {
            self.reach_top();
        }
    }

    #[cold]
    fn reach_top(&mut self) {
        if self.top + WINDOW > self.slots.len() {
            self.slots.resize(2 * self.top - self.bottom + WINDOW, Value::Missing);
        }
        self.reached = self.top;
    }

    #[inline]
    pub fn extend(&mut self, values: impl AsRef<[Value]>) {
        let base = self.top;
        self.set_top(base + values.as_ref().len());
        self[base..].copy_from_slice(values.as_ref());
    }

    /// Moves the registers from `base` to the top, of which `bound` have values, to `size` parked slots
    /// after one for their owner.
    #[inline(always)]
    pub fn park(&mut self, heap: &Heap, base: usize, bound: usize, size: usize) -> Record {
        self.top = base;
        let place = Record::new(self.parked, size + 1);
        self.parked += place.len();
        if self.parked > self.bottom {
            self.enlarge_parking(heap.budget.limit);
        }
        let (parked, above) = self.slots.split_at_mut(self.top);
        let (given, rest) = parked[place.range()][1..].split_at_mut(bound);
        copy(above, given);
        rest.fill(Value::Missing);
        place
    }

    #[cold]
    fn enlarge_parking(&mut self, memory_limit: usize) {
        let bottom = self.parked + self.bottom.min(MAX_SPARE_PARKING);
        if self.slots.capacity() - self.slots.len() < bottom - self.bottom {
            reserve(&mut self.slots, bottom - self.bottom, memory_limit);
        }
        self.move_bottom(bottom);
    }

    fn move_bottom(&mut self, bottom: usize) {
        let (former_bottom, former_length) = (self.bottom, self.slots.len());
        let moved = |place: usize| place - former_bottom + bottom;
        self.slots.resize(moved(former_length).max(former_length), Value::Missing);
        self.slots.copy_within(former_bottom..self.reached, bottom);
        self.slots.truncate(moved(former_length));
        let on_stack = self.frames.iter_mut().filter(|frame| frame.role != Role::Generator);
        on_stack.for_each(|frame| frame.base = moved(frame.base as usize) as u32);
        (self.bottom, self.top, self.reached) = (bottom, moved(self.top), moved(self.reached));
        if bottom < former_bottom {
            self.slots[self.reached..].fill(Value::Missing);
            release_spare(&mut self.slots, former_length);
        }
    }

    /// Puts a coroutine's registers on top.
    #[inline(always)]
    pub fn unpark(&mut self, coroutine: Generator, size: usize) {
        let base = self.top;
        self.set_top(base + size);
        let (parked, above) = self.slots.split_at_mut(base);
        copy(&parked[coroutine.slots.range()][1..], above);
    }

    /// Marks a generator as finished. The slots of the one that was made last are used again at once.
    #[inline(always)]
    pub fn retire(&mut self, heap: &mut Heap, id: Id<Generator>) {
        let slots = std::mem::take(&mut heap[id]).slots;
        if slots.range().end == self.parked {
            self.parked = slots.start();
            heap.budget.subtract(slots.len() * size_of::<Value>());
        }
    }

    /// Gives `collect` the registers of the frames, the generators that are running, and the parked
    /// slots, of which it returns how many are left.
    pub fn collect(
        &mut self,
        heap: &mut Heap,
        collect: impl FnOnce(&mut Heap, &mut [Value], &mut [Value], &mut [Value]) -> usize,
    ) {
        // The collector does not update what lies above the top, so that must go.
        self.slots[self.top..self.reached].fill(Value::Missing);
        self.reached = self.top;

        let mut generators: Vec<&mut Frame> =
            self.frames.iter_mut().filter(|frame| frame.role == Role::Generator).collect();
        let mut running: Vec<Value> =
            generators.iter().map(|frame| self.slots[frame.base as usize - 1]).collect();
        let (parked, frames) = self.slots[..self.top].split_at_mut(self.bottom);
        self.parked = collect(heap, frames, &mut running, &mut parked[..self.parked]);
        for (frame, generator) in generators.iter_mut().zip(running) {
            if let Value::Generator(id) = generator {
                frame.base = heap[id].base() as u32;
            }
        }
        if self.bottom - self.parked > 2 * MAX_SPARE_PARKING {
            self.move_bottom(self.parked + MAX_SPARE_PARKING);
        }
    }

    /// Takes all frames, none of which is a generator's, and their registers.
    pub fn take(&mut self) -> (Vec<Frame>, Vec<Value>) {
        let bottom = self.bottom;
        let frames = self.frames.drain(..).map(|frame| Frame { base: frame.base - bottom as u32, ..frame });
        (frames.collect(), self.slots[bottom..std::mem::replace(&mut self.top, bottom)].to_vec())
    }

    /// Puts back, on an empty stack, what [`Self::take`] gave.
    pub fn restore(&mut self, frames: &[Frame], registers: &[Value]) {
        let bottom = self.bottom as u32;
        self.frames.extend(frames.iter().map(|&frame| Frame { base: frame.base + bottom, ..frame }));
        self.extend(registers);
    }
}

/// Frames are a few values long, where a loop beats a call of `memcpy`.
#[inline(always)]
pub fn copy(from: &[Value], to: &mut [Value]) {
    to.iter_mut().zip(from).for_each(|(to, &from)| *to = from);
}

impl Deref for Stack {
    type Target = [Value];

    #[inline(always)]
    fn deref(&self) -> &[Value] {
        &self.slots[..self.top]
    }
}

impl DerefMut for Stack {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [Value] {
        &mut self.slots[..self.top]
    }
}
