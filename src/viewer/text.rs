//! Text from a model, a script or a file, with what the page needs to show it well.
//!
//! Markdown becomes a list of tokens with tags from a fixed set, and never HTML. The page builds its
//! elements from them, so markup in a text stays text.

use std::ops::Not;

use pulldown_cmark::{Event, Options, Parser, Tag};
use serde::Serialize;
use serde::de::IgnoredAny;

use super::keys::Keys;
use crate::frontend::package::check_packet;

/// Longer texts are shown plain, a page at a time.
const LONGEST_MARKDOWN: usize = 100_000;
const LONGEST_JSON: usize = 2_000_000;

#[derive(Serialize)]
pub struct Text {
    text: String,
    #[serde(skip_serializing_if = "Not::not")]
    is_json: bool,
    #[serde(skip_serializing_if = "Not::not")]
    is_decision_packet: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    markdown: Option<Vec<Token>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Token {
    Text(String),
    Open {
        tag: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        href: Option<String>,
        /// The first number of a list.
        #[serde(skip_serializing_if = "Option::is_none")]
        start: Option<u64>,
    },
    Close,
}

impl Text {
    pub fn plain(text: &str, keys: &Keys) -> Self {
        Self {
            text: keys.blank(text).into_owned(),
            is_json: false,
            is_decision_packet: false,
            markdown: None,
        }
    }

    /// JSON if it is an object or an array, and else plain.
    pub fn data(text: &str, keys: &Keys) -> Self {
        let plain = Self::plain(text, keys);
        let text = &plain.text;
        let is_json = text.len() <= LONGEST_JSON
            && text.trim_start().starts_with(['{', '['])
            && serde_json::from_str::<IgnoredAny>(text).is_ok();
        Self { is_json, is_decision_packet: is_json && check_packet(text).is_ok(), ..plain }
    }

    /// As [`Self::data`], but Markdown if it is not JSON.
    pub fn prose(text: &str, keys: &Keys) -> Self {
        let data = Self::data(text, keys);
        let is_markdown = !data.is_json && data.text.len() <= LONGEST_MARKDOWN;
        Self { markdown: is_markdown.then(|| markdown(&data.text)), ..data }
    }
}

fn open(tag: &'static str) -> Token {
    Token::Open { tag, href: None, start: None }
}

fn markdown(text: &str) -> Vec<Token> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let (mut tokens, mut cell) = (Vec::new(), "td");
    for event in Parser::new_ext(text, options) {
        match event {
            Event::Start(tag) => {
                match tag {
                    Tag::TableHead => cell = "th",
                    Tag::TableRow => cell = "td",
                    _ => {}
                }
                let is_image = matches!(tag, Tag::Image { .. });
                tokens.push(opening(tag, cell));
                tokens.extend(is_image.then(|| Token::Text("Image: ".into())));
            }
            Event::End(_) => tokens.push(Token::Close),
            Event::Code(code) => tokens.extend([open("code"), Token::Text(code.into_string()), Token::Close]),
            // Models end a line where they want it to end.
            Event::SoftBreak | Event::HardBreak => tokens.extend([open("br"), Token::Close]),
            Event::Rule => tokens.extend([open("hr"), Token::Close]),
            Event::TaskListMarker(is_done) => {
                tokens.push(Token::Text(if is_done { "☑ " } else { "☐ " }.into()))
            }
            Event::Text(text)
            | Event::Html(text)
            | Event::InlineHtml(text)
            | Event::InlineMath(text)
            | Event::DisplayMath(text)
            | Event::FootnoteReference(text) => tokens.push(Token::Text(text.into_string())),
        }
    }
    tokens
}

fn opening(tag: Tag<'_>, cell: &'static str) -> Token {
    open(match tag {
        // A picture is a link too: to load it would tell its server who is reading.
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
            return match url::Url::parse(&dest_url) {
                Ok(url) if matches!(url.scheme(), "http" | "https") => {
                    Token::Open { tag: "a", href: Some(url.into()), start: None }
                }
                _ => open("span"),
            };
        }
        Tag::List(start @ Some(_)) => return Token::Open { tag: "ol", href: None, start },
        Tag::List(None) => "ul",
        Tag::Item => "li",
        Tag::Paragraph => "p",
        // The page's own headings rank above these.
        Tag::Heading { level, .. } => ["h4", "h5", "h6"][(level as usize - 1).min(2)],
        Tag::BlockQuote(_) => "blockquote",
        Tag::CodeBlock(_) | Tag::HtmlBlock => "pre",
        Tag::Table(_) => "table",
        Tag::TableHead | Tag::TableRow => "tr",
        Tag::TableCell => cell,
        Tag::Emphasis => "em",
        Tag::Strong => "strong",
        Tag::Strikethrough => "del",
        _ => "span",
    })
}
