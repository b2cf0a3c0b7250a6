//! HTML as readable text.

use super::super::ToolError;

/// Wide enough that a paragraph stays on one line.
const WIDTH: usize = 100_000;
/// The parser takes time in the square of the depth, and real pages stay far below this.
const DEEPEST_NESTING: usize = 2000;

pub(super) fn to_text(html: &str) -> Result<String, ToolError> {
    if nesting(html) > DEEPEST_NESTING {
        return Err(ToolError(format!("the page nests more than {DEEPEST_NESTING} elements deep")));
    }
    let config =
        html2text::config::plain_no_decorate().raw_mode(true).allow_width_overflow().link_footnotes(true);
    let convert = || config.no_link_wrapping().string_from_read(html.as_bytes(), WIDTH);
    stacker::grow(64 << 20, convert)
        .map_err(|error| ToolError(format!("the page could not be read: {error}")))
}

/// An estimate that counts only the elements whose end tag cannot be left out.
fn nesting(html: &str) -> usize {
    const CONTAINERS: &str =
        "a article b blockquote center code div dl em font i ol section small span strong table u ul";
    let (mut depth, mut deepest) = (0usize, 0);
    for tag in html.split('<').skip(1) {
        let name = tag.trim_start_matches('/').split(|letter: char| !letter.is_ascii_alphanumeric()).next();
        if CONTAINERS
            .split(' ')
            .any(|container| name.is_some_and(|name| container.eq_ignore_ascii_case(name)))
        {
            depth = if tag.starts_with('/') { depth.saturating_sub(1) } else { depth + 1 };
            deepest = deepest.max(depth);
        }
    }
    deepest
}
