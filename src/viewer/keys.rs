//! Blanks keys in what is exported: those of the user's settings, and whatever has a key's shape.

use std::borrow::Cow;

use grep_matcher::Matcher;
use grep_regex::RegexMatcher;
use serde_json::Value;

const BLANK: &str = "[key removed]";
/// A shorter value, such as `none`, would blank ordinary words.
const SHORTEST_KEY: usize = 8;
/// A label or an activity may end in the middle of a key. This much of one is blanked too.
const SHORTEST_PART: usize = 16;

/// An agent may have read a key from a file, where the settings know nothing of it.
const SHAPES: [&str; 7] = [
    r"(?-u:\b)(?:sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|hf_|gsk_|xai-|tvly-|npm_)[A-Za-z0-9_-]{20,}",
    r"(?-u:\b)(?:AKIA|ASIA)[A-Z0-9]{16}(?-u:\b)",
    r"(?-u:\b)AIza[A-Za-z0-9_-]{35}",
    r"(?-u:\b)eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]+",
    r"(?-u:\b)Bearer [A-Za-z0-9._~+/=-]{20,}",
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]*PRIVATE KEY-----|\z)",
    // The user and the password of an address.
    r"//[^\s/:@]+:[^\s/@]+@",
];

pub struct Keys(Option<RegexMatcher>);

impl Keys {
    /// For the user's own browser.
    pub fn shown() -> Self {
        Self(None)
    }

    pub fn blanked(known: &[String]) -> Result<Self, grep_regex::Error> {
        let mut known: Vec<_> = known.iter().filter(|key| key.len() >= SHORTEST_KEY).collect();
        // The first pattern that matches wins, and one key may begin with another.
        known.sort_by_key(|key| std::cmp::Reverse(key.len()));
        let starts = known.iter().filter_map(|key| key.get(..SHORTEST_PART));
        let patterns = (known.iter().map(|key| regex_syntax::escape(key)))
            .chain(starts.map(|start| regex_syntax::escape(start) + "[A-Za-z0-9_-]*"))
            .chain(SHAPES.map(String::from));
        RegexMatcher::new(&patterns.collect::<Vec<_>>().join("|")).map(|matcher| Self(Some(matcher)))
    }

    pub fn are_blanked(&self) -> bool {
        self.0.is_some()
    }

    pub fn blank<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let Some(matcher) = self.0.as_ref().filter(|matcher| matcher.is_match(text.as_bytes()) != Ok(false))
        else {
            return text.into();
        };
        let mut blanked = Vec::new();
        // This matcher cannot fail.
        let _ = matcher.replace(text.as_bytes(), &mut blanked, |_, blanked| {
            blanked.extend_from_slice(BLANK.as_bytes());
            true
        });
        String::from_utf8_lossy(&blanked).into_owned().into()
    }

    pub fn blank_all(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                if let Cow::Owned(blanked) = self.blank(text) {
                    *text = blanked;
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.blank_all(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.blank_all(field)),
            _ => {}
        }
    }
}
