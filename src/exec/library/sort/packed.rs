//! Sorting keys that are scalars of one kind, or tuples of such in one arrangement.
//!
//! As much of each key as fits is packed into an integer that sorts as the key does, so that most
//! comparisons never look into the heap. Only such keys can be given to `std`'s sort at all: it
//! cannot stop for an error, and may panic on an order that is not total.

use std::cmp::Ordering;

use smallvec::SmallVec;

use crate::exec::{heap::Heap, value::Value};

/// The rest of a `u128` is the key's position, which makes an unstable sort stable.
const KEY_BITS: u32 = 96;

/// A sort cannot be interrupted, so larger ones take the slow way.
const MAX_WEIGHT: usize = 1 << 22;

const MAX_ROUNDS: u32 = 4;
const MIN_PACKED_AGAIN: usize = 5;

/// What is known of one place in all the keys.
enum Column<'h> {
    Numbers { least: u64, greatest: u64 },
    Texts { shared_start: &'h [u8], longest: usize },
}

/// An entry has the key's position in its low bits.
#[inline(always)]
fn key_of(keys: &[Value], entry: u128) -> &Value {
    &keys[entry as u32 as usize]
}

#[inline(always)]
fn fields<'a>(heap: &'a Heap, key: &'a Value) -> &'a [Value] {
    if let Value::Tuple(items) = key { &heap[*items] } else { std::slice::from_ref(key) }
}

/// An integer that sorts as the number does among its own kind.
#[inline(always)]
fn rank(number: Value) -> u64 {
    const SIGN: u64 = 1 << 63;
    match number {
        Value::Float(float) => {
            let bits = (float.get() + 0.0).to_bits();
            if bits & SIGN == 0 { bits | SIGN } else { !bits }
        }
        _ => number.small_int().unwrap_or(0) as u64 ^ SIGN,
    }
}

/// Fills `columns`, or returns None unless the keys are alike.
fn survey<'h>(
    heap: &'h Heap,
    keys: &[Value],
    entries: &[u128],
    columns: &mut SmallVec<[Column<'h>; 4]>,
) -> Option<()> {
    let first = key_of(keys, *entries.first()?);
    let (first, is_tuple) = (fields(heap, first), matches!(first, Value::Tuple(_)));
    let column = |&field: &Value| match field {
        Value::Str(text) => Column::Texts { shared_start: heap.text_bytes(text), longest: 0 },
        _ => Column::Numbers { least: u64::MAX, greatest: 0 },
    };
    columns.extend(first.iter().map(column));
    let mut weight = 0;
    for &entry in entries {
        let key = key_of(keys, entry);
        let own = fields(heap, key);
        weight += own.len();
        if own.len() != first.len() || matches!(key, Value::Tuple(_)) != is_tuple || weight > MAX_WEIGHT {
            return None;
        }
        for ((column, &model), &field) in columns.iter_mut().zip(first).zip(own) {
            let is_like_model = match (model, field) {
                (Value::Float(_), Value::Float(float)) => !float.get().is_nan(),
                _ => model.small_int().is_some() && field.small_int().is_some(),
            };
            match (column, field) {
                (Column::Texts { shared_start, longest }, Value::Str(text)) => {
                    weight += text.len() / 64;
                    *longest = text.len().max(*longest);
                    let shared =
                        shared_start.iter().zip(heap.text_bytes(text)).take_while(|(a, b)| a == b).count();
                    *shared_start = &shared_start[..shared];
                }
                (Column::Numbers { least, greatest }, _) if is_like_model => {
                    (*least, *greatest) = (rank(field).min(*least), rank(field).max(*greatest));
                }
                _ => return None,
            }
        }
    }
    heap.budget.burn(8 * weight);
    Some(())
}

/// The first 16, from the highest bits down. Loading them at once from a buffer that
/// was just filled would stall.
#[inline(always)]
fn leading_bytes(bytes: &[u8]) -> u128 {
    let word = |bytes: &[u8]| match bytes.first_chunk() {
        Some(&chunk) => u64::from_be_bytes(chunk),
        None => (0..).zip(bytes).fold(0, |word, (at, &byte)| word | u64::from(byte) << (56 - 8 * at)),
    };
    u128::from(word(bytes)) << u64::BITS | u128::from(word(bytes.get(8..).unwrap_or_default()))
}

/// The key in the high `KEY_BITS`, and whether all of it is there.
#[inline(always)]
fn pack(heap: &Heap, columns: &[Column<'_>], key: &[Value]) -> (u128, bool) {
    let (mut packed, mut used) = (0, 0);
    for (column, &field) in columns.iter().zip(key) {
        match (column, field) {
            (Column::Numbers { least, greatest }, _) if used < KEY_BITS => {
                let width = u64::BITS - (greatest - least).leading_zeros();
                packed |= u128::from(rank(field) - least).unbounded_shl(u128::BITS - width) >> used;
                used += width;
            }
            (Column::Texts { shared_start, longest }, _) if shared_start.len() == *longest => {}
            // Nothing can follow text, whose length varies.
            (Column::Texts { shared_start, .. }, Value::Str(text)) if used < KEY_BITS => {
                let rest = &heap.text_bytes(text)[shared_start.len()..];
                return (packed | leading_bytes(rest) >> used, false);
            }
            _ => return (packed, false),
        }
    }
    (packed, used <= KEY_BITS)
}

fn compare(heap: &Heap, left: &Value, right: &Value) -> Ordering {
    let mut orders =
        fields(heap, left).iter().zip(fields(heap, right)).map(|(&left, &right)| match (left, right) {
            (Value::Str(left), Value::Str(right)) => heap.text_bytes(left).cmp(heap.text_bytes(right)),
            _ => rank(left).cmp(&rank(right)),
        });
    orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

/// Leaves `order`, the positions of all keys, as it is unless the keys are alike.
pub(super) fn sort_positions(heap: &Heap, keys: &[Value], order: &mut [u32], reverse: bool) -> Option<()> {
    let mut entries: Vec<u128> = order.iter().map(|&position| position.into()).collect();
    sort(heap, keys, &mut entries, reverse, MAX_ROUNDS)?;
    order.iter_mut().zip(entries).for_each(|(position, entry)| *position = entry as u32);
    Some(())
}

/// Keys that tie are packed again by themselves, which leaves out all that they share.
fn sort(heap: &Heap, keys: &[Value], entries: &mut [u128], reverse: bool, rounds: u32) -> Option<()> {
    let (mut columns, mut is_whole) = (SmallVec::new(), true);
    survey(heap, keys, entries, &mut columns)?;
    for entry in &mut *entries {
        let (packed, whole) = pack(heap, &columns, fields(heap, key_of(keys, *entry)));
        is_whole &= whole;
        *entry =
            (if reverse { !packed } else { packed }) >> u32::BITS << u32::BITS | u128::from(*entry as u32);
    }
    entries.sort_unstable();
    if is_whole {
        return Some(());
    }
    for tied in entries.chunk_by_mut(|a, b| a >> u32::BITS == b >> u32::BITS).filter(|tied| tied.len() > 1) {
        if tied.len() >= MIN_PACKED_AGAIN && rounds > 1 {
            sort(heap, keys, tied, reverse, rounds - 1)?;
        } else {
            tied.sort_by(|&a, &b| {
                let order = compare(heap, key_of(keys, a), key_of(keys, b));
                if reverse { order.reverse() } else { order }
            });
        }
    }
    Some(())
}
