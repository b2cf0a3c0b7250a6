//! The progress of a run's steps, in one file beside the journal. A resume never copies it.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use foldhash::HashMap;

use super::StepName;
use super::line::{Cursor, push_json, push_number};
use crate::agent::Message;
use crate::agent::tools::footprint::ProgressLine;
use crate::run::RunId;
use crate::run::places::{RunPaths, is_at, open_unless_link};

const OPENING: &str = r#"{"agent":"#;

/// The line's object with `agent` as its first field.
pub(super) fn transcript_line(agent: usize, line: &ProgressLine<&Message>) -> Vec<u8> {
    let mut bytes = Vec::new();
    push_number(&mut bytes, OPENING, agent as u64);
    let brace = bytes.len();
    push_json(&mut bytes, line);
    bytes[brace] = b',';
    bytes.push(b'\n');
    bytes
}

/// Reads the transcripts of a workspace's runs. It goes through each file once, and then parses only
/// the lines that are asked for.
pub struct Transcripts {
    places: RunPaths,
    files: HashMap<RunId, IndexedFile>,
}

struct IndexedFile {
    file: File,
    indexed: u64,
    by_agent: HashMap<usize, Vec<LinePlace>>,
}

#[derive(Clone, Copy)]
struct LinePlace {
    /// Of the comma after the agent's number.
    offset: u64,
    length: usize,
    is_message: bool,
}

impl IndexedFile {
    /// Takes in the lines that have been added. A torn last line is left for when it is whole.
    fn extend(&mut self) {
        let (mut reader, mut line) = (BufReader::with_capacity(64 << 10, &self.file), Vec::new());
        if reader.seek(SeekFrom::Start(self.indexed)).is_err() {
            return;
        }
        while reader.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
            let mut cursor = Cursor { bytes: &line, at: 0 };
            if let Some(agent) = cursor.number(OPENING) {
                let (offset, length) = (self.indexed + cursor.at as u64, line.len() - cursor.at);
                let is_message = cursor.expect(r#","message":"#).is_some();
                self.by_agent.entry(agent as usize).or_default().push(LinePlace {
                    offset,
                    length,
                    is_message,
                });
            }
            self.indexed += line.len() as u64;
            line.clear();
        }
    }

    fn read(&self, place: LinePlace) -> Option<ProgressLine> {
        let mut bytes = vec![0; place.length];
        self.file.read_exact_at(&mut bytes, place.offset).ok()?;
        *bytes.first_mut()? = b'{';
        serde_json::from_slice(&bytes).ok()
    }

    fn places_of(&self, agent: usize) -> impl Iterator<Item = LinePlace> {
        self.by_agent.get(&agent).into_iter().flatten().copied()
    }
}

impl Transcripts {
    pub fn new(places: RunPaths) -> Self {
        Self { places, files: HashMap::default() }
    }

    fn refresh(&mut self, run: &RunId) -> Option<&IndexedFile> {
        let path = self.places.transcripts(run);
        // A live run writes a deleted file again, with the same lines.
        let replacement = || open_unless_link(&path).ok();
        if !self.files.contains_key(run) {
            self.files.insert(
                run.clone(),
                IndexedFile { file: replacement()?, indexed: 0, by_agent: HashMap::default() },
            );
        }
        let indexed = self.files.get_mut(run)?;
        if !is_at(&indexed.file, &path)
            && let Some(file) = replacement()
        {
            indexed.file = file;
        }
        indexed.extend();
        Some(indexed)
    }

    /// All of a step's lines. None if one of them is damaged.
    pub(super) fn lines_of(&mut self, step: &StepName) -> Option<Vec<ProgressLine>> {
        let Some(file) = self.refresh(&step.run) else { return Some(Vec::new()) };
        file.places_of(step.agent).map(|place| file.read(place)).collect()
    }

    /// At most `count` of these steps' messages from the one at `first` on, and how many they have.
    pub fn page(&mut self, steps: &[StepName], first: usize, count: usize) -> (Vec<Message>, usize) {
        let (mut page, mut total) = (Vec::new(), 0);
        for step in steps {
            let Some(file) = self.refresh(&step.run) else { continue };
            for place in file.places_of(step.agent).filter(|place| place.is_message) {
                if (first..first.saturating_add(count)).contains(&total)
                    && let Some(ProgressLine::Message(message)) = file.read(place)
                {
                    page.push(message);
                }
                total += 1;
            }
        }
        (page, total)
    }
}
