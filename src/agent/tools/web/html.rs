//! HTML as readable text.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use html2text::RcDom;
use url::Url;

use crate::agent::tools::ToolError;

/// Wide enough that a paragraph stays on one line.
const WIDTH: usize = 100_000;
/// Browsers stop nesting here too.
const DEEPEST_NESTING: usize = 512;
/// The parser takes time in the square of the depth, which is not known until it is done.
const LONGEST_PARSE: Duration = Duration::from_secs(10);

pub(super) fn to_text(html: &str, address: &Url) -> Result<String, ToolError> {
    let unreadable = |error| ToolError(format!("the page could not be read: {error}"));
    let config = html2text::config::plain_no_decorate().raw_mode(true).allow_width_overflow();
    let config = config.link_footnotes(true).no_link_wrapping();
    let input = UntilDeadline { rest: html.as_bytes(), deadline: Instant::now() + LONGEST_PARSE };
    let document = config.parse_html(input).map_err(unreadable)?;
    if is_too_deep(&document) {
        return Err(ToolError(format!("the page nests more than {DEEPEST_NESTING} elements deep")));
    }
    let render = || config.render_to_string(config.dom_to_render_tree(&document)?, WIDTH);
    let text = stacker::grow(16 << 20, render).map_err(unreadable)?;
    Ok(text
        .split_inclusive('\n')
        .map(|line| with_whole_link(line, address).unwrap_or_else(|| line.to_owned()))
        .collect())
}

/// A footnote such as `[1]: /more`, with an address that the agent can fetch as it stands.
fn with_whole_link(line: &str, page: &Url) -> Option<String> {
    let (number, link) = line.strip_prefix('[')?.split_once("]: ")?;
    let link = Some(link.trim_end())
        .filter(|link| number.parse::<u32>().is_ok() && !link.starts_with('#') && !link.contains(' '))?;
    Some(format!("[{number}]: {}\n", page.join(link).ok()?))
}

fn is_too_deep(document: &RcDom) -> bool {
    let mut level = vec![document.document.clone()];
    for _ in 0..DEEPEST_NESTING {
        level = level.iter().flat_map(|node| node.children.borrow().clone()).collect();
    }
    !level.is_empty()
}

struct UntilDeadline<'a> {
    rest: &'a [u8],
    deadline: Instant,
}

impl Read for UntilDeadline<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if Instant::now() > self.deadline {
            return Err(io::Error::other("it is too deep or too large to parse in time"));
        }
        self.rest.read(buffer)
    }
}
