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

/// Eight bytes at a time, without the call and the choice of instruction set that `memchr` costs.
#[inline(always)]
pub fn find_byte(text: &[u8], wanted: u8) -> Option<usize> {
    const ONES: u64 = u64::MAX / 0xff;
    if text.len() > 64 {
        return memchr::memchr(wanted, text);
    }
    let (words, rest) = text.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let difference = u64::from_le_bytes(*word) ^ (ONES * u64::from(wanted));
        let zeros = difference.wrapping_sub(ONES) & !difference & (ONES << 7);
        if zeros != 0 {
            return Some(8 * index + zeros.trailing_zeros() as usize / 8);
        }
    }
    rest.iter().position(|&byte| byte == wanted).map(|position| 8 * words.len() + position)
}

#[inline]
pub fn find(text: &[u8], part: &[u8]) -> Option<usize> {
    match part {
        [] => Some(0),
        [byte] => find_byte(text, *byte),
        [first, ..] if text.len() <= SHORT => {
            let (starts, mut from) = (text.get(..(text.len() + 1).checked_sub(part.len())?)?, 0);
            loop {
                from += find_byte(&starts[from..], *first)?;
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
