//! Searching for a substring. Most haystacks are one line long, and there setting up a search
//! that is linear in the worst case would cost more than the search.

const SHORT: usize = 256;

/// Short ones are two overlapping loads each, not a call of `memcmp`.
#[inline(always)]
pub fn same_bytes(left: &[u8], right: &[u8]) -> bool {
    #[inline(always)]
    fn same_ends<const N: usize>(left: &[u8], right: &[u8]) -> bool {
        left.first_chunk::<N>() == right.first_chunk() && left.last_chunk::<N>() == right.last_chunk()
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

/// The first position at which `firsts` has `first` and `lasts`, which is as long, has `last`. It looks
/// at eight at a time, without the call and the choice of instruction set that `memchr` costs.
#[inline(always)]
fn find_pair(firsts: &[u8], first: u8, lasts: &[u8], last: u8) -> Option<usize> {
    let Some(final_word) = firsts.len().checked_sub(8) else {
        return firsts.iter().zip(lasts).position(|pair| pair == (&first, &last));
    };
    let differences = |bytes: &[u8], at: usize, wanted: u8| {
        bytes[at..]
            .first_chunk()
            .map_or(u64::MAX, |word| u64::from_le_bytes(*word) ^ (ONES * u64::from(wanted)))
    };
    let mut at = 0;
    loop {
        let difference = differences(firsts, at, first) | differences(lasts, at, last);
        let zeros = difference.wrapping_sub(ONES) & !difference & (ONES << 7);
        if zeros != 0 {
            return Some(at + zeros.trailing_zeros() as usize / 8);
        } else if at == final_word {
            return None;
        }
        at = final_word.min(at + 8);
    }
}

#[inline(always)]
pub fn find_byte(text: &[u8], wanted: u8) -> Option<usize> {
    if text.len() > 64 { memchr::memchr(wanted, text) } else { find_pair(text, wanted, text, wanted) }
}

#[inline(always)]
pub fn find(text: &[u8], part: &[u8]) -> Option<usize> {
    if let [byte] = part { find_byte(text, *byte) } else { find_longer(text, part) }
}

fn find_longer(text: &[u8], part: &[u8]) -> Option<usize> {
    match *part {
        [first, .., last] if text.len() <= SHORT => {
            let (starts, mut from) = ((text.len() + 1).checked_sub(part.len())?, 0);
            loop {
                from += find_pair(&text[from..starts], first, &text[from + part.len() - 1..], last)?;
                if same_bytes(&text[from..from + part.len()], part) {
                    return Some(from);
                }
                from += 1;
            }
        }
        _ => memchr::memmem::find(text, part),
    }
}

/// The offsets of a part that is not empty, without overlaps.
#[inline]
pub fn find_all<'a>(text: &'a [u8], part: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
    let finder = (part.len() > 1 && text.len() > SHORT).then(|| Box::new(memchr::memmem::Finder::new(part)));
    let mut from = 0;
    std::iter::from_fn(move || {
        let rest = &text[from..];
        let start = from + finder.as_ref().map_or_else(|| find(rest, part), |finder| finder.find(rest))?;
        from = start + part.len();
        Some(start)
    })
}
