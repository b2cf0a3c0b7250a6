//! Adding and removing linked worktrees, and changing a checkout's files.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::program::GitCommand;
use super::{CheckoutState, ObjectId, Repository, Result, path_from, remove_folder};

/// Where a worktree's files in the git folder are put together or taken apart, out of git's sight.
const DRAFT: &str = "kinflow-draft";

impl Repository {
    /// Held while branches and worktrees are added or removed, never during a checkout. Waiting for
    /// it replaces failing on git's own lock files.
    fn lock_worktrees(&self) -> io::Result<File> {
        let folder = File::open(self.common_folder())?;
        // Some network file systems cannot lock a folder. There git's lock files still keep it whole.
        let _ = folder.lock();
        Ok(folder)
    }

    /// Checks `base` out at `path`, on a new branch.
    pub fn add_worktree(&self, path: &Path, branch: &str, base: ObjectId) -> Result<Self> {
        fs::create_dir_all(path)?;
        let lock = self.lock_worktrees()?;
        self.library.reference(&format!("refs/heads/{branch}"), base.0, false, "kinflow: add a worktree")?;
        self.register_worktree(path, branch)?;
        drop(lock);
        let added = Self::at(path, self.confine)?;
        added.writing_files("reset -q --hard").run()?;
        Ok(added)
    }

    /// Writes the files that gitrepository-layout(5) describes. `git worktree add` writes them in
    /// place, and another agent's `git` stops if it sees them half written.
    fn register_worktree(&self, path: &Path, branch: &str) -> Result<()> {
        let (common, name) = (self.common_folder().canonicalize()?, branch.replace('/', "-"));
        let (draft, entry) = (common.join(DRAFT).join(&name), common.join("worktrees").join(&name));
        let line =
            |prefix: &str, path: &Path| [prefix.as_bytes(), path.as_os_str().as_bytes(), b"\n"].concat();
        remove_folder(&common.join(DRAFT))?;
        fs::create_dir_all(draft.join("info"))?;
        fs::write(draft.join("commondir"), "../..\n")?;
        fs::write(draft.join("gitdir"), line("", &path.join(".git")))?;
        if common.join("reftable").exists() {
            fs::create_dir(draft.join("reftable"))?;
            fs::write(draft.join("HEAD"), "ref: refs/heads/.invalid\n")?;
            Self::at(&draft, self.confine)?.switch_head(&format!("refs/heads/{branch}"))?;
        } else {
            fs::write(draft.join("HEAD"), format!("ref: refs/heads/{branch}\n"))?;
        }
        // A sparse checkout stays one.
        for file in ["config.worktree", "info/sparse-checkout"]
            .into_iter()
            .filter(|file| self.git_folder().join(file).exists())
        {
            fs::copy(self.git_folder().join(file), draft.join(file))?;
        }
        if draft.join("config.worktree").exists() {
            let mut config = git2::Config::open(&draft.join("config.worktree"))?;
            // These fail where the key is not set.
            let _ = (config.remove("core.bare"), config.remove("core.worktree"));
        }
        fs::write(path.join(".git"), line("gitdir: ", &entry))?;
        fs::create_dir_all(common.join("worktrees"))?;
        fs::rename(draft, entry)?;
        Ok(fs::remove_dir(common.join(DRAFT))?)
    }

    /// Forgets the worktree at `path`, and deletes the refs that match the patterns. Its files stay.
    pub fn forget_worktree(&self, path: &Path, ref_patterns: &[String]) -> Result<()> {
        let _lock = self.lock_worktrees()?;
        let (draft, link) = (self.common_folder().join(DRAFT), path.join(".git"));
        for entry in self.common_folder().join("worktrees").read_dir().into_iter().flatten().flatten() {
            let Ok(target) = fs::read(entry.path().join("gitdir")) else { continue };
            let target = entry.path().join(path_from(target.trim_ascii_end()));
            if target == link || target.canonicalize().is_ok_and(|target| target == link) {
                remove_folder(&draft)?;
                fs::rename(entry.path(), &draft)?;
                remove_folder(&draft)?;
            }
        }
        ref_patterns.iter().try_for_each(|pattern| self.delete_refs(pattern))
    }

    /// With a worker for each core, where there are enough files to pay for starting them. On two
    /// cores the workers cost more than they save.
    pub(super) fn writing_files(&self, words: &str) -> GitCommand<'_> {
        let command = self.git(words).converting_files();
        if !std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 2) {
            return command;
        }
        command.setting("checkout.workers", "0").setting("checkout.thresholdForParallelism", "1000")
    }

    /// Points HEAD at a branch. The index and the files stay.
    pub(super) fn switch_head(&self, full_name: &str) -> Result<()> {
        self.git("symbolic-ref -- HEAD").arg(full_name).run()
    }

    /// Moves HEAD from one commit to another, and makes the index equal to a tree. The files stay.
    pub fn move_head(&self, from: ObjectId, to: ObjectId, staged: ObjectId) -> Result<()> {
        if from != to {
            self.git("update-ref -m kinflow HEAD").ids([to, from]).run()?;
        }
        self.git("read-tree --reset").ids([staged]).run()
    }

    /// Turns a checkout that is in the state `from` into one in the state `to`, on that branch.
    pub fn restore(&self, from: CheckoutState, to: CheckoutState, branch_ref: &str) -> Result<()> {
        // With the untracked files in the index, git removes those that `to` lacks.
        self.git("read-tree --reset").ids([from.files]).run()?;
        self.writing_files("read-tree --reset -u").ids([to.files]).run()?;
        self.set_ref(branch_ref, to.head)?;
        self.switch_head(branch_ref)?;
        self.move_head(to.head, to.head, to.staged)
    }

    /// Fails, with nothing changed, if it would overwrite anything that is not committed.
    pub fn fast_forward(&self, commit: ObjectId) -> Result<()> {
        // The user's config must not turn this into a squash or a stash.
        const MERGE: &str =
            "merge -q --ff-only --no-squash --no-autostash --no-overwrite-ignore --no-verify-signatures";
        self.writing_files(MERGE).ids([commit]).run()
    }
}
