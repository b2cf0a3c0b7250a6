//! A checkout as git objects, and the trip of those that a worker cannot fetch.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Result;
use super::git::{Git, Id, copy_index};

/// All that `git status` compares.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct State {
    pub head: Id,
    /// The tree of the index.
    pub staged: Id,
    /// The tree of the files, tracked or not, but for the ignored ones.
    pub files: Id,
}

/// Goes before the pack, on a line of its own.
#[derive(Serialize, Deserialize)]
struct Manifest {
    /// The commits that the pack builds on.
    needs: Vec<Id>,
    /// So that an agent can say `git diff main`.
    references: BTreeMap<String, Id>,
}

impl State {
    /// Changes neither the index nor any ref.
    pub fn capture(git: &Git) -> Result<Self> {
        let head =
            git.id(&["rev-parse", "--verify", "HEAD"]).map_err(|_| "it has no commit yet; commit first")?;
        let scratch = tempfile::tempdir().map_err(|error| error.to_string())?;
        let copy = scratch.path().join("index");
        copy_index(&git.path_of("index")?, &copy)?;
        let git = git.with_index(copy);
        // An index with conflicts has no tree.
        let staged = git.id(&["write-tree"]).or_else(|_| git.id(&["rev-parse", "HEAD^{tree}"]))?;
        // Before as well as after, since `add` would run git in a submodule, with that one's config.
        refuse_submodules(&git)?;
        git.text(&["add", "--all"])?;
        refuse_submodules(&git)?;
        Ok(Self { head, staged, files: git.id(&["write-tree"])? })
    }

    /// A commit of the files that leads to the other two.
    pub fn as_commit(&self, git: &Git) -> Result<Id> {
        git.commit(
            &self.files,
            &git.commit(&self.staged, &self.head, "Staged changes")?,
            "Uncommitted changes",
        )
    }
}

fn refuse_submodules(git: &Git) -> Result<()> {
    let entries = git.text(&["ls-files", "--stage"])?;
    match entries.lines().find_map(|entry| entry.strip_prefix("160000 ")?.split_once('\t')) {
        Some((_, path)) => {
            Err(format!("{path} is a submodule or a repository of its own, and those do not travel"))
        }
        None => Ok(()),
    }
}

/// Uncommitted changes, and commits that no remote has. Where there is no remote, the workers'
/// clones are of this very repository, and they fetch HEAD from it.
pub fn pack(git: &Git, state: &State) -> Result<Vec<u8>> {
    let listed = git.text(&[
        "for-each-ref",
        "--format=%(objectname) %(refname)",
        "refs/heads",
        "refs/remotes",
        "refs/tags",
    ])?;
    let references: BTreeMap<String, Id> = (listed.lines().filter_map(|line| line.split_once(' ')))
        .filter(|(_, name)| !name.contains("/kin-wf/"))
        .filter_map(|(id, name)| Some((name.to_owned(), id.to_owned().try_into().ok()?)))
        .collect();
    let has_remote = references.keys().any(|name| name.starts_with("refs/remotes/"));
    let is_fetchable = |name: &str| !has_remote || name.starts_with("refs/remotes/");
    let fetchable =
        references.iter().filter(|(name, _)| is_fetchable(name)).map(|(_, id)| format!("^{id}\n"));
    let revisions = format!("{}\n{}", state.as_commit(git)?, fetchable.collect::<String>());

    let commits = git.text_from(&["rev-list", "--boundary", "--stdin"], revisions.as_bytes())?;
    let needs = commits.lines().filter_map(|line| line.strip_prefix('-')?.to_owned().try_into().ok());
    let manifest = Manifest { needs: needs.collect(), references };
    // Leaving out what other branches hold would rely on the worker's having those too.
    let tip = revisions.lines().next().unwrap_or_default();
    let left_out: String = manifest.needs.iter().map(|id| format!("^{id}\n")).collect();
    let mut shipment = serde_json::to_vec(&manifest).map_err(|error| error.to_string())?;
    shipment.push(b'\n');
    shipment.append(&mut git.pack(&format!("{tip}\n{left_out}"))?);
    Ok(shipment)
}

/// Gives a worker's clone all the objects of a shipment. Returns those of the run's refs that the
/// clone can serve, as a `packed-refs` file.
pub fn unpack(clone: &Git, shipment: &[u8]) -> Result<String> {
    let (manifest, pack) = shipment.split_at(memchr::memchr(b'\n', shipment).map_or(0, |end| end + 1));
    let Manifest { needs, references } =
        serde_json::from_slice(manifest).map_err(|error| error.to_string())?;
    fetch(clone, &needs)?;
    clone.unpack(pack)?;
    let present = clone.present(references.values())?;
    let usable = references.iter().filter(|(_, id)| present.contains(id));
    Ok(usable.map(|(name, id)| format!("{id} {name}\n")).collect())
}

fn fetch(clone: &Git, commits: &[Id]) -> Result<()> {
    let missing = || -> Result<Vec<&str>> {
        let present = clone.present(commits.iter())?;
        Ok(commits.iter().filter(|id| !present.contains(id)).map(|id| &**id).collect())
    };
    if missing()?.is_empty() {
        return Ok(());
    }
    let mut failure = clone.text(&["fetch", "--quiet", "--all"]).err();
    // A clone of one branch gets no other unless it asks for the commit itself.
    for remote in clone.text(&["remote"])?.lines() {
        let wanted = missing()?;
        if !wanted.is_empty() {
            failure = failure.or(clone.text(&[&["fetch", "--quiet", "--", remote], &*wanted].concat()).err());
        }
    }
    let Some(commit) = missing()?.first().copied() else { return Ok(()) };
    Err(format!(
        "the clone {} cannot fetch commit {commit} ({}); push it to a remote that the workers have",
        clone.root.display(),
        failure.as_deref().unwrap_or("it has no remote")
    ))
}
