//! Searching for a substring. Most haystacks are one line long, and there setting up a search
//! that is linear in the worst case would cost more than the search.

const SHORT: usize = 256;

#[inline]
pub fn find(text: &[u8], part: &[u8]) -> Option<usize> {
    match part {
        [] => Some(0),
        [byte] => memchr::memchr(*byte, text),
        [first, ..] if text.len() <= SHORT => {
            memchr::memchr_iter(*first, text).find(|&start| text[start..].starts_with(part))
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
