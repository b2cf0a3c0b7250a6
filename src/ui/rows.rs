//! Styled rows, cut and wrapped by their width on screen.
//!
//! Any text may go into a row. Whatever measures or draws one calls [`cleaned`] first.

use ratatui::style::Style;
use ratatui::text::{Line, Span, StyledGrapheme};
use unicode_width::UnicodeWidthStr;

use super::theme::{MUTED, PLAIN};
use crate::frontend::printable;

pub type Row = Line<'static>;

/// A row of spans and strings.
macro_rules! row {
    ($($part:expr),* $(,)?) => {
        ratatui::text::Line::<'static>::from(vec![$(ratatui::text::Span::from($part)),*])
    };
}
pub(super) use row;

pub fn styled(text: impl Into<String>, style: Style) -> Span<'static> {
    Span::styled(text.into(), style)
}

pub fn muted(text: impl Into<String>) -> Span<'static> {
    styled(text, MUTED)
}

/// The row with nothing left in it that a terminal would obey.
pub fn cleaned(mut row: Row) -> Row {
    for span in &mut row.spans {
        if !span.content.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            span.content = printable(&span.content.replace('\n', " ").replace('\t', "    ")).into();
        }
    }
    row
}

pub fn width_of(text: &str) -> usize {
    cleaned(row![text.to_owned()]).width()
}

pub fn joined(rows: impl IntoIterator<Item = Row>) -> Row {
    rows.into_iter().flat_map(|row| row.spans).collect()
}

fn how_many_fit(cells: &[StyledGrapheme<'_>], width: usize) -> usize {
    let mut used = 0;
    let fits = |cell: &&StyledGrapheme<'_>| {
        used += cell.symbol.width();
        used <= width
    };
    cells.iter().take_while(fits).count()
}

fn row_of(cells: &[StyledGrapheme<'_>]) -> Row {
    let runs = cells.chunk_by(|one, next| one.style == next.style);
    runs.map(|run| styled(run.iter().map(|cell| cell.symbol).collect::<String>(), run[0].style)).collect()
}

/// Cuts a row that is too wide, and marks the cut.
pub fn fit(row: Row, width: usize) -> Row {
    let row = cleaned(row);
    if row.width() <= width {
        return row;
    }
    let cells: Vec<_> = row.styled_graphemes(PLAIN).collect();
    let kept = how_many_fit(&cells, width.saturating_sub(1));
    let mut cut = row_of(&cells[..kept]);
    cut.extend(cells.get(kept).filter(|_| width > 0).map(|next| styled("…", next.style)));
    cut
}

/// Cuts the middle out of a name that is too wide: those of a fan-out often differ only at the end.
pub fn fit_name(name: Span<'static>, width: usize) -> Row {
    let row = cleaned(row![name]);
    if row.width() <= width {
        return row;
    }
    let mut cells: Vec<_> = row.styled_graphemes(PLAIN).collect();
    cells.reverse();
    cells.truncate(how_many_fit(&cells, width.saturating_sub(1) / 2));
    cells.reverse();
    let end = row_of(&cells);
    joined([fit(row.clone(), width - end.width()), end])
}

/// Exactly `width` wide.
pub fn column(row: Row, width: usize) -> Row {
    let mut row = fit(row, width);
    row.push_span(" ".repeat(width.saturating_sub(row.width())));
    row
}

/// `right` stands at the right edge, and `left` gives way to it.
pub fn spread(left: Row, right: Row, width: usize) -> Row {
    let right = fit(right, width);
    let room = width.saturating_sub(right.width());
    joined([column(fit(left, room.saturating_sub(2)), room), right])
}

/// Breaks after spaces where it can. Nothing is left out.
pub fn wrap(row: Row, width: usize) -> Vec<Row> {
    let row = cleaned(row);
    if row.width() <= width {
        return vec![row];
    }
    let cells: Vec<_> = row.styled_graphemes(PLAIN).collect();
    let (mut rest, mut rows) = (&cells[..], Vec::new());
    while !rest.is_empty() {
        let mut taken = how_many_fit(rest, width).max(1);
        if taken < rest.len() {
            let space = rest[..taken].iter().rposition(|cell| cell.symbol == " ");
            taken = space.filter(|&space| space >= taken / 3).map_or(taken, |space| space + 1);
        }
        rows.push(row_of(&rest[..taken]));
        rest = &rest[taken..];
    }
    rows
}

/// Wraps `body` beside `lead`, with its further rows lined up under its first.
pub fn hang(lead: Row, body: Row, width: usize) -> Vec<Row> {
    let indent = lead.width();
    beside(lead, wrap(body, width.saturating_sub(indent)))
}

pub fn beside(lead: Row, rows: Vec<Row>) -> Vec<Row> {
    let indent = row![" ".repeat(lead.width())];
    let leads = std::iter::once(lead).chain(std::iter::repeat(indent));
    leads.zip(rows).map(|(lead, row)| joined([lead, row])).collect()
}

/// A text of any number of lines, indented and wrapped.
pub fn paragraph(text: &str, style: Style, indent: usize, width: usize) -> Vec<Row> {
    let lines = text.trim_end().lines();
    lines.flat_map(|line| hang(row![" ".repeat(indent)], row![styled(line, style)], width)).collect()
}

/// As many items to a row as fit, with `separator` between them.
pub fn flow(items: impl IntoIterator<Item = Row>, separator: &'static str, width: usize) -> Vec<Row> {
    let mut rows: Vec<Row> = Vec::new();
    for item in items.into_iter().map(|item| fit(item, width)) {
        match rows.last_mut() {
            Some(last) if last.width() + separator.width() + item.width() <= width => {
                last.push_span(muted(separator));
                last.extend(item.spans);
            }
            _ => rows.push(item),
        }
    }
    rows
}

/// Items with dots between them, over as many rows as they need.
pub fn facts(items: impl IntoIterator<Item = Span<'static>>, width: usize) -> Vec<Row> {
    flow(items.into_iter().map(Row::from), " · ", width)
}

/// Keys, each with what it does.
pub fn hints(keys: &[(&'static str, &'static str)], width: usize) -> Vec<Row> {
    flow(keys.iter().map(|&(key, action)| row![key, muted(format!(" {action}"))]), " · ", width)
}

/// A line across, with a title in it.
pub fn rule(title: Row, width: usize) -> Row {
    let mut row = fit(joined([row![muted("── ")], title, row![" "]]), width);
    row.push_span(muted("─".repeat(width.saturating_sub(row.width()))));
    row
}
