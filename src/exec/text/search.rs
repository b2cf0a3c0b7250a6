//! Searching for a substring. Most haystacks are one line long, and there setting up a search
//! that is linear in the worst case would cost more than the search.

use super::blocks::{WIDTH, Wanted, Window};

const SHORT: usize = 256;

/// Short ones are two overlapping loads each, not a call of `memcmp`.
#[inline(always)]
pub fn same_bytes(left: &[u8], right: &[u8]) -> bool {
    #[inline(always)]
    fn same_ends<const N: usize>(left: &[u8], right: &[u8]) -> bool {
        let last = left.len() - N;
        left[..N] == right[..N] && left[last..] == right[last..left.len()]
    }
    match left.len() {
        length if length != right.len() => false,
        0..=1 => left.first() == right.first(),
        2..=3 => same_ends::<2>(left, right),
        4..=7 => same_ends::<4>(left, right),
        8..=16 => same_ends::<8>(left, right),
        _ => left == right,
    }
}

const ONES: u64 = u64::MAX / 0xff;

/// The last word overlaps the others, where `std` would go on byte by byte.
#[inline(always)]
pub fn is_ascii(bytes: &[u8]) -> bool {
    let seen = match (bytes.last_chunk::<8>(), bytes.first_chunk::<4>().zip(bytes.last_chunk::<4>())) {
        _ if bytes.len() > SHORT => return bytes.is_ascii(),
        (Some(last), _) => bytes
            .as_chunks()
            .0
            .iter()
            .fold(u64::from_le_bytes(*last), |seen, word| seen | u64::from_le_bytes(*word)),
        (None, Some((first, last))) => u64::from(u32::from_le_bytes(*first) | u32::from_le_bytes(*last)),
        (None, None) if bytes.is_empty() => 0,
        (None, None) => u64::from(bytes[0] | bytes[bytes.len() / 2] | bytes[bytes.len() - 1]),
    };
    seen & (ONES << 7) == 0
}

#[inline(always)]
pub fn find(text: Window<'_>, part: &[u8]) -> Option<usize> {
    if let [byte] = part { text.offsets(Wanted::Byte(*byte)).next() } else { find_longer(text, part) }
}

#[inline(never)]
fn find_longer(text: Window<'_>, part: &[u8]) -> Option<usize> {
    let (&[first, .., last], ..=SHORT) = (part, text.len()) else { return find_in_long(text.bytes(), part) };
    let (starts, mut block) = (text.slice(0..(text.len() + 1).saturating_sub(part.len())), 0);
    while block < starts.len() {
        let marks = starts.marks(block, Wanted::Pair(first, last, part.len() - 1));
        if marks != 0
            && let Some(start) = first_whole_match(text.bytes(), block, marks, part)
        {
            return Some(start);
        }
        block += WIDTH;
    }
    None
}

/// The part's first and last byte are known to match at the marks.
#[inline(never)]
fn first_whole_match(text: &[u8], block: usize, mut marks: u32, part: &[u8]) -> Option<usize> {
    while marks != 0 {
        let start = block + marks.trailing_zeros() as usize;
        if part.len() == 2 || same_bytes(&text[start..start + part.len()], part) {
            return Some(start);
        }
        marks &= marks - 1;
    }
    None
}

#[inline(never)]
fn find_in_long(text: &[u8], part: &[u8]) -> Option<usize> {
    memchr::memmem::find(text, part)
}

/// Gives `take` the offsets of a part that is not empty, without overlaps, up to `limit` of them.
#[inline(always)]
pub fn for_each_match<E>(
    text: Window<'_>,
    part: &[u8],
    limit: usize,
    mut take: impl FnMut(usize) -> Result<(), E>,
) -> Result<(), E> {
    if let [byte] = part {
        let mut starts = text.offsets(Wanted::Byte(*byte));
        for _ in 0..limit {
            let Some(start) = starts.next() else { break };
            take(start)?;
        }
    } else if text.len() > SHORT {
        memchr::memmem::find_iter(text.bytes(), part).take(limit).try_for_each(take)?;
    } else {
        let mut from = 0;
        for _ in 0..limit {
            let Some(found) = find_longer(text.slice(from..text.len()), part) else { break };
            take(from + found)?;
            from += found + part.len();
        }
    }
    Ok(())
}
