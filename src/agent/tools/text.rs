//! Bounding and ranking the text that tools return.

use std::fmt::Write;

/// The most that a search, a listing or a page adds to a model's context.
pub(super) const OUTPUT_LIMIT: usize = 30_000;

/// opencode passes on 2,000 lines of a result, and a tool adds a few lines of its own.
pub(super) const OUTPUT_LINES: usize = 1990;

/// The most that one call of `read_file` gives.
#[derive(Debug, Clone, Copy)]
pub(super) struct PageLimit {
    pub bytes: usize,
    pub lines: u64,
}

impl PageLimit {
    /// Codex cuts a result at about 10,000 tokens.
    pub const SMALL: Self = Self { bytes: OUTPUT_LIMIT, lines: OUTPUT_LINES as u64 };

    pub fn limits_lines(self) -> bool {
        self.lines < u64::MAX
    }
}

impl Default for PageLimit {
    fn default() -> Self {
        Self { bytes: 100_000, lines: u64::MAX }
    }
}

/// The length of the start of `text` that is within the output limits.
pub(super) fn length_within_limits(text: &str) -> usize {
    let end = text.floor_char_boundary(OUTPUT_LIMIT);
    memchr::memchr_iter(b'\n', &text.as_bytes()[..end]).nth(OUTPUT_LINES - 1).map_or(end, |at| at + 1)
}

/// Cuts `text` to the output limits at the end of a line, and says how to see the rest.
pub(crate) fn bounded(mut text: String, advice: &str) -> String {
    let end = length_within_limits(&text);
    if end < text.len() {
        let limit = match end < text.floor_char_boundary(OUTPUT_LIMIT) {
            true => format!("{OUTPUT_LINES} lines"),
            false => format!("{} KB", OUTPUT_LIMIT / 1000),
        };
        text.truncate(text[..end].rfind('\n').filter(|&line_end| line_end > end / 2).unwrap_or(end));
        let _ = write!(text, "\n[cut at {limit}; {advice}]");
    }
    text
}

/// One line without its ending. A long one is cut to the part around byte `focus`.
pub(super) fn excerpt(line: &[u8], focus: impl FnOnce() -> usize) -> String {
    const WIDTH: usize = 300;
    let line = line.trim_ascii_end();
    if line.len() <= WIDTH {
        return String::from_utf8_lossy(line).into_owned();
    }
    let start = focus().saturating_sub(WIDTH / 3).min(line.len() - WIDTH);
    let part = String::from_utf8_lossy(&line[start..start + WIDTH]);
    let mark = |is_cut: bool| if is_cut { "…" } else { "" };
    let part = part.trim_matches(char::REPLACEMENT_CHARACTER);
    format!("{}{part}{}", mark(start > 0), mark(start + WIDTH < line.len()))
}

pub(super) fn looks_binary(bytes: &[u8]) -> bool {
    memchr::memchr(0, &bytes[..bytes.len().min(8192)]).is_some()
}

/// The words of a query, for ranking texts by BM25.
pub(super) struct Terms(Vec<String>);

/// How often each term occurs in one text.
pub(super) struct TermCounts {
    counts: Vec<u32>,
    length: usize,
}

impl TermCounts {
    pub fn distinct(&self) -> usize {
        self.counts.iter().filter(|&&count| count > 0).count()
    }

    /// Counts the terms of a title or a path as if they stood several times in the text.
    pub fn boost(&mut self, title: &Self) {
        for (count, extra) in self.counts.iter_mut().zip(&title.counts) {
            *count += 5 * extra;
        }
    }
}

impl Terms {
    pub fn new(query: &str) -> Self {
        const FILLER: &str = "a an and are as at be by do does for from how in is it of on or that the this to what where which with";
        let mut spaced = String::new();
        for character in query.chars() {
            if character.is_ascii_uppercase() && spaced.ends_with(|last: char| last.is_ascii_lowercase()) {
                spaced.push(' ');
            }
            spaced.push(character.to_ascii_lowercase());
        }
        let words =
            || spaced.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty());
        let is_filler = |word: &str| FILLER.split(' ').any(|filler| filler == word);
        let only_filler = words().all(is_filler);
        let mut terms: Vec<String> =
            words().filter(|word| only_filler || !is_filler(word)).take(32).map(stem).collect();
        terms.sort();
        terms.dedup();
        Self(terms)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Counts the words that begin with each term, also inside `camelCase` and `snake_case` names.
    pub fn count(&self, text: &[u8]) -> TermCounts {
        let lowered = text.to_ascii_lowercase();
        let begins_word = |&at: &usize| {
            at == 0
                || !text[at - 1].is_ascii_alphabetic()
                || text[at].is_ascii_uppercase()
                    && (text[at - 1].is_ascii_lowercase()
                        || text.get(at + 1).is_some_and(u8::is_ascii_lowercase))
        };
        let occurrences =
            |term: &String| memchr::memmem::find_iter(&lowered, term).filter(begins_word).count() as u32;
        TermCounts { counts: self.0.iter().map(occurrences).collect(), length: text.len() }
    }

    /// The indexes of the `limit` best of `texts`, which are the matching ones among `total`.
    /// Ties keep their order.
    pub fn rank(&self, texts: &[&TermCounts], total: usize, limit: usize) -> Vec<usize> {
        let mean_length = texts.iter().map(|text| text.length + 1).sum::<usize>() as f64 / texts.len() as f64;
        let rarity: Vec<f64> = (0..self.0.len())
            .map(|term| texts.iter().filter(|text| text.counts[term] > 0).count() as f64)
            .map(|holders| (1.0 + (total as f64 - holders + 0.5) / (holders + 0.5)).ln())
            .collect();
        let score = |text: &TermCounts| -> f64 {
            let damping = 1.2 * (0.25 + 0.75 * text.length as f64 / mean_length);
            let counts = text.counts.iter().map(|&count| f64::from(count));
            counts.zip(&rarity).map(|(count, rarity)| rarity * count / (count + damping)).sum()
        };
        let mut scored: Vec<(usize, f64)> = texts.iter().map(|text| score(text)).enumerate().collect();
        scored.sort_by(|left, right| right.1.total_cmp(&left.1));
        scored.into_iter().take(limit).map(|(index, _)| index).collect()
    }
}

/// Drops an English ending, so that the rest is a prefix of the word's other forms.
fn stem(word: &str) -> String {
    let stems =
        ["ing", "ies", "ed", "es", "s", "e", "y"].iter().filter_map(|ending| word.strip_suffix(ending));
    stems.into_iter().find(|stem| stem.len() >= 4).unwrap_or(word).to_owned()
}
