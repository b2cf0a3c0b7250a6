//! Carrying commits and edits between repositories on different machines.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::index::copy_index;
use super::{CheckoutState, GitError, ObjectId, Repository, Result, remove_folder};

/// What a checkout that borrows another repository's objects is to hold.
pub(crate) struct BorrowedCheckout<'a> {
    pub folder: &'a Path,
    /// Outlives `.git`, so that files which stay the same are not written again. No agent may reach it.
    pub saved_index: &'a Path,
    pub refs: &'a [(String, ObjectId)],
    /// The full name of the branch that HEAD is on.
    pub head_ref: Option<&'a str>,
    pub state: CheckoutState,
}

/// For `--stdin`: what leads to `tips` and to none of `known`.
fn revisions(tips: &[ObjectId], known: &[ObjectId]) -> String {
    tips.iter().map(|tip| format!("{tip}\n")).chain(known.iter().map(|id| format!("^{id}\n"))).collect()
}

impl Repository {
    /// The objects that `tip` has and `known` lack. It stops at `limit` bytes.
    pub fn pack(&self, tip: ObjectId, known: &[ObjectId], limit: usize) -> Result<Vec<u8>> {
        self.git("pack-objects --revs --stdout -q").input(revisions(&[tip], known)).output_up_to(limit)
    }

    pub fn unpack(&self, pack: &[u8]) -> Result<()> {
        self.git("unpack-objects -q").input(pack).run()
    }

    /// The commits of `known`'s history that the rest of `tip`'s builds on.
    pub fn boundary(&self, tip: ObjectId, known: &[ObjectId]) -> Result<Vec<ObjectId>> {
        let commits = self.git("rev-list --boundary --stdin").input(revisions(&[tip], known)).text()?;
        commits.lines().filter_map(|line| line.strip_prefix('-')).map(str::parse).collect()
    }

    /// A commit that a ref has pointed at, and that none of `known` contains.
    pub fn commit_in_reflogs(&self, known: &[ObjectId]) -> Result<Option<ObjectId>> {
        let commits = self.git("rev-list -1 --reflog --stdin").input(revisions(&[], known)).text()?;
        commits.lines().next().map(str::parse).transpose()
    }

    /// Gets these commits from the remotes, unless they are here.
    pub fn fetch(&self, commits: &[ObjectId]) -> Result<()> {
        let missing =
            || commits.iter().copied().filter(|&commit| !self.has_object(commit)).collect::<Vec<_>>();
        if missing().is_empty() {
            return Ok(());
        }
        let mut failure = self.git("fetch --quiet --all").run().err();
        // A clone of one branch gets no other unless it asks for the commit itself.
        for remote in self.git("remote").text()?.lines() {
            let wanted = missing();
            if !wanted.is_empty() {
                failure = failure.or(self.git("fetch --quiet --").arg(remote).ids(wanted).run().err());
            }
        }
        let cause = failure.map_or_else(|| "it has no remote".to_owned(), |failure| failure.to_string());
        missing().first().map_or(Ok(()), |&commit| Err(GitError::NotFetched { commit, cause }))
    }

    /// `tree` with these files of the checkout in it, even if git ignores them.
    pub fn tree_with_files(&self, tree: ObjectId, paths: &[PathBuf]) -> Result<ObjectId> {
        self.store_files(tree, paths.iter().map(|path| (&**path, None)))
    }

    pub fn tree_without(&self, tree: ObjectId, paths: &[PathBuf]) -> Result<ObjectId> {
        self.edit_tree(tree, paths.iter().map(|path| (&**path, None)))
    }

    /// Changes the checkout's files as from one tree to another, or fails and changes none.
    pub fn apply_changes(&self, from: ObjectId, to: ObjectId) -> Result<()> {
        match self.git("diff-tree -p --binary --full-index").ids([from, to]).output()? {
            patch if patch.is_empty() => Ok(()),
            patch => self.git("apply --whitespace=nowarn").converting_files().input(patch).run(),
        }
    }

    /// Makes a folder a repository of its own that borrows this one's objects, so that nothing done
    /// there reaches this one. Nothing that the folder held outlives this.
    pub fn lend_to(&self, checkout: &BorrowedCheckout<'_>) -> Result<()> {
        let (own, state) = (checkout.folder.join(".git"), checkout.state);
        remove_folder(&own)?;
        let mut options = git2::RepositoryInitOptions::new();
        options.external_template(false).object_format(self.library.object_format());
        git2::Repository::init_opts(checkout.folder, &options)?;
        fs::write(
            own.join("objects/info/alternates"),
            self.common_folder().join("objects").as_os_str().as_bytes(),
        )?;
        let refs: String = checkout.refs.iter().map(|(name, id)| format!("{id} {name}\n")).collect();
        fs::write(own.join("packed-refs"), refs)?;
        if self.common_folder().join("shallow").exists() {
            fs::copy(self.common_folder().join("shallow"), own.join("shallow"))?;
        }

        let borrower = Self::at(checkout.folder, self.confine)?;
        match checkout.head_ref {
            Some(name) => borrower.set_ref(name, state.head).and_then(|()| borrower.switch_head(name))?,
            None => borrower.set_ref("HEAD", state.head)?,
        }
        let index = borrower.index_file();
        copy_index(checkout.saved_index, &index)?;
        borrower.writing_files("read-tree --reset -u").with_index(&index).ids([state.files]).run()?;
        borrower.git("clean -ffdxq").run()?;
        copy_index(&index, checkout.saved_index)?;
        if state.staged == state.files {
            Ok(())
        } else {
            borrower.move_head(state.head, state.head, state.staged)
        }
    }
}
