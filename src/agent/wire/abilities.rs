//! What one model on one server takes. It starts from the defaults and narrows with each refusal,
//! so that nothing which was refused is sent again.

use std::collections::BTreeSet;

use super::{Fault, FaultKind, Query, ToolChoice};
use crate::agent::{Effort, Wire};

/// The Messages wire needs a limit, and thinking counts against it.
const MESSAGES_OUTPUT_LIMIT: u64 = 64_000;
const SMALLEST_OUTPUT_LIMIT: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Feature {
    /// Holding the text to a schema.
    Format,
    /// Holding it to this schema, by its digest.
    FormatOf(u64),
    ForcedCall,
    WebSearch,
    Pictures,
    Pdfs,
    CacheMarks,
    CacheKey,
    /// The server says what it reads from a cache, so it may pay to let one request go first.
    CacheFigures,
    Include,
    StreamOptions,
    /// `max_tokens` on chat completions, in place of `max_completion_tokens`.
    MaxTokensField,
    ReasoningSentBack,
    RepliesWithoutReasoning,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Abilities {
    pub wire: Wire,
    pub output_limit: Option<u64>,
    /// None if the model takes no effort.
    pub highest_effort: Option<Effort>,
    lacking: BTreeSet<Feature>,
}

impl Feature {
    pub fn format_of(schema: &serde_json::Value) -> Self {
        use std::hash::BuildHasher;
        Self::FormatOf(foldhash::fast::FixedState::default().hash_one(schema.to_string()))
    }
}

impl Abilities {
    pub(super) fn new(wire: Wire, output_limit: Option<u64>) -> Self {
        let output_limit = output_limit.or((wire == Wire::Messages).then_some(MESSAGES_OUTPUT_LIMIT));
        Self { wire, output_limit, highest_effort: Some(Effort::Max), lacking: BTreeSet::new() }
    }

    pub fn has(&self, feature: Feature) -> bool {
        !self.lacking.contains(&feature)
    }

    pub fn has_web_search(&self) -> bool {
        self.wire != Wire::Chat && self.has(Feature::WebSearch)
    }

    pub fn remove(&mut self, feature: Feature) {
        self.lacking.insert(feature);
    }

    /// Gives up what `fault` names of the things that `query` sent. False if it names none of them.
    pub(super) fn learn(&mut self, query: &Query<'_>, fault: &Fault) -> bool {
        if !matches!(fault.kind, FaultKind::Rejected | FaultKind::NotFound | FaultKind::ContextFull) {
            return false;
        }
        let sent = query.abilities;
        if sent.wire == Wire::Chat && fault.says(&["v1/responses", "responses api"]) {
            if std::mem::replace(&mut self.wire, Wire::Responses) == Wire::Chat {
                self.lacking.remove(&Feature::CacheMarks);
            }
        } else if let Some(feature) = refused_feature(query, fault) {
            self.remove(feature);
        } else if let Some(limit) = sent.output_limit.and_then(|limit| lower_output_limit(limit, fault)) {
            self.output_limit = self.output_limit.min(Some(limit));
        } else if let Some(effort) = query.effort.min(sent.highest_effort).filter(|_| refuses_effort(fault)) {
            // Every model that has levels has those up to `high`.
            let lower = Effort::ALL.into_iter().rfind(|lower| (Effort::High..effort).contains(lower));
            self.highest_effort = self.highest_effort.min(lower);
        } else {
            return false;
        }
        true
    }
}

fn refuses_effort(fault: &Fault) -> bool {
    fault.says(&["effort", "output_config: ", "'reasoning' is not supported", "does not support thinking"])
}

fn refused_feature(query: &Query<'_>, fault: &Fault) -> Option<Feature> {
    let sent = query.abilities;
    let (is_chat, is_responses) = (sent.wire == Wire::Chat, sent.wire == Wire::Responses);
    let is_unknown =
        fault.says(&["support", "not permitted", "not allowed", "unknown", "unrecognized", "unexpected"]);
    let is_about_the_schema =
        fault.says(&["invalid schema", "format.schema", "too complex", "too large", "recursi"]);
    let format = match query.format {
        Some(format) if is_about_the_schema => Feature::format_of(format.schema),
        _ => Feature::Format,
    };
    let candidates: [(Feature, bool, &[&str]); 11] = [
        (
            Feature::ForcedCall,
            matches!(query.choice, ToolChoice::Forced { .. }),
            &["tool_choice", "tool choice"],
        ),
        (
            format,
            query.format.is_some() && !fault.says(&["effort"]),
            &["format", "schema", "output_config", "grammar"],
        ),
        (Feature::CacheKey, is_responses, &["prompt_cache_key"]),
        (Feature::CacheMarks, true, &["prompt_cache", "cache_control", "breakpoint"]),
        (Feature::Include, is_responses && is_unknown, &["include", "encrypted content"]),
        (Feature::StreamOptions, is_chat, &["stream_options"]),
        (
            Feature::MaxTokensField,
            is_chat && is_unknown && sent.output_limit.is_some(),
            &["max_completion_tokens"],
        ),
        (
            Feature::RepliesWithoutReasoning,
            is_chat && fault.says(&["passed back", "missing"]),
            &["reasoning_content"],
        ),
        (
            Feature::ReasoningSentBack,
            is_chat && is_unknown && !refuses_effort(fault),
            &["reasoning_content", "reasoning_details", "'reasoning'", ".reasoning", "extra_content"],
        ),
        (
            Feature::WebSearch,
            query.has_web_search(),
            &["web_search", "web search", "input_schema", "tools.0", "tools[0]"],
        ),
        (Feature::WebSearch, query.has_web_search(), &["of tool must be", "tool type"]),
    ];
    let is_refused = |(feature, was_sent, words): &(Feature, bool, &[&str])| {
        *was_sent && sent.has(*feature) && fault.names(words)
    };
    candidates.into_iter().find(is_refused).map(|(feature, ..)| feature)
}

/// The limit to try next, if the server has refused `sent` as too high.
fn lower_output_limit(sent: u64, fault: &Fault) -> Option<u64> {
    if !fault.says(&[
        "max_tokens",
        "max_completion_tokens",
        "max_output_tokens",
        "maxtokens",
        "output tokens",
        "in the completion",
    ]) {
        return None;
    }
    let numbers = fault
        .message
        .split(|each: char| !each.is_ascii_digit())
        .filter_map(|digits| digits.parse::<u64>().ok());
    // The first is the HTTP status.
    let numbers = numbers.skip(1).filter(|number| *number != sent && *number >= SMALLEST_OUTPUT_LIMIT);
    let lower = if fault.kind == FaultKind::ContextFull {
        // The prompt and the limit must fit the context together, so most of it is left for prompts.
        (numbers.max()? / 8).max(SMALLEST_OUTPUT_LIMIT)
    } else {
        numbers.filter(|number| *number < sent).max().unwrap_or(sent / 2)
    };
    (SMALLEST_OUTPUT_LIMIT..sent).contains(&lower).then_some(lower)
}
