//! Lets one agent at a time into a folder that several would edit. Those who wait hold no permit.

use std::collections::{HashMap, HashSet, VecDeque};

use super::Worktrees;
use super::call::Call;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum SharedFolder {
    /// Outside git, isolated agents have only the workspace.
    Workspace,
    Worktree(String),
}

impl SharedFolder {
    pub fn of(call: &Call, worktrees: &Worktrees) -> Option<Self> {
        let options = &call.shared.options;
        match options.isolated {
            false => None,
            true if worktrees.is_git() => options.worktree.clone().map(Self::Worktree),
            true => Some(Self::Workspace),
        }
    }
}

#[derive(Default)]
pub struct Turns {
    taken: HashSet<SharedFolder>,
    waiting: HashMap<SharedFolder, VecDeque<Call>>,
}

impl Turns {
    /// Hands the call back if the folder was free, and else keeps it.
    pub fn take(&mut self, folder: SharedFolder, call: Call) -> Option<Call> {
        if self.taken.insert(folder.clone()) {
            return Some(call);
        }
        self.waiting.entry(folder).or_default().push_back(call);
        None
    }

    /// Returns the call that has waited longest for the folder.
    pub fn give_up(&mut self, folder: &SharedFolder) -> Option<Call> {
        self.taken.remove(folder);
        self.waiting.get_mut(folder)?.pop_front()
    }
}
