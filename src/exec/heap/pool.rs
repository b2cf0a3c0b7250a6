//! Objects of one type, addressed by index.

use std::{
    fmt,
    marker::PhantomData,
    ops::{Index, IndexMut},
};

use super::{Trace, pages};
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

/// A large container is marked in parts of this many items, so that the marker's stack stays small.
pub const TRACED_AT_ONCE: usize = 4096;

pub trait Pooled: Default + Trace {
    /// The size of its buffers.
    fn owned_bytes(&self) -> usize;

    /// Empties a dead object.
    fn release(&mut self) {
        *self = Self::default();
    }

    /// Like `trace`, for a part that begins at this position. Gives the position of the next part.
    #[inline(always)]
    fn trace_from(&mut self, _position: usize, visit: &mut impl FnMut(&mut Value)) -> Option<usize> {
        self.trace(visit);
        None
    }

    #[inline(always)]
    fn bytes(&self) -> usize {
        size_of::<Self>() + self.owned_bytes()
    }

    /// What the buffers really occupy. That takes longer to tell, so only the collector asks.
    #[inline(always)]
    fn occupied_bytes(&self) -> usize {
        pages::block_size(self.owned_bytes())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Free,
    InUse,
    Marked,
}

pub struct Pool<T> {
    objects: Vec<T>,
    states: Vec<State>,
    /// No slot before this one is free. Objects that are made one after another lie side by side.
    first_free: usize,
    /// The run's limit on memory.
    limit: usize,
}

/// The buffers that a pool's dead objects keep for the next ones, in all.
const MAX_KEPT_BYTES: usize = 2 << 20;

impl<T: Pooled> Pool<T> {
    pub fn new(limit: usize) -> Self {
        Self { objects: Vec::new(), states: Vec::new(), first_free: 0, limit }
    }

    /// The slot of an empty object.
    #[inline(always)]
    pub fn claim(&mut self) -> Id<T> {
        let index = match self.states.get(self.first_free) {
            Some(State::Free) => self.first_free,
            _ => self.find_free(),
        };
        (self.states[index], self.first_free) = (State::InUse, index + 1);
        Id(index, PhantomData)
    }

    #[inline(never)]
    fn find_free(&mut self) -> usize {
        if let Some(skipped) = self.states[self.first_free..].iter().position(|state| *state == State::Free) {
            return self.first_free + skipped;
        }
        if self.objects.len() == self.objects.capacity() {
            pages::reserve(&mut self.objects, 4, self.limit);
        }
        self.objects.push(T::default());
        self.states.push(State::Free);
        self.objects.len() - 1
    }

    /// Whether this is the first time in this collection that the object is reached.
    #[inline(always)]
    pub fn mark(&mut self, id: Id<T>) -> bool {
        std::mem::replace(&mut self.states[id.0], State::Marked) != State::Marked
    }

    /// Free slots too, which hold empty objects.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.objects.iter_mut()
    }

    /// Gives the size of what is live, and of the free slots beyond the few that are soon used again.
    pub fn sweep(&mut self, update: &mut impl FnMut(&mut Value)) -> usize {
        let former_length = self.objects.len();
        let needed = self.states.iter().rposition(|state| *state == State::Marked).map_or(0, |last| last + 1);
        self.objects.truncate(needed + MAX_KEPT_BYTES / size_of::<T>());
        self.states.truncate(self.objects.len());
        pages::release_spare(&mut self.objects, former_length);

        let (mut live, mut live_bytes, mut kept_bytes) = (0, 0, 0);
        for (object, state) in self.objects.iter_mut().zip(&mut self.states) {
            if *state == State::Marked {
                *state = State::InUse;
                object.trace(update);
                (live, live_bytes) = (live + 1, live_bytes + size_of::<T>() + object.occupied_bytes());
                continue;
            }
            if std::mem::replace(state, State::Free) == State::InUse {
                object.release();
            }
            match object.owned_bytes() {
                bytes if kept_bytes + bytes > MAX_KEPT_BYTES => *object = T::default(),
                bytes => kept_bytes += bytes,
            }
        }
        self.first_free = 0;
        let free_bytes = (self.objects.len() - live) * size_of::<T>();
        live_bytes + self.states.len() + free_bytes.saturating_sub(2 * MAX_KEPT_BYTES)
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
