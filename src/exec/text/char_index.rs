//! Character positions in long text that is not ASCII. Without an index, `s[i]` in a loop over a
//! model's answer would be quadratic.

use std::ops::Range;

use super::blocks::{WIDTH, Wanted, Window};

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

#[inline(always)]
pub fn count_chars(text: Window<'_>) -> usize {
    text.len() - text.count(Wanted::Continuing)
}

/// Past the last character, the length.
#[inline(always)]
pub fn offset_of_char(text: Window<'_>, position: usize) -> usize {
    // Each byte up to the character that begins none moves it on by one.
    let (mut offset, mut block) = (position, 0);
    while block <= offset && block < text.len() {
        let mut marks = text.marks(block, Wanted::Continuing);
        if offset >= block + WIDTH {
            offset += marks.count_ones() as usize;
        } else {
            while marks != 0 && block + marks.trailing_zeros() as usize <= offset {
                (offset, marks) = (offset + 1, marks & (marks - 1));
            }
        }
        block += WIDTH;
    }
    offset.min(text.len())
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
        self.before_block[block] as usize + count_chars(Window::new(arena, self.start + block * BLOCK..at))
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
        from + offset_of_char(Window::new(arena, from..text.end), wanted - blocks[block] as usize)
            - text.start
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
            total += count_chars(Window::new(block, 0..BLOCK)) as u32;
            index.before_block.push(total);
            self.scanned += BLOCK;
        }
        index
    }
}
