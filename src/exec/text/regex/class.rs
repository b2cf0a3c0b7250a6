//! Sets of characters, and the sets of bytes that stand in for them wherever they can.

use super::flag;
use crate::exec::text::unicode;

/// No UTF-8 text has this byte, so it stands for the end of one.
pub(super) const END: u8 = 0xff;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct ByteSet([u64; 4]);

impl ByteSet {
    /// Without the bytes that continue a character, so that no search stops inside one.
    pub const ALL: Self = Self([u64::MAX, u64::MAX, 0, u64::MAX]);
    /// The bytes that can begin a character beyond ASCII.
    const LEADING: Self = Self([0, 0, 0, u64::MAX >> 1]);

    pub fn of(bytes: impl IntoIterator<Item = u8>) -> Self {
        let mut set = Self::default();
        bytes.into_iter().for_each(|byte| set.0[usize::from(byte >> 6)] |= 1 << (byte & 63));
        set
    }

    fn ascii(bits: u128) -> Self {
        Self([bits as u64, (bits >> 64) as u64, 0, 0])
    }

    #[inline(always)]
    pub fn has(&self, byte: u8) -> bool {
        self.0[usize::from(byte >> 6)] >> (byte & 63) & 1 == 1
    }

    pub fn union(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] | other.0[index]))
    }

    pub fn intersection(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] & other.0[index]))
    }

    pub fn without(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] & !other.0[index]))
    }

    pub fn ascii_part(self) -> Self {
        self.intersection(Self::ascii(u128::MAX))
    }

    /// The members, if there are no more than `memchr` can look for at once.
    pub fn few(self) -> Option<[u8; 3]> {
        if self.0.iter().map(|word| word.count_ones()).sum::<u32>() > 3 {
            return None;
        }
        let mut members = (0..=u8::MAX).filter(|&byte| self.has(byte));
        let first = members.next()?;
        Some([first, members.next().unwrap_or(first), members.next().unwrap_or(first)])
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Category {
    Digit,
    Space,
    Word,
}

const fn bits(low: u8, high: u8) -> u128 {
    (u128::MAX >> (127 - high)) & (u128::MAX << low)
}

const LOWER: u128 = bits(b'a', b'z');
const UPPER: u128 = bits(b'A', b'Z');
const DIGITS: u128 = bits(b'0', b'9');

impl Category {
    fn ascii_members(self, only_ascii: bool) -> u128 {
        match self {
            Self::Digit => DIGITS,
            Self::Space => bits(b'\t', b'\r') | bits(if only_ascii { b' ' } else { 0x1c }, b' '),
            Self::Word => LOWER | UPPER | DIGITS | 1 << b'_',
        }
    }

    /// For a character beyond ASCII.
    pub fn has(self, c: char) -> bool {
        match self {
            Self::Digit => unicode::is_decimal(c),
            Self::Space => unicode::is_space(c),
            Self::Word => unicode::is_alphanumeric(c),
        }
    }
}

/// One item of a class. A code may be a surrogate, which matches nothing.
#[derive(Clone, Copy)]
pub(super) enum Member {
    Code(u32),
    Range(u32, u32),
    /// With false, everything outside the category.
    Category(Category, bool),
}

pub(super) struct Class {
    /// The ASCII members, and the upper half too if every other character is a member.
    pub certain: ByteSet,
    /// The only character that is no member, if there is just one and it is ASCII.
    pub only_exception: Option<u8>,
    /// Present unless the characters beyond ASCII are all in or all out.
    pub beyond_ascii: Option<Box<BeyondAscii>>,
}

pub(super) struct BeyondAscii {
    /// Sorted, and apart from each other.
    ranges: Vec<(u32, u32)>,
    categories: Vec<(Category, bool)>,
    ignores_case: bool,
    is_negated: bool,
}

/// The letters beyond ASCII that equal an ASCII one when case is ignored.
const LOOKALIKES: [(char, u8); 4] = [('İ', b'i'), ('ı', b'i'), ('ſ', b's'), ('\u{212a}', b'k')];

impl Class {
    pub fn new(members: &[Member], is_negated: bool, flags: i64) -> Self {
        let only_ascii = flags & flag::ASCII != 0;
        let ignores_case = flags & flag::IGNORE_CASE != 0;
        let mut other = BeyondAscii {
            ranges: Vec::new(),
            categories: Vec::new(),
            ignores_case: ignores_case && !only_ascii,
            is_negated,
        };
        let (mut ascii, mut has_all_others) = (0, false);
        for &member in members {
            let (low, high) = match member {
                Member::Code(code) => (code, code),
                Member::Range(low, high) => (low, high),
                Member::Category(category, is_inside) => {
                    let inside = category.ascii_members(only_ascii);
                    ascii |= if is_inside { inside } else { !inside };
                    has_all_others |= other.categories.contains(&(category, !is_inside));
                    has_all_others |= only_ascii && !is_inside;
                    if !only_ascii && !other.categories.contains(&(category, is_inside)) {
                        other.categories.push((category, is_inside));
                    }
                    continue;
                }
            };
            if low < 0x80 {
                ascii |= bits(low as u8, high.min(0x7f) as u8);
            }
            if high >= 0x80 || other.ignores_case {
                other.ranges.push((low, high));
            }
        }
        other.merge_ranges();
        let mut has_some_others =
            !other.categories.is_empty() || other.ranges.last().is_some_and(|&(_, high)| high >= 0x80);
        if other.ignores_case {
            for (c, letter) in LOOKALIKES {
                ascii |= u128::from(other.has_in_ranges(c)) << letter;
                has_some_others |= ascii & (1 << letter | 1 << letter.to_ascii_uppercase()) != 0;
            }
        }
        if ignores_case {
            ascii |= (ascii & LOWER) >> 32 | (ascii & UPPER) << 32;
        }
        let beyond_ascii = (has_some_others && !has_all_others).then(|| Box::new(other));
        let ascii = if is_negated { !ascii } else { ascii };
        let takes_all_others = beyond_ascii.is_none() && has_all_others != is_negated;
        let upper_half = ByteSet(if takes_all_others { [0, 0, u64::MAX, u64::MAX >> 1] } else { [0; 4] });
        Self {
            certain: ByteSet::ascii(ascii).union(upper_half),
            only_exception: (takes_all_others && ascii.count_zeros() == 1)
                .then(|| ascii.trailing_ones() as u8),
            beyond_ascii,
        }
    }

    /// The bytes that a member can begin with.
    pub fn first_bytes(&self) -> ByteSet {
        let ascii = self.certain.ascii_part();
        if self.beyond_ascii.is_some() || self.certain.has(0x80) {
            ascii.union(ByteSet::LEADING)
        } else {
            ascii
        }
    }
}

impl BeyondAscii {
    fn merge_ranges(&mut self) {
        self.ranges.sort_unstable();
        self.ranges.dedup_by(|later, earlier| {
            let overlaps = later.0 <= earlier.1;
            if overlaps {
                earlier.1 = earlier.1.max(later.1);
            }
            overlaps
        });
    }

    fn has_in_ranges(&self, c: char) -> bool {
        let after = self.ranges.partition_point(|&(low, _)| low <= c.into());
        after > 0 && u32::from(c) <= self.ranges[after - 1].1
    }

    pub fn has(&self, c: char) -> bool {
        let has_other_case = || match c {
            'İ' | 'ı' => "iIİı".chars().any(|other| self.has_in_ranges(other)),
            _ => unicode::any_other_case(c, |other| self.has_in_ranges(other)),
        };
        let is_listed = self.categories.iter().any(|&(category, is_inside)| category.has(c) == is_inside)
            || self.has_in_ranges(c)
            || (self.ignores_case && !self.ranges.is_empty() && has_other_case());
        is_listed != self.is_negated
    }
}
