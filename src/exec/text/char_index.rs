//! Character positions in long text that is not ASCII. Without an index, `s[i]` in a loop over a
//! model's answer would be quadratic.

use std::ops::Range;

const BLOCK: usize = 32;
/// Text shorter than this is simply scanned.
const MIN_INDEXED: usize = 4 * BLOCK;
const MAX_INDEXES: usize = 16;

/// The indexes that were used last. Each covers one stretch of the arena, and serves every string
/// in it: slices of the first, and the first after it has grown.
#[derive(Default)]
pub struct CharIndexes {
    recent: Vec<CharIndex>,
    /// The last answers, since a loop asks for the same length and then for the next character.
    last_count: (Range<usize>, usize),
    last_offset: Option<Place>,
    /// Bytes that were read to build indexes and are not yet paid for.
    pub scanned: usize,
}

#[derive(Clone, Copy)]
struct Place {
    text_start: usize,
    position: usize,
    offset: usize,
}

struct CharIndex {
    start: usize,
    /// For each block from `start` on, the number of characters that begin before it.
    before_block: Vec<u32>,
}

fn begins_char(byte: u8) -> bool {
    byte as i8 >= -0x40
}

fn count(bytes: &[u8]) -> usize {
    bytes.iter().filter(|&&byte| begins_char(byte)).count()
}

fn offset(bytes: &[u8], position: usize) -> usize {
    let mut starts = bytes.iter().enumerate().filter(|&(_, &byte)| begins_char(byte));
    starts.nth(position).map_or(bytes.len(), |(offset, _)| offset)
}

impl CharIndex {
    fn end(&self) -> usize {
        self.start + (self.before_block.len() - 1) * BLOCK
    }

    fn before(&self, arena: &[u8], at: usize) -> usize {
        let block = (at - self.start) / BLOCK;
        self.before_block[block] as usize + count(&arena[self.start + block * BLOCK..at])
    }
}

impl CharIndexes {
    #[inline]
    pub fn count(&mut self, arena: &[u8], text: Range<usize>) -> usize {
        if text.len() < MIN_INDEXED {
            return count(&arena[text]);
        }
        if self.last_count.0 != text {
            let index = self.covering(arena, &text);
            let count = index.before(arena, text.end) - index.before(arena, text.start);
            self.last_count = (text, count);
        }
        self.last_count.1
    }

    #[inline]
    pub fn offset(&mut self, arena: &[u8], text: Range<usize>, position: usize) -> usize {
        let (text_start, bytes) = (text.start, &arena[text.clone()]);
        let near = |last: &Place| {
            last.text_start == text_start
                && last.offset <= bytes.len()
                && last.position.abs_diff(position) < BLOCK
        };
        let found = match self.last_offset.filter(near) {
            Some(last) if position >= last.position => {
                last.offset + offset(&bytes[last.offset..], position - last.position)
            }
            Some(last) => (0..last.offset)
                .rev()
                .filter(|&at| begins_char(bytes[at]))
                .nth(last.position - position - 1)
                .unwrap_or(0),
            None if text.len() < MIN_INDEXED || position < BLOCK => offset(bytes, position),
            None => self.indexed_offset(arena, text, position),
        };
        if bytes.len() >= BLOCK {
            self.last_offset = Some(Place { text_start, position, offset: found });
        }
        found
    }

    fn indexed_offset(&mut self, arena: &[u8], text: Range<usize>, position: usize) -> usize {
        let index = self.covering(arena, &text);
        let wanted = index.before(arena, text.start) + position;
        let blocks = &index.before_block[..=(text.end - index.start) / BLOCK];
        let block = blocks.partition_point(|&before| before as usize <= wanted) - 1;
        let from = index.start + block * BLOCK;
        from + offset(&arena[from..text.end], wanted - blocks[block] as usize) - text.start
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
            total += count(block) as u32;
            index.before_block.push(total);
            self.scanned += BLOCK;
        }
        index
    }
}
