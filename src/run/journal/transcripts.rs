//! The messages of a run's agents, in one file beside the journal. A resume never copies them.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::agent::Message;
use crate::run::StoreError;
use crate::run::places::{create_private_file, open_unless_link};

#[derive(Serialize, Deserialize)]
struct Line<M> {
    agent: usize,
    message: M,
}

/// The file is made for the first message. Without a path, nothing is kept.
#[derive(Default)]
pub struct Transcripts {
    path: Option<PathBuf>,
    file: Option<File>,
}

impl Transcripts {
    pub fn new(path: PathBuf) -> Self {
        Self { path: Some(path), file: None }
    }

    pub fn append(&mut self, agent: usize, message: &Message) -> Result<(), StoreError> {
        let Some(path) = &self.path else { return Ok(()) };
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(create_private_file(path).map_err(StoreError::at(path))?),
        };
        let mut line = Vec::new();
        super::line::push_json(&mut line, &Line { agent, message });
        line.push(b'\n');
        file.write_all(&line).map_err(StoreError::at(path))
    }
}

/// The messages of the agents that `wanted` accepts. A missing file or a damaged line gives none.
pub fn read_transcript(path: &Path, wanted: impl Fn(usize) -> bool) -> Vec<(usize, Message)> {
    let Ok(file) = open_unless_link(path) else { return Vec::new() };
    let lines = BufReader::new(file).split(b'\n').map_while(Result::ok);
    lines
        .filter_map(|bytes| {
            let agent = super::line::Cursor { bytes: &bytes, at: 0 }.number(r#"{"agent":"#)? as usize;
            let line: Line<Message> = wanted(agent).then(|| serde_json::from_slice(&bytes).ok())??;
            Some((agent, line.message))
        })
        .collect()
}
