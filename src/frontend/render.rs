//! Diagnostics as text for a person or a model.

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use super::{Diagnostic, Severity, Source};

/// How many bytes of a long line are shown on each side of a diagnostic's start.
const REACH: usize = 400;

/// Each diagnostic with its file, line, column and source line. `styled` adds terminal colours.
pub fn render(source: &Source, diagnostics: &[Diagnostic], styled: bool) -> String {
    let renderer = if styled { Renderer::styled() } else { Renderer::plain() };
    let rendered: Vec<_> = diagnostics.iter().map(|one| render_one(source, one, &renderer) + "\n").collect();
    rendered.join("\n")
}

fn render_one(source: &Source, diagnostic: &Diagnostic, renderer: &Renderer) -> String {
    let line = source.line_of(diagnostic.span.start);
    let text = source.line_text(line);
    let within =
        |offset: u32| text.floor_char_boundary(offset.saturating_sub(source.line_start(line)) as usize);
    let start = within(diagnostic.span.start);
    let first = text.floor_char_boundary(start.saturating_sub(REACH));
    let last = text.floor_char_boundary(start + REACH);
    let end = within(diagnostic.span.end).clamp(start, last);
    let [before, marked, after] = [first..start, start..end, end..last].map(|part| printable(&text[part]));

    let level = match diagnostic.severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
    };
    let name = printable(source.name());
    let snippet = Snippet::source(format!("{before}{marked}{after}\n"))
        .line_start(line as usize)
        .path(&name)
        .annotation(AnnotationKind::Primary.span(before.len()..before.len() + marked.len()));
    let group = level
        .primary_title(printable(&diagnostic.message))
        .id(diagnostic.code)
        .element(snippet)
        .elements(diagnostic.help.as_deref().map(|help| Level::HELP.message(printable(help))));
    // The renderer counts columns from the start of what it was shown.
    let place = |column: usize| format!("{name}:{line}:{column}");
    let (shown, real) = (before.chars().count() + 1, source.column_of(diagnostic.span.start) as usize);
    renderer.render(&[group]).replacen(&place(shown), &place(real), 1)
}

/// One line of text with U+FFFD for each character that a terminal would obey or reorder by.
pub fn printable(text: &str) -> String {
    let is_obeyed = |c: char| {
        (c.is_control() && c != '\t') || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.replace(is_obeyed, "\u{fffd}")
}
