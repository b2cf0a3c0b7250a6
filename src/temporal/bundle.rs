//! A checkout as git objects, and a bundle of those that a worker cannot fetch.

use serde::{Deserialize, Serialize};

use super::payloads::LARGEST_PAYLOAD;
use super::{Result, TemporalError};
use crate::git::{CheckoutState, OWN_REFS, ObjectId, Repository, Status};

/// Full names and targets.
pub type Refs = Vec<(String, ObjectId)>;

/// Goes before the pack, on a line of its own.
#[derive(Serialize, Deserialize)]
struct Manifest {
    /// The commits that the pack builds on.
    needs: Vec<ObjectId>,
    /// So that an agent can say `git diff main`.
    refs: Refs,
}

/// Changes neither the index nor any ref.
pub fn capture(repository: &Repository, status: &Status) -> Result<CheckoutState> {
    let submodules =
        repository.index_entries()?.into_iter().filter(|entry| entry.submodule_commit().is_some());
    let nested = status.nested_repositories.iter().map(|path| path.components().collect());
    match submodules.map(|entry| entry.path).chain(nested).next() {
        Some(path) => Err(TemporalError::Submodule(path)),
        None => Ok(repository.capture(status)?),
    }
}

/// Uncommitted changes, and commits that no remote has. Where there is no remote, the workers'
/// clones are of this very repository, and they fetch HEAD from it.
pub fn pack(repository: &Repository, state: CheckoutState) -> Result<Vec<u8>> {
    let is_sent =
        |name: &str| ["refs/heads/", "refs/remotes/", "refs/tags/"].iter().any(|kind| name.starts_with(kind));
    let mut refs = repository.user_refs()?;
    refs.retain(|(name, _)| is_sent(name) && !name.contains(OWN_REFS));
    let has_remote = refs.iter().any(|(name, _)| name.starts_with("refs/remotes/"));
    let fetchable = refs.iter().filter(|(name, _)| !has_remote || name.starts_with("refs/remotes/"));
    let tip = repository.commit_state(state, "Uncommitted changes")?;
    let needs = repository.boundary(tip, &fetchable.map(|(_, id)| *id).collect::<Vec<_>>())?;
    // Leaving out what other branches hold would rely on the worker's having those too.
    let pack = repository.pack(tip, &needs, LARGEST_PAYLOAD + 1)?;
    Ok([serde_json::to_vec(&Manifest { needs, refs })?, pack].join(&b'\n'))
}

/// Gives a worker's clone all the objects of a bundle. Returns those of the run's refs that the
/// clone can serve.
pub fn unpack(clone: &Repository, bundle: &[u8]) -> Result<Refs> {
    let (manifest, pack) = bundle.split_at(memchr::memchr(b'\n', bundle).map_or(0, |end| end + 1));
    let Manifest { needs, mut refs } = serde_json::from_slice(manifest)?;
    clone.fetch(&needs).map_err(|cause| TemporalError::NotFetched(clone.folder().to_owned(), cause))?;
    clone.unpack(pack)?;
    refs.retain(|(_, id)| clone.has_object(*id));
    Ok(refs)
}
