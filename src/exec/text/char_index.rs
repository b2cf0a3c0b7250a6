//! Character positions in long text that is not ASCII. Without an index, `s[i]` in a loop over a
//! model's answer would be quadratic.

use std::ops::Range;

const BLOCK: usize = 32;
/// Text shorter than this is simply scanned.
pub const MIN_INDEXED: usize = 4 * BLOCK;
/// So is the way to a character that is fewer than this many from one whose place is known.
pub const NEAR: usize = 32;
const MAX_INDEXES: usize = 16;

/// The indexes that were used last. Each covers one stretch of the arena, and serves every string
/// in it: slices of the first, and the first after it has grown.
#[derive(Default)]
pub struct CharIndexes {
    recent: Vec<CharIndex>,
    /// Bytes that were read to build indexes and are not yet paid for.
    pub scanned: usize,
}

struct CharIndex {
    start: usize,
    /// For each block from `start` on, the number of characters that begin before it.
    before_block: Vec<u32>,
}

fn begins_char(byte: u8) -> bool {
    byte as i8 >= -0x40
}

/// How many characters begin in these eight bytes.
#[inline(always)]
fn starts_in(word: &[u8; 8]) -> usize {
    const ONES: u64 = u64::MAX / 0xff;
    let word = u64::from_le_bytes(*word);
    (((!word >> 7 | word >> 6) & ONES).wrapping_mul(ONES) >> 56) as usize
}

#[inline]
pub fn count_chars(bytes: &[u8]) -> usize {
    let (words, rest) = bytes.as_chunks();
    words.iter().map(starts_in).sum::<usize>() + rest.iter().filter(|&&byte| begins_char(byte)).count()
}

/// Past the last character, the length.
#[inline]
pub fn offset_of_char(bytes: &[u8], mut position: usize) -> usize {
    let mut at = 0;
    while let Some(word) = bytes[at..].first_chunk() {
        match starts_in(word) {
            8 if position < 8 => return at + position,
            starts if starts <= position => (at, position) = (at + 8, position - starts),
            _ => break,
        }
    }
    while let Some(&byte) = bytes.get(at) {
        if begins_char(byte) {
            if position == 0 {
                break;
            }
            position -= 1;
        }
        at += 1;
    }
    at
}

/// Where the character begins that is `distance` from the end, the last being 1.
#[inline]
pub fn offset_from_end(bytes: &[u8], distance: usize) -> Option<usize> {
    (0..bytes.len()).rev().filter(|&at| begins_char(bytes[at])).nth(distance - 1)
}

impl CharIndex {
    fn end(&self) -> usize {
        self.start + (self.before_block.len() - 1) * BLOCK
    }

    fn before(&self, arena: &[u8], at: usize) -> usize {
        let block = (at - self.start) / BLOCK;
        self.before_block[block] as usize + count_chars(&arena[self.start + block * BLOCK..at])
    }
}

impl CharIndexes {
    pub fn count(&mut self, arena: &[u8], text: Range<usize>) -> usize {
        let index = self.covering(arena, &text);
        index.before(arena, text.end) - index.before(arena, text.start)
    }

    pub fn offset(&mut self, arena: &[u8], text: Range<usize>, position: usize) -> usize {
        let index = self.covering(arena, &text);
        let wanted = index.before(arena, text.start) + position;
        let blocks = &index.before_block[..=(text.end - index.start) / BLOCK];
        let block = blocks.partition_point(|&before| before as usize <= wanted) - 1;
        let from = index.start + block * BLOCK;
        from + offset_of_char(&arena[from..text.end], wanted - blocks[block] as usize) - text.start
    }

    fn covering(&mut self, arena: &[u8], text: &Range<usize>) -> &CharIndex {
        match self.recent.iter().position(|index| (index.start..=index.end()).contains(&text.start)) {
            Some(found) => self.recent[..=found].rotate_right(1),
            None => {
                self.recent.truncate(MAX_INDEXES - 1);
                self.recent.insert(0, CharIndex { start: text.start, before_block: vec![0] });
            }
        }
        // Only whole blocks inside a string are counted: the room behind one may yet be written.
        let index = &mut self.recent[0];
        let mut total = index.before_block[index.before_block.len() - 1];
        for block in arena[index.end().min(text.end)..text.end].chunks_exact(BLOCK) {
            total += count_chars(block) as u32;
            index.before_block.push(total);
            self.scanned += BLOCK;
        }
        index
    }
}
