//! Stable sorting by Python's `<`.

use std::cmp::Ordering;

use super::list::this_list;
use crate::{
    exec::{
        fault::{Result, raise},
        heap::{Entry, Heap, Id, List, Table},
        value::Value,
        vm::{Held, Vm},
    },
    frontend::ast::CompareOp,
};

/// `list.sort`
pub(super) fn sort_list(vm: &mut Vm, [target, key, reverse]: [Held; 3]) -> Result<Value> {
    let list = this_list(&vm.heap, vm[target])?;
    let reverse = vm.heap.truth(vm[reverse]);
    // As in CPython, the list looks empty to a key function.
    let items = vm.heap[list].take();
    let work = vm.heap.empty_list();
    vm.heap[work].replace(items);
    vm.hold(Value::List(work));
    let order = keys_of(vm, work, key).and_then(|keys| vm.heap.sorted_order(&vm.heap[keys], reverse));
    let items = vm.heap[work].take();
    let was_changed = vm.heap[list].len() > 0;
    vm.heap[list].replace(match &order {
        Ok(order) => order.iter().map(|&position| items[position as usize]).collect(),
        Err(_) => items,
    });
    if order.map(|_| was_changed)? {
        raise!(ValueError, "list modified during sort");
    }
    Ok(Value::None)
}

fn keys_of(vm: &mut Vm, items: Id<List>, key: Held) -> Result<Id<List>> {
    if vm[key].not_none().is_none() {
        return Ok(items);
    }
    let keys = vm.heap.empty_list();
    vm.hold(Value::List(keys));
    for index in 0..vm.heap[items].len() {
        let item_key = vm.call(vm[key], &[vm.heap[items][index]])?;
        vm.heap.push(keys, item_key)?;
        vm.tick(1)?;
    }
    Ok(keys)
}

impl Heap {
    /// The entries of a counter, greatest count first.
    pub fn most_common(&self, counter: Id<Table>) -> Result<Vec<Entry>> {
        let entries = self.entries(counter)?;
        let counts: Vec<Value> = entries.iter().map(|entry| entry.value).collect();
        Ok(self.sorted_order(&counts, true)?.into_iter().map(|position| entries[position as usize]).collect())
    }

    /// The positions of the keys in sorted order. Equal keys keep their order, also in reverse.
    pub fn sorted_order(&self, keys: &[Value], reverse: bool) -> Result<Vec<u32>> {
        self.afford_values(keys.len())?;
        let mut order: Vec<u32> = (0..keys.len() as u32).collect();
        if reverse {
            order.reverse();
        }
        if self.are_totally_ordered(keys) {
            // Sorting by the prefix first leaves few comparisons that have to look into the heap.
            let mut prefixed: Vec<(u64, u32)> =
                order.iter().map(|&position| (self.prefix(keys[position as usize]), position)).collect();
            let compare = |a: u32, b: u32| self.total_order(keys[a as usize], keys[b as usize]);
            prefixed.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| compare(a.1, b.1)));
            order.iter_mut().zip(prefixed).for_each(|(slot, (_, position))| *slot = position);
        } else {
            merge_sort(&mut order, &mut Vec::new(), &|a, b| {
                self.spend(2)?;
                self.compare(CompareOp::Less, keys[a as usize], keys[b as usize])
            })?;
        }
        if reverse {
            order.reverse();
        }
        Ok(order)
    }

    /// Whether all keys are scalars of one kind, or tuples of such in the same arrangement, and few
    /// and short enough to be sorted without a look at the clock. Only then can `std` sort them: it
    /// cannot stop for an error, and may panic on an order that is not total.
    fn are_totally_ordered(&self, keys: &[Value]) -> bool {
        let mut weight = 0;
        let mut are_alike = |first: Value, other: Value| {
            weight += 1 + if let Value::Str(text) = other { text.len() / 64 } else { 0 };
            match (first, other) {
                (Value::Int(_), Value::Int(_)) | (Value::Str(_), Value::Str(_)) => true,
                (Value::True | Value::False, Value::True | Value::False) => true,
                (Value::Float(_), Value::Float(other)) => !other.get().is_nan(),
                _ => false,
            }
        };
        let alike = keys.iter().all(|&key| match (keys[0], key) {
            (Value::Tuple(first), Value::Tuple(other)) => {
                first.len() == other.len()
                    && self[first].iter().zip(&self[other]).all(|(&a, &b)| are_alike(a, b))
            }
            (first, _) => are_alike(first, key),
        });
        self.budget.burn(8 * weight);
        alike && weight <= 1 << 22
    }

    #[inline]
    fn total_order(&self, left: Value, right: Value) -> Ordering {
        let scalars = |(&left, &right): (&Value, &Value)| match (left, right) {
            (Value::Str(left), Value::Str(right)) => self.text_bytes(left).cmp(self.text_bytes(right)),
            _ => self.prefix(left).cmp(&self.prefix(right)),
        };
        match (left, right) {
            (Value::Tuple(left), Value::Tuple(right)) => self[left]
                .iter()
                .zip(&self[right])
                .map(scalars)
                .find(|order| order.is_ne())
                .unwrap_or(Ordering::Equal),
            _ => scalars((&left, &right)),
        }
    }

    /// A number that sorts as the key does, as far as eight bytes can tell.
    #[inline(always)]
    fn prefix(&self, key: Value) -> u64 {
        const SIGN: u64 = 1 << 63;
        let first = if let Value::Tuple(items) = key {
            self[items].first().copied().unwrap_or(Value::None)
        } else {
            key
        };
        match first {
            Value::Int(value) => value as u64 ^ SIGN,
            Value::Float(value) => {
                let bits = (value.get() + 0.0).to_bits();
                if bits & SIGN == 0 { bits | SIGN } else { !bits }
            }
            Value::Str(text) => {
                let bytes = self.text_bytes(text);
                u64::from_be_bytes(std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0)))
            }
            _ => u64::from(first == Value::True),
        }
    }
}

/// Below this size CPython does not merge either, so that even an order which is not total, such as
/// that of sets or of floats with a NaN, comes out the same.
const MAX_INSERTION_SORT: usize = 63;

fn merge_sort(
    items: &mut [u32],
    buffer: &mut Vec<u32>,
    less: &impl Fn(u32, u32) -> Result<bool>,
) -> Result<()> {
    if items.len() <= MAX_INSERTION_SORT {
        return insertion_sort(items, less);
    }
    let middle = items.len() / 2;
    merge_sort(&mut items[..middle], buffer, less)?;
    merge_sort(&mut items[middle..], buffer, less)?;
    if !less(items[middle], items[middle - 1])? {
        return Ok(());
    }
    buffer.clear();
    buffer.extend_from_slice(&items[..middle]);
    let (mut left, mut right) = (0, middle);
    while left < middle {
        let takes_right = right < items.len() && less(items[right], buffer[left])?;
        items[left + right - middle] = if takes_right { items[right] } else { buffer[left] };
        *(if takes_right { &mut right } else { &mut left }) += 1;
    }
    Ok(())
}

/// Keeps the run at the start, turned round if it descends, and inserts the rest by bisection.
fn insertion_sort(items: &mut [u32], less: &impl Fn(u32, u32) -> Result<bool>) -> Result<()> {
    let [first, second, ..] = *items else { return Ok(()) };
    let (descends, mut run) = (less(second, first)?, 2);
    while run < items.len() && less(items[run], items[run - 1])? == descends {
        run += 1;
    }
    if descends {
        items[..run].reverse();
    }
    for next in run..items.len() {
        let (mut low, mut high) = (0, next);
        while low < high {
            let middle = low.midpoint(high);
            if less(items[next], items[middle])? { high = middle } else { low = middle + 1 }
        }
        items[low..=next].rotate_right(1);
    }
    Ok(())
}
