//! Opening a repository, and its refs.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::process::Command;

use git2::{ErrorCode, RepositoryOpenFlags};
use sha2::{Digest, Sha256};

use super::config::ProgramSettings;
use super::{GitError, OWN_REFS, ObjectId, Result};

/// Makes a confined command for a program in a checkout, which it may write or not. The box must
/// outlive the process.
pub(crate) type Confine = fn(&Path, &Path, bool) -> io::Result<(Command, Box<dyn Send>)>;

/// A repository, as one of its checkouts sees it. Every method blocks.
pub(crate) struct Repository {
    pub(super) library: git2::Repository,
    pub(super) confine: Confine,
    pub(super) program_settings: OnceCell<ProgramSettings>,
}

/// One move of a ref.
pub(crate) struct ReflogEntry {
    pub from: Option<ObjectId>,
    pub to: ObjectId,
    pub message: String,
}

/// `Repository::discover` would lose the checkout of a `--separate-git-dir` repository. Opening
/// fails if the stand-in for `commondir` is removed at that very moment, so it is tried twice.
fn open(folder: &Path, flags: RepositoryOpenFlags) -> Result<git2::Repository> {
    let open = || git2::Repository::open_ext(folder, flags, None::<&OsStr>);
    open().or_else(|_| open()).map_err(|error| match error.code() {
        ErrorCode::NotFound => GitError::NoRepository,
        _ => error.into(),
    })
}

pub(super) fn open_around(folder: &Path) -> Result<git2::Repository> {
    open(folder, RepositoryOpenFlags::CROSS_FS)
}

pub(super) fn open_at(folder: &Path) -> Result<git2::Repository> {
    open(folder, RepositoryOpenFlags::NO_SEARCH)
}

/// For a repository whose files nobody compares or converts.
pub(super) const NEVER_CONFINED: Confine = |_, _, _| Err(io::ErrorKind::Unsupported.into());

/// A repository that cannot be opened is still one.
pub(crate) fn is_in_repository(folder: &Path) -> bool {
    !matches!(open_around(folder), Err(GitError::NoRepository))
}

impl Repository {
    /// The repository that `folder` is in.
    pub fn around(folder: &Path, confine: Confine) -> Result<Self> {
        Ok(Self { library: open_around(folder)?, confine, program_settings: OnceCell::new() })
    }

    /// `folder` must be the checkout or the git folder itself.
    pub fn at(folder: &Path, confine: Confine) -> Result<Self> {
        Ok(Self { library: open_at(folder)?, confine, program_settings: OnceCell::new() })
    }

    /// The checkout or, in a bare repository, the git folder.
    pub fn folder(&self) -> &Path {
        self.library.workdir().unwrap_or(self.library.path())
    }

    pub fn git_folder(&self) -> &Path {
        self.library.path()
    }

    /// The git folder that all worktrees share.
    pub fn common_folder(&self) -> &Path {
        self.library.commondir()
    }

    /// Where a folder that is free of symlinks lies inside the checkout.
    pub fn subfolder<'a>(&self, folder: &'a Path) -> Option<&'a Path> {
        folder.strip_prefix(self.library.workdir()?.canonicalize().ok()?).ok()
    }

    pub fn head(&self) -> Result<ObjectId> {
        match self.library.head() {
            Err(error) if error.code() == ErrorCode::UnbornBranch => Err(GitError::NoCommit),
            head => Ok(ObjectId(head?.peel_to_commit()?.id())),
        }
    }

    /// The full name of the branch that is checked out.
    pub fn head_ref(&self) -> Result<Option<String>> {
        let head = self.library.find_reference("HEAD")?;
        Ok(head.symbolic_target_bytes().map(|name| String::from_utf8_lossy(name).into_owned()))
    }

    /// The commit that a revision such as `main~2` names.
    pub fn resolve(&self, revision: &str) -> Result<ObjectId> {
        Ok(ObjectId(self.library.revparse_single(revision)?.peel_to_commit()?.id()))
    }

    pub fn target_of(&self, full_name: &str) -> Option<ObjectId> {
        self.library.refname_to_id(full_name).ok().map(ObjectId)
    }

    pub fn set_ref(&self, full_name: &str, target: ObjectId) -> Result<()> {
        Ok(self.library.reference(full_name, target.0, true, "kinflow").map(drop)?)
    }

    pub fn delete_refs(&self, pattern: &str) -> Result<()> {
        let references: Vec<_> = self.library.references_glob(pattern)?.flatten().collect();
        Ok(references.into_iter().try_for_each(|mut reference| reference.delete())?)
    }

    /// Full names and targets, sorted. kinflow's own refs, which come and go with runs, are left out.
    pub fn user_refs(&self) -> Result<Vec<(String, ObjectId)>> {
        let mut references: Vec<_> = (self.library.references()?.flatten())
            .filter(|reference| !is_own_ref(reference.name_bytes()))
            .filter_map(|reference| {
                let target = reference.resolve().ok()?.target()?;
                Some((String::from_utf8_lossy(reference.name_bytes()).into_owned(), ObjectId(target)))
            })
            .collect();
        references.sort_by(|one, other| one.0.cmp(&other.0));
        Ok(references)
    }

    /// Newest first.
    pub fn reflog(&self, full_name: &str) -> Result<Vec<ReflogEntry>> {
        // Reading the log of a ref that does not exist would create the log.
        if self.target_of(full_name).is_none() {
            return Ok(Vec::new());
        }
        let log = self.library.reflog(full_name)?;
        let entries = log.iter().map(|entry| ReflogEntry {
            from: Some(entry.id_old()).filter(|id| !id.is_zero()).map(ObjectId),
            to: ObjectId(entry.id_new()),
            message: String::from_utf8_lossy(entry.message_bytes().unwrap_or_default()).into_owned(),
        });
        Ok(entries.collect())
    }

    pub fn is_in_the_middle_of_an_operation(&self) -> bool {
        self.library.state() != git2::RepositoryState::Clean
    }
}

fn is_own_ref(name: &[u8]) -> bool {
    let short = name.strip_prefix(b"refs/heads/").or(name.strip_prefix(b"refs/"));
    short.is_some_and(|short| short.starts_with(OWN_REFS.as_bytes()))
}

/// The digest of the refs and the index as journals of version 1 have it. Its bytes must not change.
pub(crate) fn version_1_state(folder: &Path) -> Option<[u8; 32]> {
    let repository = open_around(folder).ok()?;
    let mut references: Vec<String> = (repository.references().ok()?.flatten())
        .filter(|reference| !is_own_ref(reference.name_bytes()))
        .chain(repository.head())
        .map(|reference| format!("{} {:?}", reference.name_bytes().escape_ascii(), reference.target()))
        .collect();
    references.sort();
    let mut hasher = Sha256::new().chain_update(references.join("\n"));
    match repository.index() {
        Ok(index) => index.iter().for_each(|entry| {
            hasher.update(&entry.path);
            hasher.update(entry.id.as_bytes());
        }),
        Err(_) => hasher.update(std::fs::read(repository.path().join("index")).unwrap_or_default()),
    }
    Some(hasher.finalize().into())
}
