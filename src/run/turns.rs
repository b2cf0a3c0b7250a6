//! Lets one step at a time into a thread, or a folder that several would edit, in the order that the
//! script made the calls. Those who wait hold no permit.

use std::collections::{HashMap, VecDeque};

use super::Worktrees;
use super::call::{Call, Tree};
use crate::exec::CallId;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Resource {
    Thread(String),
    Worktree(String),
    /// Outside git, isolated agents have only the workspace.
    Workspace,
}

/// A call runs once it is first in the line of each resource that it needs. All lines keep one order,
/// so no two calls can wait for each other.
#[derive(Default)]
pub struct Turns {
    lines: HashMap<Resource, VecDeque<CallId>>,
    resources: HashMap<CallId, Vec<Resource>>,
    waiting: HashMap<CallId, Call>,
}

impl Turns {
    /// Whether the call may have to wait for a turn.
    pub fn apply_to(call: &Call) -> bool {
        call.shared.tree != Tree::None || call.shared.thread.is_some()
    }

    /// Hands the call back if it is its turn, and else keeps it.
    pub fn enter(&mut self, call: Call, worktrees: &Worktrees) -> Result<Call, &mut Call> {
        let folder = match &call.shared.tree {
            // A package keeps its writers apart from its readers, which may overlap.
            _ if call.shared.options.policy.read_only => None,
            Tree::None => None,
            _ if !worktrees.is_git() => Some(Resource::Workspace),
            Tree::Own => None,
            Tree::Named(name) => Some(Resource::Worktree(name.clone())),
        };
        let resources: Vec<_> =
            folder.into_iter().chain(call.shared.thread.clone().map(Resource::Thread)).collect();
        for resource in &resources {
            self.lines.entry(resource.clone()).or_default().push_back(call.id);
        }
        self.resources.insert(call.id, resources);
        if self.is_first(call.id) { Ok(call) } else { Err(self.waiting.entry(call.id).or_insert(call)) }
    }

    /// Returns the calls whose turn comes now that this one has ended.
    pub fn leave(&mut self, id: CallId) -> Vec<Call> {
        let mut next = Vec::new();
        for resource in self.resources.remove(&id).unwrap_or_default() {
            let Some(line) = self.lines.get_mut(&resource) else { continue };
            if let Some(place) = line.iter().position(|other| *other == id) {
                line.remove(place);
            }
            next.extend(line.front());
        }
        next.retain(|id| self.is_first(*id));
        next.iter().filter_map(|id| self.waiting.remove(id)).collect()
    }

    pub fn waiting(&self) -> impl Iterator<Item = &Call> {
        self.waiting.values()
    }

    /// Takes out a call that waits. It must still [leave](Self::leave).
    pub fn withdraw(&mut self, id: CallId) -> Option<Call> {
        self.waiting.remove(&id)
    }

    fn is_first(&self, id: CallId) -> bool {
        let mut lines =
            self.resources.get(&id).into_iter().flatten().filter_map(|needed| self.lines.get(needed));
        lines.all(|line| line.front() == Some(&id))
    }
}
