//! The keys that must reach no answer, transcript or screen.

use std::borrow::Cow;
use std::sync::Mutex;

use crate::lock;

const REPLACEMENT: &str = "[key]";
/// The start of a key that is this long is taken for that key.
const TELLING_START: usize = 10;

#[derive(Debug, Default)]
pub(crate) struct Secrets {
    /// Longest first, since one may hold another.
    keys: Mutex<Vec<String>>,
}

impl Secrets {
    /// Local servers are given words such as `not-needed` for a key. An answer may well hold those,
    /// so they are left alone.
    pub fn add(&self, key: &str) {
        let has_digit = key.contains(|each: char| each.is_ascii_digit());
        let mut keys = lock(&self.keys);
        if (key.len() >= 20 || (key.len() >= 10 && has_digit)) && !keys.iter().any(|known| known == key) {
            keys.push(key.to_owned());
            keys.sort_by_key(|key| std::cmp::Reverse(key.len()));
        }
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.keys).is_empty()
    }

    /// `text` without any key, or the start of one at which it was cut off.
    pub fn redacted<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let text = self.without_whole_keys(text);
        let uncut = text.trim_end_matches('…');
        match self.start_at_end(uncut) {
            length if length < TELLING_START => text,
            length => format!("{}{REPLACEMENT}", &uncut[..uncut.len() - length]).into(),
        }
    }

    pub fn redact(&self, text: &mut String) {
        if let Cow::Owned(clean) = self.redacted(text) {
            *text = clean;
        }
    }

    /// Adds the next piece of a stream to `held`, and gives all of it that can be part of no key.
    pub fn pass(&self, held: &mut String, piece: &str) -> String {
        held.push_str(piece);
        let mut clean = self.without_whole_keys(held).into_owned();
        *held = clean.split_off(clean.len() - self.start_at_end(&clean));
        clean
    }

    fn without_whole_keys<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let keys = lock(&self.keys);
        let present = keys.iter().filter(|key| text.contains(*key));
        present.fold(Cow::Borrowed(text), |text, key| text.replace(key, REPLACEMENT).into())
    }

    /// The length of the longest start of a key with which `text` ends.
    fn start_at_end(&self, text: &str) -> usize {
        let of_key = |key: &String| {
            (1..key.len().min(text.len() + 1))
                .rfind(|length| key.get(..*length).is_some_and(|start| text.ends_with(start)))
        };
        lock(&self.keys).iter().filter_map(of_key).max().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::Secrets;

    #[test]
    fn a_key_is_taken_out_of_a_stream_wherever_that_is_split() {
        let (secrets, text) = (Secrets::default(), "é sk-sk-12345678-sk, sk-1 sk-12345678-sk.");
        secrets.add("sk-12345678-sk");
        let cuts: Vec<_> = (0..=text.len()).filter(|at| text.is_char_boundary(*at)).collect();
        for (first, second) in cuts.iter().flat_map(|first| cuts.iter().map(move |second| (*first, *second)))
        {
            let Some(middle) = text.get(first..second) else { continue };
            let mut held = String::new();
            let shown = [&text[..first], middle, &text[second..]].map(|piece| secrets.pass(&mut held, piece));
            assert_eq!(shown.concat() + &held, "é sk-[key], sk-1 [key].", "split at {first} and {second}");
        }
        assert_eq!(secrets.redacted("cut at sk-12345678"), "cut at [key]");
    }
}
