//! The `git` program in one checkout. Only it fetches with the user's credentials and runs filters.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::Result;
use super::parcel::LARGEST_PARCEL;
use crate::agent::tools::git_command;

#[derive(Clone)]
pub struct Git {
    pub root: PathBuf,
    /// In place of the checkout's own.
    index: Option<PathBuf>,
}

impl Git {
    pub fn at(root: PathBuf) -> Self {
        Self { root, index: None }
    }

    /// The checkout that `folder` is in.
    pub fn around(folder: &Path) -> Result<Self> {
        Ok(Self::at(Self::at(folder.to_owned()).text(&["rev-parse", "--show-toplevel"])?.into()))
    }

    pub fn with_index(&self, index: PathBuf) -> Self {
        Self { index: Some(index), ..self.clone() }
    }

    /// Where git keeps one of its own files, such as `index`.
    pub fn path_of(&self, name: &str) -> Result<PathBuf> {
        Ok(self.root.join(self.text(&["rev-parse", "--git-path", name])?))
    }

    /// What the command prints, without the last line's end.
    pub fn text(&self, arguments: &[&str]) -> Result<String> {
        self.text_from(arguments, &[])
    }

    pub fn text_from(&self, arguments: &[&str], input: &[u8]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(arguments, input)?).trim_end_matches('\n').to_owned())
    }

    pub fn bytes(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let output = self.command(arguments, input).and_then(|mut command| command.output());
        let output = output.map_err(|error| format!("cannot run git: {error}"))?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let said = String::from_utf8_lossy(&output.stderr);
        Err(format!("`git {}` failed: {}", arguments[0], said.lines().collect::<Vec<_>>().join(" ")))
    }

    /// The objects of `revisions`, one a line. It stops just past the size that can be sent.
    pub fn pack(&self, revisions: &str) -> Result<Vec<u8>> {
        let read = || {
            let mut command =
                self.command(&["pack-objects", "--revs", "--stdout", "-q"], revisions.as_bytes())?;
            let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
            let mut pack = Vec::new();
            let read =
                child.stdout.take().map(|out| out.take(LARGEST_PARCEL as u64 + 1).read_to_end(&mut pack));
            let status = child.wait()?;
            read.transpose()?;
            if status.success() || pack.len() > LARGEST_PARCEL {
                return Ok(pack);
            }
            Err(io::Error::other(status.to_string()))
        };
        read().map_err(|error| format!("`git pack-objects` failed: {error}"))
    }

    pub fn unpack(&self, pack: &[u8]) -> Result<()> {
        self.bytes(&["unpack-objects", "-q"], pack).map(drop)
    }

    /// Makes a commit that no ref points at.
    pub fn commit(&self, tree: &str, parent: &str, message: &str) -> Result<Id> {
        self.text_from(&["commit-tree", "--no-gpg-sign", "-p", parent, tree], message.as_bytes())?.try_into()
    }

    pub fn id(&self, arguments: &[&str]) -> Result<Id> {
        self.text(arguments)?.try_into()
    }

    /// Those of these objects that are here.
    pub fn present<'a>(&self, ids: impl Iterator<Item = &'a Id>) -> Result<HashSet<Id>> {
        let ids: String = ids.flat_map(|id| [&**id, "\n"]).collect();
        let found = self.text_from(&["cat-file", "--batch-check=%(objectname)"], ids.as_bytes())?;
        Ok(found.lines().filter_map(|line| line.to_owned().try_into().ok()).collect())
    }

    fn command(&self, arguments: &[&str], input: &[u8]) -> io::Result<Command> {
        let mut command = git_command(&self.root);
        command.args(arguments).envs(self.index.iter().map(|index| ("GIT_INDEX_FILE", index)));
        for role in ["AUTHOR", "COMMITTER"] {
            command
                .env(format!("GIT_{role}_NAME"), "kinflow")
                .env(format!("GIT_{role}_EMAIL"), "kinflow@localhost");
        }
        if !input.is_empty() {
            // With a pipe, git and we could each wait for the other to read.
            let mut file = tempfile::tempfile()?;
            file.write_all(input)?;
            file.rewind()?;
            command.stdin(file);
        }
        Ok(command)
    }
}

/// A repository that never staged anything has no index, and then the copy has none.
pub fn copy_index(index: &Path, copy: &Path) -> Result<()> {
    let Ok(metadata) = index.metadata() else { return Ok(()) };
    // git trusts an entry's times only if the index is newer, so the copy must not look newer.
    let copied = fs::copy(index, copy).and_then(|_| File::open(copy)?.set_modified(metadata.modified()?));
    copied.map_err(|error| format!("cannot copy {}: {error}", index.display()))
}

/// An object's name. One that came in a payload is never taken for an option.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Id(String);

impl TryFrom<String> for Id {
    type Error = String;

    fn try_from(text: String) -> Result<Self> {
        let is_id = text.len() >= 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        if is_id { Ok(Self(text)) } else { Err(format!("{text:?} names no git object")) }
    }
}

impl std::ops::Deref for Id {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl std::fmt::Display for Id {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}
