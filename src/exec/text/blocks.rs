//! Looking at sixteen bytes at once. Most strings are a word or a line long, so the call and the choice
//! of instruction set that `memchr` costs would take longer than the search.

use std::ops::Range;

use wide::i8x16;

pub const WIDTH: usize = 16;

/// Text, with the buffer that it lies in. A block may reach past the text, which spares its last
/// bytes a loop of their own.
#[derive(Clone, Copy)]
pub struct Window<'a> {
    buffer: &'a [u8],
    /// With 32 bits, no sum of offsets needs a check for overflow.
    start: u32,
    length: u32,
}

/// Which bytes of a block are wanted.
#[derive(Clone, Copy)]
pub enum Wanted {
    Byte(u8),
    /// With this other byte that far after it.
    Pair(u8, u8, usize),
    NotAscii,
    /// All bytes of a character but its first.
    Continuing,
    /// Spaces, control characters, and all that is not ASCII.
    MaybeSpace,
    /// The same without spaces.
    MaybeLineBreak,
}

impl<'a> Window<'a> {
    #[inline(always)]
    pub fn new(buffer: &'a [u8], text: Range<usize>) -> Self {
        Self { buffer, start: text.start as u32, length: (text.end - text.start) as u32 }
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.length as usize
    }

    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        &self.buffer[self.start as usize..self.start as usize + self.len()]
    }

    #[inline(always)]
    pub fn slice(self, bytes: Range<usize>) -> Self {
        Self::new(self.buffer, self.start as usize + bytes.start..self.start as usize + bytes.end)
    }

    /// One bit for each of the buffer's bytes from this offset on, set where `test` holds.
    #[inline(always)]
    fn test_block(self, offset: usize, test: impl Fn(i8x16) -> i8x16) -> u32 {
        let at = (self.start + offset as u32) as usize;
        match self.buffer.get(at..at + WIDTH).and_then(<[u8]>::first_chunk::<WIDTH>) {
            Some(&block) => test(bytemuck::cast(block)).to_bitmask(),
            None => test(bytemuck::cast(last_block(self.buffer, at))).to_bitmask(),
        }
    }

    /// The wanted bytes of the block at this offset, which is not past the end, as bits.
    #[inline(always)]
    pub fn marks(self, offset: usize, wanted: Wanted) -> u32 {
        let equal =
            |offset, byte: u8| self.test_block(offset, |block| block.simd_eq(i8x16::splat(byte as i8)));
        let below = |bound: i8| self.test_block(offset, |block| block.simd_lt(i8x16::splat(bound)));
        let marks = match wanted {
            Wanted::Byte(byte) => equal(offset, byte),
            Wanted::Pair(first, last, distance) => equal(offset, first) & equal(offset + distance, last),
            Wanted::NotAscii => self.test_block(offset, |block| block),
            Wanted::Continuing => below(-0x40),
            Wanted::MaybeSpace => below(0x21),
            Wanted::MaybeLineBreak => below(0x20),
        };
        marks & !(u32::MAX << (self.len() - offset).min(WIDTH))
    }

    #[inline(always)]
    pub fn offsets(self, wanted: Wanted) -> Offsets<'a> {
        Offsets { window: self, wanted, block: 0, marks: self.marks(0, wanted) }
    }

    #[inline(always)]
    pub fn count(self, wanted: Wanted) -> usize {
        let (mut count, mut block) = (0, 0);
        while block < self.len() {
            count += self.marks(block, wanted).count_ones() as usize;
            block += WIDTH;
        }
        count
    }

    #[inline(always)]
    pub fn is_ascii(self) -> bool {
        self.offsets(Wanted::NotAscii).next().is_none()
    }
}

/// The bytes from `at` on, of which there are fewer than a block.
#[cold]
#[inline(never)]
fn last_block(buffer: &[u8], at: usize) -> u128 {
    let Some(&last) = buffer.last_chunk() else {
        return u128::from_ne_bytes(std::array::from_fn(|index| {
            buffer.get(at + index).copied().unwrap_or(0)
        }));
    };
    u128::from_le_bytes(last).unbounded_shr(8 * (at + WIDTH - buffer.len()) as u32).to_le()
}

pub struct Offsets<'a> {
    window: Window<'a>,
    wanted: Wanted,
    block: usize,
    /// Those of the block that have not been given yet.
    marks: u32,
}

impl Iterator for Offsets<'_> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        while self.marks == 0 {
            self.block += WIDTH;
            if self.block >= self.window.len() {
                return None;
            }
            self.marks = self.window.marks(self.block, self.wanted);
        }
        let offset = self.block + self.marks.trailing_zeros() as usize;
        self.marks &= self.marks - 1;
        Some(offset)
    }
}

#[cfg(test)]
#[test]
fn every_window_of_a_buffer_agrees_with_a_plain_loop() {
    let text = "a é,b\t日本語,a→b, and then ASCII for more than a block, é";
    for buffer in (0..=text.len()).map(|length| &text.as_bytes()[..length]) {
        for range in (0..=buffer.len()).flat_map(|end| (0..=end).map(move |start| start..end)) {
            let (window, bytes) = (Window::new(buffer, range.clone()), &buffer[range]);
            let check = |wanted, test: fn(u8) -> bool| {
                let expected = Vec::from_iter((0..bytes.len()).filter(|&at| test(bytes[at])));
                assert_eq!(Vec::from_iter(window.offsets(wanted)), expected);
                assert_eq!(window.count(wanted), expected.len());
            };
            check(Wanted::Byte(b','), |byte| byte == b',');
            check(Wanted::Byte(0), |_| false);
            check(Wanted::NotAscii, |byte| !byte.is_ascii());
            check(Wanted::Continuing, |byte| byte & 0xc0 == 0x80);
            check(Wanted::MaybeSpace, |byte| byte <= b' ' || !byte.is_ascii());
            for part in [",a", "a→b", "é", "ASCII for more than a", ",", ""].map(str::as_bytes) {
                let expected = (0..=bytes.len()).find(|&at| bytes[at..].starts_with(part));
                assert_eq!(super::find(window, part), expected);
            }
        }
    }
}
