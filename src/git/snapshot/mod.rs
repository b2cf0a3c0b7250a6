//! Which files a folder holds and what is in them, cheaply enough to ask around every command.
//!
//! It works outside git too. Ignored files, `.git` and `.kin` are left out. A first scan takes the
//! content of unchanged files from the index; a later one costs one `lstat` for each file.

mod folder;
mod rules;
mod tracked;
mod version;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::SystemTime;
use std::{fmt, io, thread};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use self::folder::{Folder, Inherited, Scan, Subfolder};
use self::rules::{RuleFile, Rules, is_ignored};
use self::tracked::{Tracked, outer_rule_files};
pub(crate) use self::version::FileVersion;
use super::repository::NEVER_CONFINED;
use super::{Repository, any_path};
use crate::lock;
use crate::threads::map_on_threads;

/// Fewer files are scanned sooner than a thread starts.
const FILES_WORTH_A_THREAD: usize = 400;

/// A file that differs between two snapshots. None means that there is no file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FileChange {
    #[serde(with = "any_path")]
    pub path: PathBuf,
    pub before: Option<FileVersion>,
    pub after: Option<FileVersion>,
}

/// The files at one time. Snapshots of one scanner share the folders that have not changed.
#[derive(Clone, Default)]
pub(crate) struct Snapshot(Arc<HashMap<PathBuf, Arc<Folder>>>);

impl Snapshot {
    pub fn version_of(&self, path: &Path) -> Option<FileVersion> {
        Some(self.0.get(path.parent()?)?.file(path.file_name()?)?.version)
    }

    /// Sorted by path.
    pub fn changes_to(&self, later: &Self) -> Vec<FileChange> {
        let mut paths = BTreeSet::new();
        for (one, other) in [(self, later), (later, self)] {
            for (path, folder) in one.0.iter() {
                let counterpart = other.0.get(path);
                if counterpart.is_some_and(|counterpart| Arc::ptr_eq(counterpart, folder)) {
                    continue;
                }
                let version_there = |name| Some(counterpart?.file(name)?.version);
                let changed =
                    folder.files.iter().filter(|file| version_there(&file.name) != Some(file.version));
                paths.extend(changed.map(|file| path.join(&*file.name)));
            }
        }
        let change = |path: PathBuf| FileChange {
            before: self.version_of(&path),
            after: later.version_of(&path),
            path,
        };
        paths.into_iter().map(change).collect()
    }

    /// In no order.
    pub fn iter(&self) -> impl Iterator<Item = (PathBuf, FileVersion)> {
        self.0
            .iter()
            .flat_map(|(path, folder)| folder.files.iter().map(|file| (path.join(&*file.name), file.version)))
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Snapshot of {} folders", self.0.len())
    }
}

/// Takes snapshots of one folder. Making it touches no file, and its methods block.
pub(crate) struct Scanner {
    root: PathBuf,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    enclosing: Option<Enclosing>,
    tracked: Tracked,
    latest: Option<Latest>,
}

struct Latest {
    snapshot: Snapshot,
    began: SystemTime,
    index_digest: [u8; 32],
}

/// The repository that the folder is in.
struct Enclosing {
    repository: Repository,
    subfolder: PathBuf,
    rule_files: Vec<(RuleFile, Rules)>,
}

impl Scanner {
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into(), known: Mutex::default() }
    }

    pub fn snapshot(&self, cancel: &CancellationToken) -> io::Result<Snapshot> {
        let asked = SystemTime::now();
        let known = &mut *lock(&self.known);
        // Callers that have waited together share the scan of the first of them.
        if let Some(latest) =
            known.latest.as_ref().filter(|latest| asked < latest.began && latest.began <= SystemTime::now())
        {
            return Ok(latest.snapshot.clone());
        }
        let (began, root) = (SystemTime::now(), self.root.canonicalize()?);
        known.look_at_repository(&root);
        let rules = known.enclosing.as_mut().and_then(|enclosing| enclosing.outer_rules(&root));
        let has_same_tracked_files =
            known.latest.as_ref().is_some_and(|latest| latest.index_digest == known.tracked.digest);
        let scan = Scan { root: &root, tracked: &known.tracked, has_same_tracked_files, began, cancel };
        let earlier = known.latest.as_ref().map(|latest| latest.snapshot.clone()).unwrap_or_default();

        let mut folders = HashMap::default();
        let mut level =
            vec![Subfolder { path: PathBuf::new(), inherited: Inherited { rules, is_ignored: false } }];
        while !level.is_empty() {
            let scanned = scan_level(&scan, &level, &earlier)?;
            level = scanned.iter().flat_map(|(_, folder)| folder.subfolders.iter().cloned()).collect();
            folders.extend(scanned);
        }
        let snapshot = Snapshot(Arc::new(folders));
        known.latest = Some(Latest { snapshot: snapshot.clone(), began, index_digest: known.tracked.digest });
        Ok(snapshot)
    }

    /// A digest of HEAD, the refs and the index. None outside git.
    pub fn git_state(&self) -> Option<String> {
        let known = &mut *lock(&self.known);
        known.look_at_repository(&self.root.canonicalize().ok()?);
        let repository = &known.enclosing.as_ref()?.repository;
        let mut hasher = Sha256::new().chain_update(known.tracked.digest);
        let head = (repository.head_ref().ok().flatten().unwrap_or_default(), repository.head().ok());
        let references =
            repository.user_refs().unwrap_or_default().into_iter().map(|(name, id)| (name, Some(id)));
        for (name, target) in references.chain([head]) {
            hasher.update(format!("{name} {}\n", target.map(String::from).unwrap_or_default()));
        }
        Some(hex::encode(&hasher.finalize()[..16]))
    }
}

impl fmt::Debug for Scanner {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Scanner of {}", self.root.display())
    }
}

impl Known {
    fn look_at_repository(&mut self, root: &Path) {
        if self.enclosing.as_ref().is_none_or(|enclosing| !enclosing.repository.git_folder().exists()) {
            (self.enclosing, self.tracked) = (Enclosing::find(root), Tracked::default());
        }
        if let Some(Enclosing { repository, subfolder, .. }) = &self.enclosing
            && !self.tracked.is_current(repository)
        {
            self.tracked = Tracked::read(repository, subfolder, self.latest.is_none());
        }
    }
}

impl Enclosing {
    fn find(root: &Path) -> Option<Self> {
        let repository = Repository::around(root, NEVER_CONFINED).ok()?;
        let subfolder = repository.subfolder(root)?.to_owned();
        let files =
            outer_rule_files(&repository, root.ancestors().nth(subfolder.iter().count())?, &subfolder);
        Some(Self { repository, subfolder, rule_files: files.into_iter().map(|file| (file, None)).collect() })
    }

    /// A repository that ignores the whole folder has nothing to say about the files in it.
    fn outer_rules(&mut self, root: &Path) -> Rules {
        let mut rules = None;
        for (file, known) in &mut self.rule_files {
            rules = file.load(rules, known);
            known.clone_from(&rules);
        }
        let mut folders = root.ancestors().take(self.subfolder.iter().count());
        if folders.any(|folder| is_ignored(&rules, folder, true)) { None } else { rules }
    }
}

/// Scans the folders of one depth, on all cores if they are large enough.
fn scan_level(
    scan: &Scan<'_>,
    level: &[Subfolder],
    earlier: &Snapshot,
) -> io::Result<Vec<(PathBuf, Arc<Folder>)>> {
    static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    let scan_folder = |place: &Subfolder| -> io::Result<_> {
        Ok(scan.folder(place, earlier.0.get(&place.path))?.map(|folder| (place.path.clone(), folder)))
    };
    let expected =
        level.iter().map(|place| earlier.0.get(&place.path).map_or(50, |known| known.files.len() + 3));
    let wanted = expected.sum::<usize>() / FILES_WORTH_A_THREAD;
    // Counting the cores reads several files.
    let threads = if wanted < 2 { 1 } else { wanted.min(*CORES) };
    map_on_threads(level, threads, scan_folder).into_iter().filter_map(Result::transpose).collect()
}
