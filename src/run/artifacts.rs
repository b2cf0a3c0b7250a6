//! A run's artifacts: what their paths stand for in a call's hash.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use memchr::memmem::Finder;
use sha2::{Digest, Sha256};

use super::journal::RunFiles;
use super::places::ARTIFACTS;
use super::{RunId, StoreError};

const LONGEST_NAME: usize = 64;

pub struct Artifacts {
    /// Finds the folder as scripts see it.
    folder: Finder<'static>,
    /// None in a rehearsal, which writes nothing.
    files: Option<Arc<RunFiles>>,
    by_name: HashMap<String, Artifact>,
    /// Digests of artifacts with all that they lead to, good until the next publish.
    closures: HashMap<String, [u8; 32]>,
}

struct Artifact {
    /// Of its content without the run id.
    digest: [u8; 32],
    /// What follows each mention of the folder. It may name an artifact that comes later.
    mentions: Vec<String>,
}

impl Artifacts {
    pub fn new(id: &RunId, files: Option<Arc<RunFiles>>) -> Self {
        let folder = Finder::new(&id.artifact_folder()).into_owned();
        Self { folder, files, by_name: HashMap::default(), closures: HashMap::default() }
    }

    pub fn publish(&mut self, name: String, contents: &str) -> Result<(), StoreError> {
        let mut hasher = Sha256::new();
        let mentions =
            self.hash_without_run_id(contents, &mut hasher).into_iter().map(String::from).collect();
        let artifact = Artifact { digest: hasher.finalize().into(), mentions };
        let earlier = self.by_name.get(&name);
        if earlier.is_some_and(|earlier| earlier.digest == artifact.digest) {
            return Ok(());
        }
        if let Some(files) = &self.files {
            files.publish(&name, contents)?;
        }
        self.by_name.insert(name, artifact);
        if !self.closures.is_empty() {
            self.closures = HashMap::default();
        }
        Ok(())
    }

    pub fn is_mentioned_in(&self, text: &str) -> bool {
        self.find(text).is_some()
    }

    /// Hashes a prompt so that each artifact counts by its content, and the run id not at all.
    pub fn hash_prompt(&mut self, prompt: &str, hasher: &mut Sha256) {
        for mention in self.hash_without_run_id(prompt, hasher) {
            if let Some(name) = self.name_in(mention) {
                hasher.update(self.closure(name));
            }
        }
    }

    fn find(&self, text: &str) -> Option<usize> {
        self.folder.find(text.as_bytes())
    }

    /// Returns the possible names that follow the folder's mentions.
    fn hash_without_run_id<'a>(&self, mut text: &'a str, hasher: &mut Sha256) -> Vec<&'a str> {
        let mut mentions = Vec::new();
        while let Some(at) = self.find(text) {
            hasher.update(&text[..at]);
            // No text holds this byte, so no other text hashes alike.
            hasher.update([0xff]);
            text = &text[at + self.folder.needle().len()..];
            mentions.extend(text.strip_prefix('/').map(leading_name));
        }
        hasher.update(text);
        mentions
    }

    /// The longest name that begins the mention, which may run on, as at the end of a sentence.
    fn name_in<'a>(&self, mention: &'a str) -> Option<&'a str> {
        (1..=mention.len())
            .rev()
            .map(|length| &mention[..length])
            .find(|name| self.by_name.contains_key(*name))
    }

    fn closure(&mut self, name: &str) -> [u8; 32] {
        if let Some(known) = self.closures.get(name) {
            return *known;
        }
        let mut hasher = Sha256::new();
        self.follow(vec![name], |_, artifact| hasher.update(artifact.digest));
        let digest = hasher.finalize().into();
        self.closures.insert(name.to_owned(), digest);
        digest
    }

    /// The names of the artifacts that a prompt leads to, also by way of others.
    pub fn reachable_from(&self, prompt: &str) -> Vec<String> {
        let mentions = self.hash_without_run_id(prompt, &mut Sha256::new());
        let mut names = Vec::new();
        let named = mentions.into_iter().filter_map(|mention| self.name_in(mention)).collect();
        self.follow(named, |name, _| names.push(name.to_owned()));
        names
    }

    /// Visits these artifacts and all that they lead to, each once.
    fn follow<'a>(&'a self, mut pending: Vec<&'a str>, mut visit: impl FnMut(&str, &Artifact)) {
        let mut seen = HashSet::default();
        pending.retain(|name| seen.insert(*name));
        while let Some((name, artifact)) = pending.pop().and_then(|name| self.by_name.get_key_value(name)) {
            visit(name, artifact);
            let named = artifact.mentions.iter().filter_map(|mention| self.name_in(mention));
            pending.extend(named.filter(|name| seen.insert(name)));
        }
    }
}

/// Whether two prompts differ in nothing but the run ids in their artifact paths.
pub fn same_but_for_run_ids(one: &str, other: &str) -> bool {
    fn pieces(text: &str) -> impl Iterator<Item = &str> {
        let mut pieces = text.split(ARTIFACTS);
        let first = pieces.next();
        first.into_iter().chain(pieces.map(|piece| piece.get(1 + RunId::LENGTH..).unwrap_or(piece)))
    }
    pieces(one).eq(pieces(other))
}

/// The names of the artifacts whose paths are in a text, whichever run they are of.
pub fn names_in(text: &str) -> Vec<String> {
    let names =
        text.split(ARTIFACTS).skip(1).filter_map(|rest| rest.get(1 + RunId::LENGTH..)?.strip_prefix('/'));
    let names = names.map(|rest| leading_name(rest).trim_end_matches('.')).filter(|name| !name.is_empty());
    names.collect::<indexmap::IndexSet<_>>().into_iter().map(String::from).collect()
}

fn leading_name(text: &str) -> &str {
    let in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-".contains(byte);
    &text[..text.bytes().take(LONGEST_NAME).take_while(in_name).count()]
}
