//! A journal loaded for replay. Its bytes stay as they were read, and entries point into them.

use std::borrow::Cow;
use std::io::{self, Read, Write};
use std::ops::Range;

use foldhash::HashMap;
use memchr::memmem;

use super::line::{Cursor, SEAL_LENGTH, lines, seal};
use super::{EntryKind, EntryRecord, Hash, Header, Record, Terms, Value, check_version};
use crate::run::places::{Places, open_unless_link};
use crate::run::{RunId, RunInfo, StoreError};

const TERMS: &str = r#","terms":"#;
const ASKED_AT: &str = r#","asked_at":"#;
/// What stands between an entry's hash and the opening quote of its path.
const BEFORE_PATH: &str = r#"","path":"#;

pub struct Recorded {
    bytes: Vec<u8>,
    /// In the order that they reached the script, and then those that the run only carried.
    pub entries: Vec<Entry>,
    /// None if the first line is damaged.
    pub info: Option<RunInfo>,
    pub next_entry: u64,
    pub damaged_lines: usize,
    /// The run that this one resumed, if the journal ends before all its entries are carried over.
    pub relies_on: Option<RunId>,
}

#[derive(Clone)]
pub struct Entry {
    pub number: u64,
    pub kind: EntryKind,
    pub has_terms: bool,
    /// False next to damage.
    has_line_end: bool,
    line: Range<usize>,
    /// The path in `line`, between its quotes.
    written_path: Range<usize>,
    /// The path that it goes by: another line holds it if the entry was borrowed.
    path: Range<usize>,
}

impl Recorded {
    /// Every result that a resume of this run can use.
    pub fn load(places: &Places, id: &RunId) -> Result<Self, StoreError> {
        let mut recorded = Self::read(places, id)?;
        let mut id = id.clone();
        // Only going back in time ensures that forged ids cannot lead in a circle.
        while let Some(earlier) = recorded.relies_on.take().filter(|earlier| *earlier < id) {
            let Ok(whole) = Self::read(places, &earlier) else { break };
            (recorded, id) = (whole, earlier);
        }
        Ok(recorded)
    }

    pub fn read(places: &Places, id: &RunId) -> Result<Self, StoreError> {
        let path = places.journal(id);
        let mut bytes = Vec::new();
        open_unless_link(&path)
            .and_then(|mut file| file.read_to_end(&mut bytes))
            .map_err(StoreError::at(&path))?;
        check_version(id, &bytes)?;
        Ok(Self::parse(bytes))
    }

    fn parse(bytes: Vec<u8>) -> Self {
        let mut header: Option<Header> = None;
        let mut entries: Vec<Entry> = Vec::with_capacity(bytes.len() / 200);
        let mut carried = None;
        let mut by_number = None;
        let mut delivered = Vec::new();
        let mut lines = lines(&bytes);
        for line in lines.by_ref() {
            let mut cursor = Cursor { bytes: &bytes[..line.end], at: line.start };
            if let Some(entry) = parse_entry(&mut cursor, bytes[line.end] == b'\n') {
                if carried.is_some()
                    || header.as_ref().is_some_and(|header| entry.number >= header.first_entry)
                {
                    delivered.push(entries.len());
                }
                entries.push(entry);
            } else if let Some(number) = cursor.number(r#"{"type":"replayed","entry":"#) {
                carried.get_or_insert(entries.len());
                let Some(index) = index_of(number, &entries, &mut by_number) else { continue };
                if let Some((path, _)) = cursor.raw_string(r#","path":"#) {
                    entries[index].path = path;
                }
                delivered.push(index);
            } else if cursor.expect(r#"{"type":"carried""#).is_some() {
                carried = Some(entries.len());
            } else if cursor.expect(r#"{"type":"run","#).is_some()
                && let Ok(Record::Run(found)) = serde_json::from_slice(&bytes[line])
            {
                header = Some(found);
            }
        }
        let damaged_lines = lines.damaged;
        let past_entries = entries.iter().map(|entry| entry.number.saturating_add(1)).max();
        let next_entry = past_entries.max(header.as_ref().map(|header| header.first_entry)).unwrap_or(0);
        let info = header.map(|header| header.info);
        let is_cut_short = carried.is_none() && delivered.is_empty();
        let resumed_from = info.as_ref().and_then(|info| RunId::parse(info.resumed_from.as_ref()?));
        let relies_on = resumed_from.filter(|_| is_cut_short);
        Self { bytes, entries: in_order(entries, delivered), info, next_entry, damaged_lines, relies_on }
    }

    pub fn hash(&self, index: usize) -> &[u8] {
        let end = self.entries[index].written_path.start - 1 - BEFORE_PATH.len();
        &self.bytes[end - size_of::<Hash>()..end]
    }

    /// As it stands between its quotes.
    pub fn path(&self, index: usize) -> &[u8] {
        &self.bytes[self.entries[index].path.clone()]
    }

    /// The path of the call that paid for it, whichever calls have borrowed it since.
    pub fn asked_at(&self, index: usize) -> &[u8] {
        let entry = &self.entries[index];
        &self.bytes[self.noted_asked_at(entry).unwrap_or(entry.written_path.clone())]
    }

    fn noted_asked_at(&self, entry: &Entry) -> Option<Range<usize>> {
        let bytes = &self.bytes[..entry.line.end];
        let at = entry.line.start + memmem::find(&bytes[entry.line.start..], ASKED_AT.as_bytes())?;
        Some(Cursor { bytes, at }.raw_string(ASKED_AT)?.0)
    }

    /// None for most entries of a wide fan-out, which is the case to keep quick.
    pub fn terms(&self, index: usize) -> Option<Terms> {
        let mut cursor = self.past_path(index);
        cursor.expect(TERMS)?;
        let unreadable = || Terms { never: Some("its record cannot be read".into()), ..Terms::default() };
        Some(next_value(&mut cursor).unwrap_or_else(unreadable))
    }

    /// The answer, and the run whose artifact paths it may hold.
    pub fn value(&self, index: usize) -> Option<(Value<Cow<'_, str>>, Option<RunId>)> {
        let mut cursor = self.past_path(index);
        let origin = match cursor.expect(TERMS) {
            Some(()) => next_value::<super::record::Origin>(&mut cursor)?.origin,
            None => None,
        };
        let text = cursor.string(r#","text":"#).map(Value::Text);
        Some((text.or_else(|| cursor.string(r#","json":"#).map(Value::Json))?, origin))
    }

    pub fn record(&self, index: usize) -> EntryRecord {
        serde_json::from_slice(&self.bytes[self.entries[index].line.clone()]).unwrap_or_default()
    }

    fn past_path(&self, index: usize) -> Cursor<'_> {
        let entry = &self.entries[index];
        Cursor { bytes: &self.bytes[..entry.line.end], at: entry.written_path.end + 1 }
    }

    /// Copies these entries to another journal, each under the path that it goes by. Neighbours go
    /// in one write.
    pub fn carry(&self, indices: impl Iterator<Item = usize>, to: &mut impl Write) -> io::Result<()> {
        let mut stretch = 0..0;
        for entry in indices.map(|index| &self.entries[index]) {
            let Entry { line, written_path, path, .. } = entry;
            if path == written_path && entry.has_line_end {
                if line.start != stretch.end {
                    to.write_all(&self.bytes[stretch])?;
                    stretch = line.start..line.start;
                }
                stretch.end = line.end + 1;
                continue;
            }
            to.write_all(&self.bytes[std::mem::take(&mut stretch)])?;
            let rest = written_path.end..(line.end - SEAL_LENGTH).max(written_path.end);
            let mut moved =
                [line.start..written_path.start, path.clone(), rest].map(|part| &self.bytes[part]).concat();
            if path != written_path && self.noted_asked_at(entry).is_none() {
                moved.extend_from_slice(ASKED_AT.as_bytes());
                moved.extend_from_slice(&self.bytes[written_path.start - 1..=written_path.end]);
            }
            seal(&mut moved, 0);
            to.write_all(&moved)?;
        }
        to.write_all(&self.bytes[stretch])
    }
}

/// Leaves the cursor where it was if the line is of another type.
fn parse_entry(cursor: &mut Cursor<'_>, has_line_end: bool) -> Option<Entry> {
    let line = cursor.at..cursor.bytes.len();
    let (kind, number) = if let Some(number) = cursor.number(r#"{"type":"answer","entry":"#) {
        (EntryKind::Answer, number)
    } else if let Some(number) = cursor.number(r#"{"type":"simulated","entry":"#) {
        (EntryKind::Simulated, number)
    } else {
        (EntryKind::Failure, cursor.number(r#"{"type":"failure","entry":"#)?)
    };
    cursor.expect(r#","hash":""#)?;
    cursor.at += size_of::<Hash>();
    let (path, _) = cursor.raw_string(BEFORE_PATH)?;
    let has_terms = cursor.expect(TERMS).is_some();
    Some(Entry { number, kind, has_terms, has_line_end, line, written_path: path.clone(), path })
}

fn next_value<T: serde::de::DeserializeOwned>(cursor: &mut Cursor<'_>) -> Option<T> {
    let mut values = serde_json::Deserializer::from_slice(&cursor.bytes[cursor.at..]).into_iter();
    let value = values.next()?.ok()?;
    cursor.at += values.byte_offset();
    Some(value)
}

/// Numbers are positions unless entries were reordered or lost, so the table is rarely built.
fn index_of(number: u64, entries: &[Entry], table: &mut Option<HashMap<u64, usize>>) -> Option<usize> {
    if entries.get(number as usize).is_some_and(|entry| entry.number == number) {
        return Some(number as usize);
    }
    let numbered = || entries.iter().enumerate().map(|(index, entry)| (entry.number, index)).collect();
    table.get_or_insert_with(numbered).get(&number).copied()
}

fn in_order(entries: Vec<Entry>, delivered: Vec<usize>) -> Vec<Entry> {
    if delivered.iter().enumerate().all(|(position, &index)| position == index) {
        return entries;
    }
    let mut is_placed = vec![false; entries.len()];
    let order = delivered.into_iter().chain(0..entries.len());
    order
        .filter(|&index| !std::mem::replace(&mut is_placed[index], true))
        .map(|index| entries[index].clone())
        .collect()
}
