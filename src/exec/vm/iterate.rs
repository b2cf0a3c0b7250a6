//! Iteration that may run script code: generators, `map`, `filter` and their kind.

use smallvec::SmallVec;

use super::{Input, Resumed, Vm};
use crate::{
    exec::{
        fault::{Fault, Result, fault},
        heap::{Cursor, Id, LazyIterator, List, Table},
        types::Type,
        value::Value,
    },
    frontend::ast::BinaryOp,
};

impl Vm {
    /// The next item of an `Iterator` or `Generator`, which the caller keeps reachable.
    #[inline(always)]
    pub fn next(&mut self, iterator: Value) -> Result<Option<Value>> {
        self.tick(2)?;
        match iterator {
            Value::Iterator(id) if let Some(item) = self.heap.next_in_list(id) => Ok(Some(item)),
            _ => self.next_of_other(iterator),
        }
    }

    fn next_of_other(&mut self, iterator: Value) -> Result<Option<Value>> {
        match iterator {
            // Over a list, the usual source, no other iterator runs, so nothing nests but the call.
            Value::Iterator(id)
                if let LazyIterator::Map { function, inners } = self.heap[id]
                    && let Some(&[Value::Iterator(inner)]) = self.heap.sequence(inners)
                    && let Some(item) = self.heap.next_in_list(inner) =>
            {
                self.apply(function, &[item])
            }
            Value::Iterator(id) if self.heap[id].is_adapter() => self.nested(|vm| vm.next_of_adapter(id)),
            Value::Iterator(id) => self.heap.advance_iterator(id),
            Value::Generator(generator) => Ok(match self.resume(generator, Input::Send(Value::None))? {
                Resumed::Yielded(item) => Some(item),
                Resumed::Returned(_) => None,
            }),
            _ => Err(fault!(TypeError, "'{}' object is not an iterator", self.heap.type_name(iterator))),
        }
    }

    /// Calls an adapter's function, whose `StopIteration` ends the adapter.
    #[inline(always)]
    fn apply(&mut self, function: Value, arguments: &[Value]) -> Result<Option<Value>> {
        match self.call(function, arguments) {
            Ok(result) => Ok(Some(result)),
            Err(fault) if self.is_fault(&fault, Type::StopIteration) => Ok(None),
            Err(fault) => Err(fault),
        }
    }

    /// Does something that may collect garbage, and returns its item with where `kept` is afterwards.
    #[inline(always)]
    fn keeping(
        &mut self,
        kept: Value,
        fetch: impl FnOnce(&mut Self) -> Result<Option<Value>>,
    ) -> Result<Option<(Value, Value)>> {
        self.held.push(kept);
        let fetched = fetch(self);
        let kept = self.held.pop();
        Ok(kept.zip(fetched?))
    }

    /// The adapter's fields are read afresh after each step, since the collector may move them.
    fn next_of_adapter(&mut self, id: Id<LazyIterator>) -> Result<Option<Value>> {
        match self.heap[id] {
            LazyIterator::Enumerate { inner, .. } => {
                let Some(item) = self.next(inner)? else { return Ok(None) };
                let LazyIterator::Enumerate { count, .. } = self.heap[id] else { return Ok(None) };
                let following = match count {
                    Value::Int(count) if count < i64::MAX => Value::Int(count + 1),
                    _ => self.heap.binary(BinaryOp::Add, count, Value::Int(1), false)?,
                };
                self.heap[id] = LazyIterator::Enumerate { inner, count: following };
                Ok(Some(self.heap.pair(count, item)))
            }
            LazyIterator::Zip { inners, strict: false }
                if let Some(&[left, right]) = self.heap.sequence(inners) =>
            {
                let Some(first) = self.next(left)? else { return Ok(None) };
                Ok(self
                    .keeping(first, |vm| vm.next(right))?
                    .map(|(first, second)| self.heap.pair(first, second)))
            }
            LazyIterator::Zip { inners, strict } => match self.scope(|vm| vm.next_of_each(inners, strict))? {
                Some(items) if !items.is_empty() => self.heap.tuple(&items).map(Some),
                _ => Ok(None),
            },
            LazyIterator::Map { inners, .. } if let Some(&[inner]) = self.heap.sequence(inners) => {
                let Some(item) = self.next(inner)? else { return Ok(None) };
                self.apply(self.heap[id].function(), &[item])
            }
            LazyIterator::Map { inners, .. } => {
                let Some(items) = self.scope(|vm| vm.next_of_each(inners, false))? else { return Ok(None) };
                self.apply(self.heap[id].function(), &items)
            }
            LazyIterator::Filter { inner, .. } => {
                while let Some(item) = self.next(inner)? {
                    let judged = match self.heap[id].function() {
                        Value::None => Some((item, item)),
                        function => self.keeping(item, |vm| vm.apply(function, &[item]))?,
                    };
                    let Some((item, verdict)) = judged else { break };
                    if self.heap.truth(verdict) {
                        return Ok(Some(item));
                    }
                }
                Ok(None)
            }
            LazyIterator::Calls { function, sentinel } => {
                match self.keeping(sentinel, |vm| vm.apply(function, &[]))? {
                    Some((sentinel, item)) if !self.heap.same_or_equal(item, sentinel, 0)? => Ok(Some(item)),
                    _ => {
                        self.heap[id] = LazyIterator::Exhausted;
                        Ok(None)
                    }
                }
            }
            _ => Ok(None),
        }
    }

    fn next_of_each(&mut self, inners: Value, strict: bool) -> Result<Option<SmallVec<[Value; 4]>>> {
        // Iterators are in pools, which do not move.
        let inners = SmallVec::<[Value; 4]>::from_slice(self.heap.sequence(inners).unwrap_or_default());
        let first = self.held.len();
        for (index, &inner) in inners.iter().enumerate() {
            match self.next(inner)? {
                Some(item) => self.held.push(item),
                None if strict && index > 0 => return Err(uneven("shorter", index)),
                None => {
                    for (index, &other) in inners.iter().enumerate().skip(1).filter(|_| strict) {
                        if self.next(other)?.is_some() {
                            return Err(uneven("longer", index));
                        }
                    }
                    return Ok(None);
                }
            }
        }
        Ok(Some(self.held.drain(first..).collect()))
    }

    /// Gives items to `take` until it returns false.
    #[inline]
    pub fn take_while(
        &mut self,
        iterable: Value,
        mut take: impl FnMut(&mut Self, Value) -> Result<bool>,
    ) -> Result<()> {
        let Cursor { source, mut position } = self.heap.cursor(iterable)?;
        self.scope(|vm| {
            let source = vm.hold(source);
            loop {
                let item = if iterable.is_lazy() {
                    vm.next(iterable)?
                } else {
                    vm.tick(1)?;
                    let mut cursor = Cursor { source: vm[source], position };
                    let item = vm.heap.advance(&mut cursor)?;
                    position = cursor.position;
                    item
                };
                match item {
                    Some(item) if take(vm, item)? => {}
                    _ => return Ok(()),
                }
            }
        })
    }

    #[inline]
    pub fn for_each(
        &mut self,
        iterable: Value,
        mut take: impl FnMut(&mut Self, Value) -> Result<()>,
    ) -> Result<()> {
        self.take_while(iterable, |vm, item| take(vm, item).map(|()| true))
    }

    /// `list(iterable)`
    pub fn collect(&mut self, iterable: Value) -> Result<Id<List>> {
        let list = self.heap.empty_list();
        self.extend(list, iterable).map(|()| list)
    }

    pub(super) fn collect_up_to(&mut self, iterable: Value, limit: usize) -> Result<Id<List>> {
        let list = self.heap.empty_list();
        self.scope(|vm| {
            vm.hold(Value::List(list));
            vm.take_while(iterable, |vm, item| vm.heap.push(list, item).map(|()| vm.heap[list].len() < limit))
        })?;
        Ok(list)
    }

    /// Adds each item as it comes, since the iterator may look at the list.
    pub fn extend(&mut self, list: Id<List>, iterable: Value) -> Result<()> {
        if !self.heap.may_run_script(iterable) {
            return self.heap.extend_with(list, iterable);
        }
        self.scope(|vm| {
            vm.hold(Value::List(list));
            vm.for_each(iterable, |vm, item| vm.heap.push(list, item))
        })
    }

    /// `dict.update` with a dict or with pairs.
    pub fn update_dict(&mut self, table: Id<Table>, source: Value) -> Result<()> {
        if let Value::Dict(other) = source {
            return self.heap.merge(table, other);
        }
        let mut index = 0;
        self.scope(|vm| {
            vm.hold(Value::Dict(table));
            vm.for_each(source, |vm, pair| {
                let pair = if pair.is_lazy() { Value::List(vm.collect(pair)?) } else { pair };
                index += 1;
                vm.heap.insert_pair(table, pair, index - 1)
            })
        })
    }
}

fn uneven(how: &str, index: usize) -> Fault {
    let earlier = if index == 1 { "argument 1".to_owned() } else { format!("arguments 1-{index}") };
    fault!(ValueError, "zip() argument {} is {how} than {earlier}", index + 1)
}
