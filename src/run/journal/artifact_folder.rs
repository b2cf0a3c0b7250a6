//! The files of what a run has published.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use foldhash::HashMap;
use tempfile::SpooledTempFile;

use crate::run::places::{create_ignored_folder, create_private_folder, open_unless_link};

const COPIES_IN_MEMORY: usize = 16 << 20;
/// A smaller file takes one block whether it is shared or not.
const SMALLEST_SHARED_FILE: usize = 4096;

pub struct ArtifactFolder {
    pub path: PathBuf,
    /// That of the chain's latest run, with which equal files are shared.
    earlier: Option<PathBuf>,
    /// All that was published, to write it again if it is deleted.
    copies: SpooledTempFile,
    /// By name, the offset and the length in `copies`.
    by_name: HashMap<String, (u64, u64)>,
    /// The folder's time when it was last known to be whole.
    checked: Option<SystemTime>,
    /// Since then, which has changed that time too.
    has_published: bool,
}

impl ArtifactFolder {
    pub fn new(path: PathBuf, earlier: Option<PathBuf>) -> Self {
        let copies = SpooledTempFile::new(COPIES_IN_MEMORY);
        Self { path, earlier, copies, by_name: HashMap::default(), checked: None, has_published: false }
    }

    pub fn publish(&mut self, name: &str, contents: &[u8]) -> io::Result<()> {
        self.has_published = true;
        let offset = self.copies.seek(SeekFrom::End(0))?;
        self.copies.write_all(contents)?;
        let replaces = self.by_name.insert(name.to_owned(), (offset, contents.len() as u64)).is_some();
        if self.by_name.len() == 1 && !replaces {
            self.create()?;
        }
        if !replaces && contents.len() >= SMALLEST_SHARED_FILE && self.share(name, contents).is_some() {
            return Ok(());
        }
        match self.write(name, contents, replaces) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => self.restore(true),
            written => written,
        }
    }

    fn create(&self) -> io::Result<()> {
        self.path.parent().map_or(Ok(()), create_ignored_folder)?;
        create_private_folder(&self.path)
    }

    fn share(&self, name: &str, contents: &[u8]) -> Option<()> {
        let (earlier, mut found) = (self.earlier.as_ref()?.join(name), Vec::new());
        open_unless_link(&earlier).ok()?.take(contents.len() as u64 + 1).read_to_end(&mut found).ok()?;
        (found == contents).then(|| std::fs::hard_link(earlier, self.path.join(name)).ok())?
    }

    fn write(&self, name: &str, contents: &[u8], replaces: bool) -> io::Result<()> {
        if !replaces {
            return std::fs::write(self.path.join(name), contents);
        }
        // An agent may be reading the old content. No artifact's name begins with a dot.
        let draft = self.path.join(".draft");
        std::fs::write(&draft, contents)?;
        std::fs::rename(draft, self.path.join(name))
    }

    /// Writes again what is missing. Unless it is `thorough`, it trusts an unchanged folder time.
    pub fn restore(&mut self, thorough: bool) -> io::Result<()> {
        if self.by_name.is_empty() {
            return Ok(());
        }
        let modified = self.path.metadata().and_then(|metadata| metadata.modified()).ok();
        let is_explained = std::mem::take(&mut self.has_published) || modified == self.checked;
        if !thorough && modified.is_some() && is_explained {
            self.checked = modified;
            return Ok(());
        }
        self.create()?;
        let present: foldhash::HashSet<_> =
            self.path.read_dir()?.flatten().map(|file| file.file_name()).collect();
        for (name, &(offset, length)) in &self.by_name {
            if !present.contains(std::ffi::OsStr::new(name)) {
                let mut contents = Vec::new();
                self.copies.seek(SeekFrom::Start(offset))?;
                (&mut self.copies).take(length).read_to_end(&mut contents)?;
                self.write(name, &contents, true)?;
            }
        }
        self.checked = modified;
        Ok(())
    }
}
