//! A private file of JSON lines that only grows: the record of a chat or of a subagent.

use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::run::places::create_private_folder;

pub(super) struct Log(File);

impl Log {
    pub fn open(path: &Path) -> io::Result<Self> {
        create_private_folder(path.parent().unwrap_or(path))?;
        let mut file = OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path)?;
        let mut last = [b'\n'];
        file.read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
        if last != [b'\n'] {
            // Ends a line that a kill may have cut short.
            file.write_all(b"\n")?;
        }
        Ok(Self(file))
    }

    /// Keeps the file for this process alone. `WouldBlock` says that another has it.
    pub fn claimed(self) -> io::Result<Self> {
        self.0.try_lock()?;
        Ok(self)
    }

    pub fn append(&mut self, record: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(record)?;
        line.push(b'\n');
        self.0.write_all(&line)
    }

    /// The records that are whole.
    pub fn read<T: DeserializeOwned>(path: &Path) -> io::Result<impl Iterator<Item = T> + use<T>> {
        let lines = BufReader::new(File::open(path)?).split(b'\n').map_while(Result::ok);
        Ok(lines.filter_map(|line| serde_json::from_slice(&line).ok()))
    }
}
