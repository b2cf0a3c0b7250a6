//! A script's text, and positions in it.

/// A range of bytes in a [`Source`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    pub fn contains(self, other: Span) -> bool {
        self.start <= other.start && other.end <= self.end
    }
}

/// A named text with no byte order mark and `\n` line ends.
#[derive(Clone, Debug)]
pub struct Source {
    name: String,
    text: String,
    line_starts: Vec<u32>,
}

impl Source {
    /// `name` is what diagnostics call the text, such as its file's path.
    pub fn new(name: impl Into<String>, text: &str) -> Self {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let breaks = memchr::memchr_iter(b'\n', text.as_bytes()).map(|at| at as u32 + 1);
        let line_starts = std::iter::once(0).chain(breaks).collect();
        Self { name: name.into(), text, line_starts }
    }

    /// What diagnostics call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Without a byte order mark, and with `\n` line ends.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The line, counted from 1, that holds the byte at `offset`.
    pub(crate) fn line_of(&self, offset: u32) -> u32 {
        self.line_starts.partition_point(|&start| start <= offset) as u32
    }

    /// The column, in characters and counted from 1, of the byte at `offset`.
    pub(crate) fn column_of(&self, offset: u32) -> u32 {
        self.slice(Span { start: self.line_start(self.line_of(offset)), end: offset }).chars().count() as u32
            + 1
    }

    /// The offset at which a line, counted from 1, starts; past the last line, the end of the text.
    pub(crate) fn line_start(&self, line: u32) -> u32 {
        self.line_starts.get((line as usize).wrapping_sub(1)).copied().unwrap_or(self.text.len() as u32)
    }

    /// Empty for a span that is not in this text.
    pub(crate) fn slice(&self, span: Span) -> &str {
        self.text.get(span.start as usize..span.end as usize).unwrap_or("")
    }

    /// The text of a line, counted from 1, without its line end.
    pub(crate) fn line_text(&self, line: u32) -> &str {
        self.text[self.line_start(line) as usize..].lines().next().unwrap_or("")
    }
}
