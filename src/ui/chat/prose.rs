//! A model's Markdown, as it streams in. Styles are added, and no character is taken away.

use crate::ui::rows::{Row, muted, row, styled, wrap};
use crate::ui::theme::{CACHED, PLAIN, STRONG};

/// A longer line is printed in parts, so that a frame never has much to wrap.
const LONGEST_OPEN_LINE: usize = 4096;

#[derive(Default)]
pub struct Prose {
    open_line: String,
    is_in_code: bool,
}

impl Prose {
    /// Returns the rows of the lines that are now whole.
    pub fn push(&mut self, text: &str, width: usize) -> Vec<Row> {
        let mut rows = Vec::new();
        for part in text.split_inclusive('\n') {
            self.open_line.push_str(part);
            if part.ends_with('\n') || self.open_line.len() > LONGEST_OPEN_LINE {
                rows.extend(self.rows(width));
                self.is_in_code ^= self.is_at_fence();
                self.open_line.clear();
            }
        }
        rows
    }

    /// The line that is not whole yet.
    pub fn open_rows(&self, width: usize) -> Vec<Row> {
        if self.open_line.is_empty() { Vec::new() } else { self.rows(width) }
    }

    fn is_at_fence(&self) -> bool {
        self.open_line.trim_start().starts_with("```")
    }

    fn rows(&self, width: usize) -> Vec<Row> {
        let line = self.open_line.trim_end();
        if self.is_at_fence() {
            vec![row![muted(line)]]
        } else if self.is_in_code {
            // Left for the terminal to wrap, so that it can be copied.
            vec![row![styled(line, CACHED)]]
        } else if line.starts_with('#') && line.trim_start_matches('#').starts_with(' ') {
            wrap(row![styled(line, STRONG)], width)
        } else {
            wrap(with_inline_styles(line), width)
        }
    }
}

fn with_inline_styles(mut rest: &str) -> Row {
    let mut row = Row::default();
    while let Some(start) = rest.find(['`', '*']) {
        let (mark, style) = if rest[start..].starts_with('`') { ("`", CACHED) } else { ("**", STRONG) };
        let inside = rest[start..].strip_prefix(mark).and_then(|after| after.find(mark));
        let end = start + inside.map_or(1, |length| length + 2 * mark.len());
        row.extend([
            styled(&rest[..start], PLAIN),
            styled(&rest[start..end], inside.map_or(PLAIN, |_| style)),
        ]);
        rest = &rest[end..];
    }
    row.push_span(rest.to_owned());
    row
}
