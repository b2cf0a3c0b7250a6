//! The text arena: all strings of a run in one buffer.

use std::{
    cell::{Cell, RefCell},
    ops::{Index, Range},
};

use foldhash::{HashMap, HashSet};

use super::{Heap, collect::Liveness, pages};
use crate::exec::{
    fault::Result,
    text::{CharIndexes, MIN_INDEXED, NEAR, Window, count_chars, is_ascii, offset_from_end, offset_of_char},
    value::{Text, Value},
};

/// A larger buffer is not kept for the next string.
const MAX_SCRATCH: usize = 4 << 20;
/// From this size on, a string that is added to gets room to grow.
const GROWABLE_LENGTH: usize = 256;
/// Up to this size, a part of other text is looked at to see whether it is ASCII.
const MAX_INSPECTED: usize = 512;
const SPACES: &str = "                                ";

#[derive(Default)]
pub(super) struct Texts {
    arena: String,
    scratch: String,
    /// For the end of each growable string, the end of the room behind it. Writing there changes no
    /// existing value, since each knows its own length. It makes `s += x` linear.
    room: HashMap<usize, usize>,
    /// The places of the strings that failed agents gave. Another string with the same text is no failure.
    failures: HashSet<Range<usize>>,
    indexes: RefCell<CharIndexes>,
    /// The last answers about text that is not ASCII, since a loop asks for the same length and then
    /// for the next character.
    last_count: Cell<Option<(Text, usize)>>,
    last_place: Cell<Option<Place>>,
}

/// Where the character at `position` begins.
#[derive(Clone, Copy)]
struct Place {
    text: Text,
    position: usize,
    offset: usize,
}

impl Texts {
    pub fn len(&self) -> usize {
        self.arena.len()
    }

    pub fn compact(&mut self, live: &mut Liveness) {
        self.room.retain(|&end, _| live.is_live(end - 1));
        self.room.iter().for_each(|(&end, &limit)| live.mark(end..limit));
        let mut bytes = std::mem::take(&mut self.arena).into_bytes();
        live.compact(&mut bytes);
        // Whole characters are kept or dropped, so this holds.
        self.arena = String::from_utf8(bytes).unwrap_or_default();
        self.room =
            self.room.iter().map(|(&end, &limit)| (live.new_place(end), live.new_place(limit))).collect();
        let moved = |old: Range<usize>| {
            Some(live.new_place(old.start)..live.new_place(old.end)).filter(|new| new.len() == old.len())
        };
        self.failures = self.failures.drain().filter_map(moved).collect();
        self.indexes.take();
        (self.last_count, self.last_place) = Default::default();
        self.scratch.shrink_to(MAX_SCRATCH);
    }
}

impl Index<Text> for Heap {
    type Output = str;

    #[inline(always)]
    fn index(&self, text: Text) -> &str {
        &self.texts.arena[text.range()]
    }
}

impl Heap {
    pub fn mark_as_failure(&mut self, text: Text) {
        self.texts.failures.insert(text.range());
    }

    /// Whether this is the very string that a failed agent gave.
    #[inline]
    pub fn is_failure(&self, value: Value) -> bool {
        matches!(value, Value::Str(text) if self.has_failures() && self.texts.failures.contains(&text.range()))
    }

    pub fn has_failures(&self) -> bool {
        !self.texts.failures.is_empty()
    }

    /// Cheaper than indexing, which checks for character boundaries.
    #[inline(always)]
    pub fn text_bytes(&self, text: Text) -> &[u8] {
        &self.texts.arena.as_bytes()[text.range()]
    }

    #[inline(always)]
    pub fn window(&self, text: Text) -> Window<'_> {
        Window::new(self.texts.arena.as_bytes(), text.range())
    }

    #[inline]
    pub fn text(&mut self, contents: &str) -> Result<Text> {
        // The caller holds a copy of it.
        self.charge(contents.len() >> 3, 2 * contents.len())?;
        Ok(self.push_text(contents))
    }

    /// The script is not running, so the host is asked nothing; the next collection checks memory.
    pub fn text_from_host(&mut self, contents: &str) -> Option<Text> {
        self.budget.burn(contents.len() >> 3);
        (self.texts.len() + contents.len() < Text::MAX_LENGTH).then(|| self.push_text(contents))
    }

    #[inline(always)]
    fn afford_text(&mut self, bytes: usize) -> Result<()> {
        self.afford(bytes).map(|()| self.reserve_text(bytes))
    }

    #[inline(always)]
    fn reserve_text(&mut self, bytes: usize) {
        let arena = &mut self.texts.arena;
        if arena.capacity() - arena.len() < bytes {
            std::hint::cold_path();
            // Without the addresses, it grows as any string does.
            let _ =
                arena.try_reserve_exact(pages::room_to_reserve::<u8>(arena.len(), bytes, self.budget.limit));
        }
    }

    #[inline(always)]
    fn push_text(&mut self, contents: &str) -> Text {
        self.reserve_text(contents.len());
        let text = Text::new(self.texts.len(), contents.len(), is_ascii(contents.as_bytes()));
        self.texts.arena.push_str(contents);
        text
    }

    #[inline]
    pub fn string(&mut self, contents: &str) -> Result<Value> {
        self.text(contents).map(Value::Str)
    }

    /// Makes a string of what `write` puts in a buffer that is used again and again.
    #[inline]
    pub fn build(&mut self, write: impl FnOnce(&Self, &mut String) -> Result<()>) -> Result<Value> {
        let mut out = std::mem::take(&mut self.texts.scratch);
        write(self, &mut out)?;
        let built = self.text(&out)?;
        out.clear();
        if out.capacity() <= MAX_SCRATCH {
            self.texts.scratch = out;
        }
        Ok(Value::Str(built))
    }

    /// Adds to a string under construction, within the limits.
    #[inline(always)]
    pub fn write(&self, out: &mut String, piece: &str) -> Result<()> {
        // A string that grows is moved, and in the end it is copied to the heap.
        self.charge(1 + (piece.len() >> 3), 2 * (out.len() + piece.len()))?;
        out.push_str(piece);
        Ok(())
    }

    /// The same for a string of the heap. A short one is copied with the bytes after it, which are
    /// then cut off, since a copy of a fixed size needs no call.
    #[inline(always)]
    pub fn write_text(&self, out: &mut String, text: Text) -> Result<()> {
        const SHORT: usize = 16;
        let Some(padded) =
            self.texts.arena.get(text.start()..text.start() + SHORT).filter(|_| text.len() <= SHORT)
        else {
            return self.write(out, &self[text]);
        };
        let length = out.len() + text.len();
        self.charge(2, 2 * length)?;
        out.push_str(padded);
        out.truncate(length);
        Ok(())
    }

    #[inline(always)]
    pub fn write_repeated(&self, out: &mut String, fill: char, count: usize) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        let bytes = count.saturating_mul(fill.len_utf8());
        self.charge(1 + (bytes >> 3), bytes.saturating_add(out.len()))?;
        if fill == ' ' && count <= SPACES.len() {
            let length = out.len() + count;
            out.push_str(SPACES);
            out.truncate(length);
        } else {
            out.extend(std::iter::repeat_n(fill, count));
        }
        Ok(())
    }

    /// A copy of the text, in which `change` may change ASCII letters.
    #[inline]
    pub fn map_ascii(&mut self, text: Text, change: impl FnOnce(&mut str)) -> Result<Value> {
        self.afford_text(text.len())?;
        let start = self.texts.len();
        self.texts.arena.extend_from_within(text.range());
        change(&mut self.texts.arena[start..]);
        Ok(Value::Str(Text::new(start, text.len(), text.is_ascii())))
    }

    pub fn concatenate(&mut self, left: Text, right: Text) -> Result<Text> {
        if left.is_empty() || right.is_empty() {
            return Ok(if left.is_empty() { right } else { left });
        }
        let (end, length) = (left.range().end, left.len() + right.len());
        let joined = |start| Text::new(start, length, left.is_ascii() && right.is_ascii());
        if end == right.start() {
            return Ok(joined(left.start()));
        }
        self.afford_text(right.len())?;
        if end == self.texts.len() {
            self.texts.arena.extend_from_within(right.range());
            return Ok(joined(left.start()));
        }
        let is_growing = left.len() >= GROWABLE_LENGTH && right.len() <= left.len();
        let room = if is_growing { self.texts.room.remove(&end) } else { None };
        if let Some(limit) = room.filter(|&limit| end + right.len() <= limit) {
            let Texts { arena, scratch, room, .. } = &mut self.texts;
            scratch.push_str(&arena[right.range()]);
            arena.replace_range(end..end + right.len(), scratch);
            scratch.clear();
            room.insert(end + right.len(), limit);
            return Ok(joined(left.start()));
        }
        // A little room at first, since most strings never grow again; more for one that does.
        let spare = if is_growing { length / if room.is_some() { 2 } else { 16 } } else { 0 };
        self.afford_text(length + spare)?;
        let Texts { arena, room, .. } = &mut self.texts;
        let start = arena.len();
        arena.extend_from_within(left.range());
        arena.extend_from_within(right.range());
        if spare > 0 {
            arena.extend(std::iter::repeat_n(SPACES, spare.div_ceil(SPACES.len())));
            room.insert(start + length, arena.len());
        }
        Ok(joined(start))
    }

    pub fn repeat_text(&mut self, text: Text, count: usize) -> Result<Text> {
        let length = text.len().saturating_mul(count);
        self.afford_text(length)?;
        let arena = &mut self.texts.arena;
        let start = arena.len();
        if length > 0 {
            arena.extend_from_within(text.range());
        }
        while arena.len() - start < length {
            let done = arena.len() - start;
            arena.extend_from_within(start..start + done.min(length - done));
        }
        Ok(Text::new(start, length, text.is_ascii()))
    }

    fn ask_indexes(&self, ask: impl FnOnce(&mut CharIndexes, &[u8]) -> usize) -> usize {
        let mut indexes = self.texts.indexes.borrow_mut();
        let answer = ask(&mut indexes, self.texts.arena.as_bytes());
        self.budget.burn(std::mem::take(&mut indexes.scanned) >> 4);
        answer
    }

    /// The number of characters.
    #[inline(always)]
    pub fn char_count(&self, text: Text) -> usize {
        if text.is_ascii() {
            return text.len();
        }
        match self.texts.last_count.get() {
            Some((last, count)) if last == text => count,
            _ => self.count_anew(text),
        }
    }

    #[inline(never)]
    fn count_anew(&self, text: Text) -> usize {
        let count = match text.len() {
            ..MIN_INDEXED => count_chars(self.window(text)),
            _ => self.ask_indexes(|indexes, arena| indexes.count(arena, text.range())),
        };
        self.texts.last_count.set(Some((text, count)));
        count
    }

    /// The byte at which the character at `position` begins. Past the last one, the length.
    #[inline(always)]
    pub fn char_offset(&self, text: Text, position: usize) -> usize {
        if text.is_ascii() || position == 0 {
            position.min(text.len())
        } else if position < NEAR {
            offset_of_char(self.window(text), position)
        } else {
            self.search_offset(text, position)
        }
    }

    fn search_offset(&self, text: Text, position: usize) -> usize {
        let bytes = self.text_bytes(text);
        let near = |last: &Place| last.text == text && last.position.abs_diff(position) < NEAR;
        let offset = match self.texts.last_place.get().filter(near) {
            Some(last) if position == last.position => return last.offset,
            Some(last) if position == last.position + 1 => {
                last.offset + self.char_at(text, last.offset).len()
            }
            Some(last) if position > last.position => {
                last.offset
                    + offset_of_char(
                        self.window(text.slice(last.offset..text.len())),
                        position - last.position,
                    )
            }
            Some(last) => offset_from_end(&bytes[..last.offset], last.position - position).unwrap_or(0),
            None if text.len() < MIN_INDEXED => offset_of_char(self.window(text), position),
            None => self.ask_indexes(|indexes, arena| indexes.offset(arena, text.range(), position)),
        };
        if offset < text.len() {
            self.texts.last_place.set(Some(Place { text, position, offset }));
        }
        offset
    }

    /// `text[index]`, if there is one.
    #[inline(always)]
    pub fn char_by_index(&self, text: Text, index: i64) -> Option<Text> {
        self.offset_of_index(text, index)
            .filter(|&offset| offset < text.len())
            .map(|offset| self.char_at(text, offset))
    }

    /// The same for an index that may count from the end, which spares most strings a count. None if
    /// it is before the first character.
    #[inline(always)]
    pub fn offset_of_index(&self, text: Text, index: i64) -> Option<usize> {
        let distance = index.unsigned_abs() as usize;
        match index {
            0.. => Some(self.char_offset(text, distance.min(text.len()))),
            _ if text.is_ascii() => text.len().checked_sub(distance),
            _ if distance < NEAR => offset_from_end(self.text_bytes(text), distance),
            _ => Some(self.char_offset(text, self.char_count(text).checked_sub(distance)?)),
        }
    }

    /// Like [`Text::slice`], but the part of other text says so if it is ASCII, which makes all that
    /// is done with it faster.
    #[inline(always)]
    pub fn part(&self, text: Text, bytes: Range<usize>) -> Text {
        let part = text.slice(bytes);
        if part.is_ascii() || part.len() > MAX_INSPECTED {
            return part;
        }
        Text::new(part.start(), part.len(), self.window(part).is_ascii())
    }

    /// The number of characters before the byte at `offset`.
    #[inline(always)]
    pub fn char_position(&self, text: Text, offset: usize) -> usize {
        self.char_count(text.slice(0..offset))
    }

    #[inline(always)]
    pub fn substring(&self, text: Text, characters: Range<usize>) -> Text {
        text.slice(self.char_offset(text, characters.start)..self.char_offset(text, characters.end))
    }

    /// The character that begins at this byte.
    #[inline(always)]
    pub fn char_at(&self, text: Text, offset: usize) -> Text {
        let start = text.start() + offset;
        if text.is_ascii() || self.texts.arena.as_bytes()[start].is_ascii() {
            return Text::new(start, 1, true);
        }
        Text::new(start, self.texts.arena.as_bytes()[start].leading_ones() as usize, false)
    }
}
