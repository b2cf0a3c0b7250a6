//! An entry: one live call, and how it ended.
//!
//! The derived codec defines the format. A wide fan-out spends much of its time on entries, so the
//! plainest ones are also written by hand, and replay reads the leading fields in place. Both are
//! tested against the derived codec.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Not, Range};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::line::{Cursor, lines, push_number, push_record, push_string, seal};
use crate::agent::Usage;
use crate::agent::tools::Footprint;
use crate::run::call::label_of;
use crate::run::event::is_unused;
use crate::run::worktrees::TreeMark;
use crate::run::{Event, RunId, StepKind};

/// The first half of a SHA-256 over everything that shapes an answer. It stays in hex, as a journal
/// has it, because decoding is slow beside the rest of loading one.
pub type Hash = [u8; 32];

/// What stands between an entry's hash and the opening quote of its path.
const BEFORE_PATH: &str = r#"","path":"#;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EntryKind {
    #[default]
    Answer,
    Simulated,
    Failure,
    Cancelled,
    /// It has not ended. A later entry of the same call takes this one's place.
    Started,
}

/// A call of one run, written `RUN/NUMBER`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct StepName {
    pub run: RunId,
    pub agent: usize,
}

impl StepName {
    pub fn parse(text: &str) -> Option<Self> {
        let (run, agent) = text.split_once('/')?;
        Some(Self { run: RunId::parse(run)?, agent: agent.parse().ok()? })
    }
}

impl fmt::Display for StepName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.run, self.agent)
    }
}

impl TryFrom<String> for StepName {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("not the name of a step")
    }
}

impl From<StepName> for String {
    fn from(name: StepName) -> Self {
        name.to_string()
    }
}

/// The conditions under which an entry replays, and what a resume takes over with it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    #[serde(skip_serializing_if = "Footprint::is_empty")]
    pub footprint: Footprint,
    /// Why it is never replayed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub never: Option<String>,
    /// The run whose artifact paths are in its answer. In version 1 it also has the transcript.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<RunId>,
    /// The steps that were cut off and that this one went on from, the oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub continues: Vec<StepName>,
    /// The step before it in its thread and in its named worktree.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub after: BTreeMap<String, StepName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tree: Option<TreeMark>,
    /// It has no answer, and its transcript is one to go on from.
    #[serde(skip_serializing_if = "Not::not")]
    pub can_go_on: bool,
    /// A command that never runs again.
    #[serde(skip_serializing_if = "Not::not")]
    pub once: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
}

impl Terms {
    pub(super) fn unreadable() -> Self {
        Self { never: Some("its record cannot be read".into()), ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<T> {
    Text(T),
    Json(T),
}

/// The order of the fields up to `usage` is part of the format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry<'a> {
    #[serde(rename = "type")]
    pub ending: EntryKind,
    /// Counts the entries of a run that have ended.
    pub entry: u64,
    pub hash: Cow<'a, str>,
    pub path: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terms: Option<Box<Terms>>,
    /// Prose, a command's output, or the text of a failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub json: Option<Cow<'a, str>>,
    /// The answer that did not meet its schema.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub raw: Option<Cow<'a, str>>,
    pub agent: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<Cow<'a, str>>,
    pub line: u32,
    pub prompt: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_replayed: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "is_unused")]
    pub usage: Usage,
    #[serde(skip_serializing_if = "StepKind::is_agent")]
    pub kind: StepKind,
    /// Its options kept it from starting.
    #[serde(skip_serializing_if = "Not::not")]
    pub refused: bool,
    /// A person stopped it.
    #[serde(skip_serializing_if = "Not::not")]
    pub stopped: bool,
    #[serde(skip_serializing_if = "is_zero")]
    pub took_ms: u64,
    pub ms: u64,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

impl Entry<'_> {
    pub fn shown_label(&self) -> &str {
        label_of(self.label.as_deref(), &self.prompt)
    }

    pub fn exit_code(&self) -> Option<i32> {
        self.terms.as_ref()?.exit_code
    }

    /// The events that the run gave when it queued and started this call.
    pub fn opening_events(&self) -> impl Iterator<Item = Event<'_>> {
        let Self { agent, kind, line, .. } = *self;
        let (path, phase) = (Cow::from(&*self.path), self.phase.as_deref().map(Cow::from));
        let queued = Event::AgentQueued { agent, kind, path, line, label: self.shown_label().into(), phase };
        let started = (!self.refused).then(|| Event::AgentStarted {
            agent,
            kind,
            label: self.shown_label().into(),
            prompt: Cow::from(&*self.prompt),
            not_replayed: self.not_replayed.as_deref().map(Cow::from),
            goes_on: self.terms.as_ref().is_some_and(|terms| !terms.continues.is_empty()),
        });
        std::iter::once(queued).chain(started)
    }

    /// The events that a run gave when this entry served a call.
    pub fn replay_events(&self) -> impl Iterator<Item = Event<'_>> {
        let Self { agent, kind, usage: saved, .. } = *self;
        let in_tree =
            self.terms.as_ref().and_then(|terms| terms.tree.as_ref()).map(|mark| mark.event_for(agent));
        let replayed = Event::AgentReplayed {
            agent,
            kind,
            label: self.shown_label().into(),
            exit_code: self.exit_code(),
            saved,
        };
        self.opening_events().take(1).chain(in_tree).chain([replayed])
    }

    /// The event that says how it ended.
    #[inline]
    pub fn closing_event(&self) -> Option<Event<'_>> {
        let (agent, label) = (self.agent, Cow::from(self.shown_label()));
        Some(match self.ending {
            EntryKind::Started => return None,
            EntryKind::Answer | EntryKind::Simulated => {
                Event::AgentFinished { agent, label, exit_code: self.exit_code() }
            }
            EntryKind::Cancelled => Event::AgentCancelled { agent, label },
            EntryKind::Failure => {
                let text = self.text.as_deref().unwrap_or_default();
                let cause =
                    text.strip_prefix("error: ").map_or(text, |rest| rest.lines().next().unwrap_or_default());
                let (kind, path, stopped) = (self.kind, Cow::from(&*self.path), self.stopped);
                Event::AgentFailed { agent, kind, path, label, cause: cause.into(), stopped }
            }
        })
    }

    /// Appends it as a whole line.
    #[inline]
    pub(super) fn push(&self, buffer: &mut Vec<u8>) {
        let is_plain = self.terms.is_none() && self.raw.is_none() && self.not_replayed.is_none();
        let is_plain =
            is_plain && is_unused(&self.usage) && self.kind.is_agent() && !self.refused && !self.stopped;
        let opening = match self.ending {
            EntryKind::Answer if is_plain => r#"{"type":"answer","entry":"#,
            EntryKind::Simulated if is_plain => r#"{"type":"simulated","entry":"#,
            _ => return push_record(buffer, self),
        };
        let push_optional = |buffer: &mut Vec<u8>, key, text: &Option<Cow<'_, str>>| {
            text.iter().for_each(|text| push_string(buffer, key, text));
        };
        let start = buffer.len();
        push_number(buffer, opening, self.entry);
        push_string(buffer, r#","hash":"#, &self.hash);
        push_string(buffer, r#","path":"#, &self.path);
        push_optional(buffer, r#","text":"#, &self.text);
        push_optional(buffer, r#","json":"#, &self.json);
        push_number(buffer, r#","agent":"#, self.agent as u64);
        push_optional(buffer, r#","label":"#, &self.label);
        push_optional(buffer, r#","phase":"#, &self.phase);
        push_number(buffer, r#","line":"#, self.line.into());
        push_string(buffer, r#","prompt":"#, &self.prompt);
        if self.took_ms > 0 {
            push_number(buffer, r#","took_ms":"#, self.took_ms);
        }
        push_number(buffer, r#","ms":"#, self.ms);
        seal(buffer, start);
    }
}

/// The fields of an entry up to its path, where they stand in a journal's bytes.
pub(super) struct EntryHead {
    pub kind: EntryKind,
    pub number: u64,
    /// Between its quotes.
    pub path: Range<usize>,
}

impl EntryHead {
    /// Leaves the cursor where it was if the line is of another type.
    #[inline]
    pub fn read(cursor: &mut Cursor<'_>) -> Option<Self> {
        let mut opening = |kind, text| Some((kind, cursor.number(text)?));
        let (kind, number) = opening(EntryKind::Simulated, r#"{"type":"simulated","entry":"#)
            .or_else(|| opening(EntryKind::Answer, r#"{"type":"answer","entry":"#))
            .or_else(|| opening(EntryKind::Started, r#"{"type":"started","entry":"#))
            .or_else(|| opening(EntryKind::Failure, r#"{"type":"failure","entry":"#))
            .or_else(|| opening(EntryKind::Cancelled, r#"{"type":"cancelled","entry":"#))?;
        cursor.expect(r#","hash":""#)?;
        cursor.at += size_of::<Hash>();
        Some(Self { kind, number, path: cursor.raw_string(BEFORE_PATH)?.0 })
    }

    /// Where the hash of the entry with this path is.
    pub fn hash_before(path: &Range<usize>) -> Range<usize> {
        let end = path.start - 1 - BEFORE_PATH.len();
        end - size_of::<Hash>()..end
    }
}

/// Reads the terms that follow an entry's path, if it has any.
#[inline]
pub(super) fn read_terms(cursor: &mut Cursor<'_>) -> Option<Box<Terms>> {
    cursor.expect(r#","terms":"#)?;
    Some(Box::new(cursor.value().unwrap_or_else(Terms::unreadable)))
}

/// What replay needs of the fields after an entry's terms.
#[derive(Debug, Default, PartialEq)]
pub struct EntryBody<'a> {
    pub value: Option<Value<Cow<'a, str>>>,
    pub agent: usize,
    pub label: Option<Cow<'a, str>>,
    pub phase: Option<Cow<'a, str>>,
    pub line: u32,
    pub usage: Usage,
}

impl<'a> EntryBody<'a> {
    #[inline]
    pub(super) fn has_value(cursor: &Cursor<'_>) -> bool {
        let rest = cursor.bytes.get(cursor.at..).unwrap_or_default();
        rest.starts_with(br#","text":""#) || rest.starts_with(br#","json":""#)
    }

    #[inline]
    pub(super) fn read(mut cursor: Cursor<'a>) -> Option<Self> {
        let text = cursor.string(r#","text":"#).map(Value::Text);
        let value = text.or_else(|| cursor.string(r#","json":"#).map(Value::Json));
        cursor.raw_string(r#","raw":"#);
        let agent = cursor.number(r#","agent":"#)? as usize;
        let (label, phase) = (cursor.string(r#","label":"#), cursor.string(r#","phase":"#));
        let line = cursor.number(r#","line":"#).unwrap_or(0) as u32;
        cursor.raw_string(r#","prompt":"#)?;
        cursor.raw_string(r#","not_replayed":"#);
        let usage = cursor.expect(r#","usage":"#).and_then(|()| cursor.value()).unwrap_or_default();
        Some(Self { value, agent, label, phase, line, usage })
    }
}

/// Where each entry that has ended stands in a journal, by its number.
pub type EntryLines = HashMap<u64, Range<usize>>;

pub fn entry_lines(journal: &[u8]) -> EntryLines {
    let numbered = lines(journal).filter_map(|line| {
        let head = EntryHead::read(&mut Cursor { bytes: &journal[..line.end], at: line.start })?;
        (head.kind != EntryKind::Started).then_some((head.number, line))
    });
    numbered.collect()
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    fn random_entry(dice: &mut Rng) -> Entry<'static> {
        let text = |dice: &mut Rng| -> Cow<'static, str> {
            let pieces = ["a", "\"", "\\", "\n", "\u{1}", "é", "\u{7f}", r#","agent":7"#, "\u{2028}"];
            (0..dice.usize(..4)).map(|_| pieces[dice.usize(..pieces.len())]).collect::<String>().into()
        };
        let sometimes = |dice: &mut Rng, one_in| (dice.u8(..one_in) == 0).then(|| text(dice));
        let kinds = [EntryKind::Failure, EntryKind::Cancelled, EntryKind::Started, EntryKind::Simulated];
        let json = sometimes(dice, 3);
        Entry {
            ending: kinds.get(dice.usize(..12)).copied().unwrap_or_default(),
            entry: dice.u64(..),
            hash: "0123456789abcdef".repeat(2).into(),
            path: text(dice),
            terms: sometimes(dice, 8)
                .map(|text| Box::new(Terms { never: Some(text.into()), ..Terms::default() })),
            text: json.is_none().then(|| text(dice)),
            json,
            raw: sometimes(dice, 8),
            agent: dice.usize(..1000),
            label: sometimes(dice, 2),
            phase: sometimes(dice, 2),
            line: dice.u32(..3),
            prompt: text(dice),
            not_replayed: sometimes(dice, 8),
            usage: if dice.u8(..8) == 0 { Usage::new(3, 4) } else { Usage::default() },
            kind: if dice.u8(..8) == 0 { StepKind::Command } else { StepKind::Agent },
            refused: dice.u8(..8) == 0,
            stopped: dice.u8(..8) == 0,
            took_ms: dice.u64(..2),
            ms: dice.u64(..),
        }
    }

    #[test]
    fn the_hand_written_codec_agrees_with_the_derived_one() {
        let mut dice = Rng::with_seed(1);
        for entry in std::iter::repeat_with(|| random_entry(&mut dice)).take(2000) {
            let (mut written, mut derived) = (Vec::new(), Vec::new());
            entry.push(&mut written);
            push_record(&mut derived, &entry);
            assert_eq!(str::from_utf8(&written), str::from_utf8(&derived));
            assert_eq!(serde_json::from_slice::<Entry>(&written).unwrap(), entry);

            let mut cursor = Cursor { bytes: &written, at: 0 };
            let head = EntryHead::read(&mut cursor).unwrap();
            assert_eq!((head.kind, head.number), (entry.ending, entry.entry));
            assert_eq!(&written[EntryHead::hash_before(&head.path)], entry.hash.as_bytes());
            assert_eq!(written[head.path], *super::super::escaped(&entry.path));
            assert_eq!(read_terms(&mut cursor), entry.terms);
            let Entry { text, json, agent, label, phase, line, usage, .. } = entry;
            let value = text.map(Value::Text).or(json.map(Value::Json));
            assert_eq!(EntryBody::read(cursor), Some(EntryBody { value, agent, label, phase, line, usage }));
        }
    }
}
