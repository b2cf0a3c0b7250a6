//! The running task's frames, and their registers, one frame after another.

use std::ops::{Deref, DerefMut, RangeFull};

use crate::{
    exec::{heap::Site, value::Value},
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

/// There is always a whole window above the top. It costs nothing until it is touched, since the
/// system hands out zeroed pages, and zero is `Missing`.
pub struct Stack {
    pub frames: Vec<Frame>,
    slots: Vec<Value>,
    top: usize,
    /// The highest that the top has been since the last collection.
    reached: usize,
}

impl Stack {
    pub fn new() -> Self {
        Self { frames: Vec::new(), slots: bytemuck::zeroed_vec(WINDOW + WINDOW / 16), top: 0, reached: 0 }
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
        self.top = base as usize - usize::from(role != Role::Plain);
        if role == Role::Plain { Value::Missing } else { self.slots[self.top] }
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
            let mut slots = bytemuck::zeroed_vec(2 * self.top + WINDOW);
            slots[..self.reached].copy_from_slice(&self.slots[..self.reached]);
            self.slots = slots;
        }
        self.reached = self.top;
    }

    /// The collector does not update what lies above the top, so that must go before it runs.
    pub fn clear_leftovers(&mut self) {
        self.slots[self.top..self.reached].fill(Value::Missing);
        self.reached = self.top;
    }

    #[inline]
    pub fn extend(&mut self, values: impl AsRef<[Value]>) {
        let base = self.top;
        self.set_top(base + values.as_ref().len());
        self[base..].copy_from_slice(values.as_ref());
    }

    pub fn drain(&mut self, _: RangeFull) -> impl ExactSizeIterator<Item = Value> {
        self.slots[..std::mem::take(&mut self.top)].iter().copied()
    }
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
