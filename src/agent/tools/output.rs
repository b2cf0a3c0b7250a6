//! A command's output as it arrives: bounded, and with keys blanked.

use std::collections::VecDeque;

use memchr::{memchr_iter, memmem};

use super::text::{OUTPUT_LIMIT, OUTPUT_LINES};

const BLANKED_KEY: &[u8] = b"[key removed]";

/// Keeps the start and the end. The end has more room, since errors and summaries are there.
#[derive(Default)]
pub(super) struct Output {
    keys: Vec<String>,
    /// The last bytes, while they could be the beginning of a key.
    undecided: Vec<u8>,
    start: Vec<u8>,
    end: VecDeque<u8>,
    left_out: usize,
}

impl Output {
    pub fn blanking(keys: Vec<String>) -> Self {
        Self { keys, ..Self::default() }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let mut pending = std::mem::take(&mut self.undecided);
        pending.extend(bytes);
        for key in &self.keys {
            let places: Vec<_> = memmem::find_iter(&pending, key).collect();
            for at in places.into_iter().rev() {
                pending.splice(at..at + key.len(), BLANKED_KEY.iter().copied());
            }
        }
        let begun =
            |key: &String| (1..key.len()).rfind(|&length| pending.ends_with(&key.as_bytes()[..length]));
        let decided = pending.len() - self.keys.iter().filter_map(begun).max().unwrap_or(0);
        self.undecided = pending.split_off(decided);
        self.keep(&pending);
    }

    /// Says that no more bytes will complete a key.
    pub fn flush(&mut self) {
        let rest = std::mem::take(&mut self.undecided);
        self.keep(&rest);
    }

    fn keep(&mut self, bytes: &[u8]) {
        let (start, rest) = bytes.split_at(bytes.len().min(OUTPUT_LIMIT / 3 - self.start.len()));
        self.start.extend(start);
        self.end.extend(rest);
        let excess = self.end.len().saturating_sub(OUTPUT_LIMIT * 2 / 3);
        self.end.drain(..excess);
        self.left_out += excess;
    }

    /// What has come since the last call. With `limits_lines`, it has [`OUTPUT_LINES`] at most.
    pub fn take(&mut self, limits_lines: bool) -> String {
        let (mut bytes, mut left_out) = (std::mem::take(&mut self.start), std::mem::take(&mut self.left_out));
        let (mut gap_start, mut gap_end) = (bytes.len(), bytes.len());
        bytes.extend(self.end.drain(..));
        if limits_lines && memchr_iter(b'\n', &bytes).count() > OUTPUT_LINES {
            let first = memchr_iter(b'\n', &bytes).nth(OUTPUT_LINES / 3).unwrap_or(0);
            let last = memchr_iter(b'\n', &bytes).nth_back(OUTPUT_LINES * 2 / 3).map_or(0, |at| at + 1);
            (gap_start, gap_end) =
                if left_out > 0 { (gap_start.min(first), gap_end.max(last)) } else { (first, last) };
            left_out += gap_end - gap_start;
        }
        if left_out > 0 {
            bytes.splice(gap_start..gap_end, format!("\n[{left_out} bytes left out]\n").bytes());
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_blanked_wherever_the_output_is_split() {
        let text = "a dummy-key-0123 b dummy";
        for split in 0..text.len() {
            let mut output = Output::blanking(vec!["dummy-key-0123".to_owned()]);
            output.push(&text.as_bytes()[..split]);
            let first = output.take(false);
            output.push(&text.as_bytes()[split..]);
            output.flush();
            assert_eq!(first + &output.take(false), "a [key removed] b dummy");
        }
    }

    #[test]
    fn what_is_left_out_is_counted() {
        for (lines, limits_lines) in [(3000, true), (100_000, true), (100_000, false)] {
            let mut output = Output::default();
            output.push("x\n".repeat(lines).as_bytes());
            let text = output.take(limits_lines);
            let (start, rest) = text.split_once("\n[").unwrap();
            let (count, end) = rest.split_once(" bytes left out]\n").unwrap();
            assert_eq!(start.len() + count.parse::<usize>().unwrap() + end.len(), 2 * lines);
            assert!(text.len() < OUTPUT_LIMIT + 50 && (text.lines().count() < 2000) == limits_lines);
        }
    }
}
