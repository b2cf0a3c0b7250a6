//! `# noqa` comments.

use super::{Diagnostic, Source, Span};

/// Whether a comment on the diagnostic's first or last line names its code, or names none.
pub(super) fn is_silenced(diagnostic: &Diagnostic, source: &Source, comments: &[Span]) -> bool {
    [diagnostic.span.start, diagnostic.span.end].into_iter().any(|offset| {
        let next = comments.get(comments.partition_point(|comment| comment.start < offset));
        let comment = next.filter(|comment| source.line_of(comment.start) == source.line_of(offset));
        comment.is_some_and(|&comment| {
            source.slice(comment).split('#').any(|part| silences(part, diagnostic.code))
        })
    })
}

fn silences(comment: &str, code: &str) -> bool {
    let Some(rest) = comment.trim().strip_prefix("noqa") else { return false };
    match rest.trim_start().strip_prefix(':') {
        Some(codes) => codes.split([',', ' ']).any(|listed| listed == code),
        None => rest.is_empty() || rest.starts_with(' '),
    }
}
