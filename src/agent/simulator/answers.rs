//! Fixed answers by label, from `--answers FILE`.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::value::RawValue;

use crate::agent::{Outcome, Reply, Request};

/// A JSON object from label to answer. A `*` in a label stands for any text, a call without a
/// label goes by its prompt, and a string that begins with `error:` is a failure.
#[derive(Debug, Default)]
pub struct Answers {
    exact: HashMap<String, Fixed>,
    /// Longest first, so that the most particular one wins.
    patterns: Vec<(String, Fixed)>,
}

#[derive(Debug)]
struct Fixed {
    json: Box<RawValue>,
    used: AtomicBool,
}

impl Answers {
    pub fn parse(json: &str) -> Result<Self, String> {
        let by_label: BTreeMap<String, Box<RawValue>> =
            serde_json::from_str(json.trim_start_matches('\u{feff}')).map_err(|error| {
                format!("answers are a JSON object such as {{\"LABEL\": \"ANSWER\"}}: {error}")
            })?;
        let all =
            by_label.into_iter().map(|(label, json)| (label, Fixed { json, used: AtomicBool::new(false) }));
        let (mut patterns, exact): (Vec<_>, Vec<_>) = all.partition(|(label, _)| label.contains('*'));
        patterns.sort_by_key(|(pattern, _)| std::cmp::Reverse(pattern.len()));
        Ok(Self { exact: exact.into_iter().collect(), patterns })
    }

    /// The labels that no call has had so far. Each is likely a typo.
    pub fn unused(&self) -> Vec<&str> {
        let all = self.exact.iter().chain(self.patterns.iter().map(|(pattern, fixed)| (pattern, fixed)));
        let mut labels: Vec<_> = all
            .filter(|(_, fixed)| !fixed.used.load(Ordering::Relaxed))
            .map(|(label, _)| label.as_str())
            .collect();
        labels.sort_unstable();
        labels
    }

    pub(super) fn json_for(&self, label: &str) -> Option<&str> {
        let by_pattern =
            || self.patterns.iter().find(|(pattern, _)| matches(pattern, label)).map(|(_, fixed)| fixed);
        let fixed = self.exact.get(label).or_else(by_pattern)?;
        fixed.used.store(true, Ordering::Relaxed);
        Some(fixed.json.get())
    }

    pub(super) fn reply(&self, request: &Request) -> Option<Reply> {
        let json = self.json_for(request.label.as_deref().unwrap_or(&request.prompt))?;
        let text = serde_json::from_str::<String>(json).unwrap_or_else(|_| json.to_owned());
        Some(match &request.setup.schema {
            _ if let Some(cause) = text.strip_prefix("error:") => {
                Reply::Failed(cause.trim_start().to_owned())
            }
            None => Reply::Text(text),
            Some(schema) if schema.validate(json).is_ok() => Reply::Json(json.to_owned()),
            Some(schema) => {
                let mut outcome = Outcome::text(text);
                outcome.hold_to(schema);
                outcome.reply
            }
        })
    }
}

fn matches(pattern: &str, label: &str) -> bool {
    let mut pieces = pattern.split('*');
    let (first, last) = (pieces.next().unwrap_or_default(), pieces.next_back().unwrap_or_default());
    let middle = label.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    middle.and_then(|middle| pieces.try_fold(middle, |rest, piece| Some(rest.split_once(piece)?.1))).is_some()
}
