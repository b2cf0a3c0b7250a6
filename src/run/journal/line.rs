//! The bytes of one line: strings, the checksum, and finding intact lines among damaged ones.

use std::borrow::Cow;
use std::ops::Range;

use memchr::memmem;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Every line begins so. No string can hold it, since its quotes would be escaped.
const OPENING: &[u8] = br#"{"type":""#;
const SEAL_LENGTH: usize = br#","crc":"00000000"}"#.len();

fn seal_of(body: &[u8]) -> [u8; SEAL_LENGTH] {
    let mut seal = *br#","crc":"00000000"}"#;
    // The lengths match, so this cannot fail.
    let _ = hex::encode_to_slice(crc32fast::hash(body).to_be_bytes(), &mut seal[8..16]);
    seal
}

/// Ends the line that began at `start`.
pub fn seal(buffer: &mut Vec<u8>, start: usize) {
    let seal = seal_of(&buffer[start..]);
    buffer.extend_from_slice(&seal);
    buffer.push(b'\n');
}

fn is_intact(line: &[u8]) -> bool {
    line.split_last_chunk::<SEAL_LENGTH>().is_some_and(|(body, seal)| seal_of(body) == *seal)
}

/// Appends a record that serialises to an object, as a whole line.
pub fn push_record(buffer: &mut Vec<u8>, record: &impl Serialize) {
    let start = buffer.len();
    push_json(buffer, record);
    buffer.pop();
    seal(buffer, start);
}

pub fn push_json(buffer: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    // Records hold only strings and numbers, and memory takes every write.
    let _ = serde_json::to_writer(buffer, value);
}

/// No early exit, so that the compiler tests many bytes at a time.
fn needs_escapes(text: &str) -> bool {
    text.bytes().fold(false, |found, byte| found | (byte < 0x20) | (byte == b'"') | (byte == b'\\'))
}

#[inline]
pub fn push_string(buffer: &mut Vec<u8>, key: &str, text: &str) {
    buffer.extend_from_slice(key.as_bytes());
    if needs_escapes(text) {
        return push_json(buffer, text);
    }
    buffer.push(b'"');
    buffer.extend_from_slice(text.as_bytes());
    buffer.push(b'"');
}

#[inline]
pub fn push_number(buffer: &mut Vec<u8>, key: &str, number: u64) {
    buffer.extend_from_slice(key.as_bytes());
    buffer.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// A string as it stands between its quotes.
pub fn escaped(text: &str) -> Cow<'_, [u8]> {
    if !needs_escapes(text) {
        return Cow::Borrowed(text.as_bytes());
    }
    let mut quoted = Vec::new();
    push_json(&mut quoted, text);
    Cow::Owned(quoted[1..quoted.len() - 1].to_vec())
}

/// Reads the leading fields of a line, whose order is fixed, without copying them.
pub struct Cursor<'a> {
    pub bytes: &'a [u8],
    pub at: usize,
}

impl<'a> Cursor<'a> {
    // Inlined, the comparison with a literal needs no call.
    #[inline(always)]
    pub fn expect(&mut self, text: &str) -> Option<()> {
        self.bytes.get(self.at..)?.starts_with(text.as_bytes()).then(|| self.at += text.len())
    }

    #[inline(always)]
    pub fn number(&mut self, key: &str) -> Option<u64> {
        self.expect(key)?;
        let mut number = 0u64;
        while let Some(digit) = self.bytes.get(self.at).filter(|byte| byte.is_ascii_digit()) {
            number = number.checked_mul(10)?.checked_add(u64::from(digit - b'0'))?;
            self.at += 1;
        }
        Some(number)
    }

    /// Where the string is, without its quotes, and whether it has escapes.
    #[inline(always)]
    pub fn raw_string(&mut self, key: &str) -> Option<(Range<usize>, bool)> {
        self.expect(key)?;
        self.expect("\"")?;
        let (start, mut has_escapes) = (self.at, false);
        loop {
            self.at += memchr::memchr2(b'"', b'\\', self.bytes.get(self.at..)?)? + 1;
            if self.bytes[self.at - 1] == b'"' {
                return Some((start..self.at - 1, has_escapes));
            }
            has_escapes = true;
            self.at += 1;
        }
    }

    /// The JSON value that begins here.
    pub fn value<T: DeserializeOwned>(&mut self) -> Option<T> {
        let mut values = serde_json::Deserializer::from_slice(self.bytes.get(self.at..)?).into_iter();
        let value = values.next()?.ok()?;
        self.at += values.byte_offset();
        Some(value)
    }

    #[inline]
    pub fn string(&mut self, key: &str) -> Option<Cow<'a, str>> {
        match self.raw_string(key)? {
            (inside, false) => str::from_utf8(&self.bytes[inside]).ok().map(Cow::Borrowed),
            (inside, true) => {
                serde_json::from_slice(&self.bytes[inside.start - 1..=inside.end]).ok().map(Cow::Owned)
            }
        }
    }
}

/// The lines of a journal. A torn last line is no damage: it is left for when it is whole.
pub struct Lines<'a> {
    bytes: &'a [u8],
    /// How many bytes have been dealt with.
    pub consumed: usize,
    pub damaged: usize,
    /// The rest of a line that failed its check.
    damaged_part: Range<usize>,
}

pub fn lines(bytes: &[u8]) -> Lines<'_> {
    Lines { bytes, consumed: 0, damaged: 0, damaged_part: 0..0 }
}

impl Lines<'_> {
    /// Damage that took a line end must not cost the lines on either side of it.
    fn recover(&mut self) -> Option<Range<usize>> {
        while !self.damaged_part.is_empty() {
            let (start, damaged_part) = (self.damaged_part.start, &self.bytes[self.damaged_part.clone()]);
            let piece = &damaged_part
                [..memmem::find(&damaged_part[1..], OPENING).map_or(damaged_part.len(), |at| at + 1)];
            self.damaged_part.start += piece.len();
            let line = memmem::rfind(piece, br#","crc":""#).and_then(|seal| piece.get(..seal + SEAL_LENGTH));
            let line = line.filter(|line| is_intact(line));
            self.damaged += usize::from(line.is_none_or(|line| line.len() < piece.len()));
            if let Some(line) = line {
                return Some(start..start + line.len());
            }
        }
        None
    }
}

impl Iterator for Lines<'_> {
    /// An intact line, without its line end.
    type Item = Range<usize>;

    fn next(&mut self) -> Option<Range<usize>> {
        loop {
            if let Some(line) = self.recover() {
                return Some(line);
            }
            let start = self.consumed;
            let length = memchr::memchr(b'\n', &self.bytes[start..])?;
            self.consumed += length + 1;
            let line = self.bytes[start..start + length].trim_ascii_end();
            if is_intact(line) {
                return Some(start..start + line.len());
            }
            self.damaged_part = start..start + line.len();
        }
    }
}
