//! Objects of one type, addressed by index, with a free list.

use std::{
    fmt,
    marker::PhantomData,
    ops::{Index, IndexMut},
};

use super::Trace;
use crate::exec::value::Value;

pub struct Id<T>(usize, PhantomData<fn() -> T>);

impl<T> Clone for Id<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Id<T> {}

impl<T> PartialEq for Id<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for Id<T> {}

impl<T> fmt::Debug for Id<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "#{}", self.0)
    }
}

impl<T> Id<T> {
    /// Stays the same for as long as the object lives.
    pub fn number(self) -> usize {
        self.0
    }
}

pub trait Pooled: Default + Trace {
    /// The size of its buffers.
    fn owned_bytes(&self) -> usize;

    /// Empties a dead object.
    fn release(&mut self) {
        *self = Self::default();
    }

    #[inline(always)]
    fn bytes(&self) -> usize {
        size_of::<Self>() + self.owned_bytes()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Free,
    InUse,
    Marked,
}

#[derive(Default)]
pub struct Pool<T> {
    objects: Vec<T>,
    states: Vec<State>,
    /// Highest first, so that objects made one after another lie side by side.
    free: Vec<u32>,
}

impl<T: Pooled> Pool<T> {
    /// The slot of an empty object.
    #[inline(always)]
    pub fn claim(&mut self) -> Id<T> {
        let index = self.free.pop().map_or_else(|| self.grow(), |index| index as usize);
        self.states[index] = State::InUse;
        Id(index, PhantomData)
    }

    #[inline(never)]
    fn grow(&mut self) -> usize {
        self.objects.push(T::default());
        self.states.push(State::Free);
        self.objects.len() - 1
    }

    /// Whether this is the first time in this collection that the object is reached.
    #[inline(always)]
    pub fn mark(&mut self, id: Id<T>) -> bool {
        std::mem::replace(&mut self.states[id.0], State::Marked) != State::Marked
    }

    pub fn sweep(&mut self, update: &mut impl FnMut(&mut Value)) -> usize {
        let mut live_bytes = 0;
        self.free.clear();
        for (index, (object, state)) in self.objects.iter_mut().zip(&mut self.states).enumerate().rev() {
            if *state == State::Marked {
                *state = State::InUse;
                object.trace(update);
                live_bytes += object.bytes();
                continue;
            }
            if std::mem::replace(state, State::Free) == State::InUse {
                object.release();
            }
            self.free.push(index as u32);
        }
        live_bytes
    }
}

impl<T> Index<Id<T>> for Pool<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, id: Id<T>) -> &T {
        &self.objects[id.0]
    }
}

impl<T> IndexMut<Id<T>> for Pool<T> {
    #[inline(always)]
    fn index_mut(&mut self, id: Id<T>) -> &mut T {
        &mut self.objects[id.0]
    }
}
