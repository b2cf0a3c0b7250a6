//! Stable sorting by Python's `<`.

mod packed;

use smallvec::SmallVec;

use super::list::this_list;
use crate::exec::{
    fault::{Result, raise},
    heap::{Entry, Heap, Id, List, Table},
    value::Value,
    vm::{Held, Vm},
};

/// Equal integers cannot be told apart, so up to this many are sorted without a record of their order.
const MAX_SORTED_IN_PLACE: usize = 1 << 20;

/// Fewer keys are compared sooner than they are packed.
const MIN_PACKED: usize = 7;

/// Positions, of which a short list needs no allocation.
type Order = SmallVec<[u32; 16]>;

/// `list.sort`
pub(super) fn sort_list(vm: &mut Vm, [target, key, reverse]: [Held; 3]) -> Result<Value> {
    let list = this_list(&vm.heap, vm[target])?;
    let reverse = vm.heap.truth(vm[reverse]);
    if vm[key].not_none().is_none()
        && vm.heap[list].len() <= MAX_SORTED_IN_PLACE
        && vm.heap[list].iter().all(|item| matches!(item, Value::Int(_)))
    {
        vm.heap[list]
            .sort_unstable_by_key(|item| item.small_int().map(|int| if reverse { !int } else { int }));
        return vm.heap.spend(8 * vm.heap[list].len()).map(|()| Value::None);
    }
    // As in CPython, the list looks empty to a key function.
    let work = vm.heap.empty_list();
    vm.heap.swap_items(list, work);
    vm.hold(Value::List(work));
    let order = keys_of(vm, work, key).and_then(|keys| vm.heap.sorted_order(&vm.heap[keys], reverse));
    let was_changed = !vm.heap[list].is_empty();
    match &order {
        Ok(order) => vm.heap.fill_in_order(list, work, order)?,
        Err(_) => vm.heap.swap_items(list, work),
    }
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
    vm.heap.reserve(keys, vm.heap[items].len())?;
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
    #[inline]
    pub fn sorted_order(&self, keys: &[Value], reverse: bool) -> Result<Order> {
        self.afford_values(2 * keys.len())?;
        let mut order = Order::from_elem(0, keys.len());
        order.iter_mut().zip(0..).for_each(|(slot, position)| *slot = position);
        if keys.len() >= MIN_PACKED && packed::sort_positions(self, keys, &mut order, reverse).is_some() {
            return Ok(order);
        }
        if reverse {
            order.reverse();
        }
        merge_sort(&mut order, &mut Vec::new(), &|a, b| {
            self.spend(2)?;
            self.beats(keys[a as usize], keys[b as usize], false)
        })?;
        if reverse {
            order.reverse();
        }
        Ok(order)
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
        (low..next).rev().for_each(|at| items.swap(at, at + 1));
    }
    Ok(())
}
