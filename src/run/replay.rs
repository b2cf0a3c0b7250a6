//! Which recorded answer serves which call, and when. docs/resume.md states the rules.
//!
//! An entry's index is its place in the order that results reached the script.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, VecDeque};
use std::hash::BuildHasher;
use std::io::{self, Write};
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::artifacts::same_but_for_run_ids;
use super::call::{Call, Claimant, Miss};
use super::journal::{EntryKind, Hash, Recorded, escaped};
use crate::agent::tools::{Mode, Workspace};

const NONE: u32 = u32::MAX;

type Reason = Cow<'static, str>;

pub struct Replay {
    pub recorded: Recorded,
    workspace: Arc<Workspace>,
    mode: Mode,
    is_simulated: bool,
    hasher: RandomState,
    /// The first entry at each path.
    by_path: HashTable<u32>,
    next_at_path: Vec<u32>,
    is_claimed: Vec<bool>,
    /// Calls that have claimed the entry under their key, and wait for its turn.
    claims: Claims,
    /// Built for the first call that has no entry under its key.
    loans: Option<Loans>,
    /// Entries that could not serve their own calls, while those calls are live.
    reruns: BTreeSet<usize>,
}

/// A recorded answer whose turn has come.
pub struct Release {
    pub claimant: Claimant,
    pub index: usize,
    /// The call's path, if the entry was recorded under another.
    pub borrowed_for: Option<String>,
}

/// Most claims come in the recorded order, and a queue is much quicker than a tree.
struct Claims {
    ascending: VecDeque<(usize, Claimant)>,
    others: BTreeMap<usize, Claimant>,
}

struct Loans {
    groups: HashMap<Hash, Group>,
    next_with_hash: Vec<u32>,
    /// The next entry of each group that has borrowers.
    offers: BinaryHeap<Reverse<u32>>,
}

/// The entries that share a hash, and the calls that wait to borrow one.
struct Group {
    next: u32,
    borrowers: VecDeque<Call>,
    /// Why the latest of its entries could not be lent.
    refusal: Option<Reason>,
}

impl Replay {
    pub fn new(recorded: Recorded, workspace: Arc<Workspace>, mode: Mode, is_simulated: bool) -> Self {
        let count = recorded.entries.len();
        let hasher = RandomState::default();
        let mut by_path = HashTable::with_capacity(count);
        let mut next_at_path = vec![NONE; count];
        let path_of = |index: &u32| recorded.path(*index as usize);
        for index in (0..count as u32).rev() {
            let path = path_of(&index);
            let rehash = |other: &u32| hasher.hash_one(path_of(other));
            let slot = by_path.entry(hasher.hash_one(path), |other| path_of(other) == path, rehash);
            next_at_path[index as usize] = std::mem::replace(slot.or_insert(NONE).into_mut(), index);
        }
        // Room that goes unused costs nothing, while growing would touch three times the memory.
        let claims = Claims { ascending: VecDeque::with_capacity(count), others: BTreeMap::new() };
        let (loans, reruns) = Default::default();
        let is_claimed = vec![false; count];
        Self {
            recorded,
            workspace,
            mode,
            is_simulated,
            hasher,
            by_path,
            next_at_path,
            is_claimed,
            claims,
            loans,
            reruns,
        }
    }

    /// Copies every entry that can still matter, so that the new journal stands alone. What can
    /// never be replayed only matters as the latest word under its key.
    pub fn carry(&self, to: &mut impl Write) -> io::Result<()> {
        let entries = &self.recorded.entries;
        let mut is_kept = vec![true; entries.len()];
        for &first in self.by_path.iter().filter(|&&first| self.next_at_path[first as usize] != NONE) {
            let mut seen = foldhash::HashSet::default();
            for index in self.at_path_from(first) {
                let is_latest = seen.insert(self.recorded.hash(index));
                is_kept[index] = is_latest || self.may_ever_serve(index);
            }
        }
        self.recorded.carry((0..entries.len()).filter(|&index| is_kept[index]), to)
    }

    fn may_ever_serve(&self, index: usize) -> bool {
        self.recorded.entries[index].kind != EntryKind::Failure
            && self.recorded.terms(index).is_none_or(|terms| terms.never.is_none() && !terms.footprint.wrote)
    }

    /// Keeps the call if a recorded answer may serve it, and hands it back if it must run live.
    pub fn offer(&mut self, call: Call) -> Option<Call> {
        let mut unusable = None;
        let mut at = self.first_at_path(&call);
        while at != NONE {
            let index = at as usize;
            if self.recorded.hash(index) == call.hash && !self.is_claimed[index] {
                match self.check(index, &call) {
                    Ok(()) => {
                        self.is_claimed[index] = true;
                        self.claims.push(index, call.into());
                        return None;
                    }
                    Err(reason) => drop(unusable.get_or_insert((index, reason))),
                }
            }
            at = self.next_at_path[index];
        }
        if let Some((index, reason)) = unusable {
            self.reruns.insert(index);
            return Some(missed(call, reason, Some(index)));
        }
        if let Some(reason) = call.shared.never_replayed {
            return Some(missed(call, reason.into(), None));
        }
        self.queue_to_borrow(call)
    }

    fn queue_to_borrow(&mut self, call: Call) -> Option<Call> {
        let loans = self.loans.get_or_insert_with(|| Loans::new(&self.recorded));
        let Some(group) = loans.groups.get_mut(&call.hash) else {
            let reason = self.what_changed(&call);
            return Some(missed(call, reason.into(), None));
        };
        if group.next == NONE {
            return Some(missed(call, group.reason(), None));
        }
        if group.borrowers.is_empty() {
            loans.offers.push(Reverse(group.next));
        }
        group.borrowers.push_back(call);
        None
    }

    /// The earliest recorded of the calls now waiting. Call it only while the script is idle.
    /// Calls that turn out to have nothing to borrow are handed to `run_live`.
    ///
    /// An entry is lent only when nothing that came before it is still open, since until then the
    /// call that it was recorded for may yet be made.
    pub fn release(&mut self, mut run_live: impl FnMut(Call)) -> Option<Release> {
        while let Some(&Reverse(offer)) = self.loans.as_ref().and_then(|loans| loans.offers.peek()) {
            let index = offer as usize;
            let earliest_open = self.claims.first().into_iter().chain(self.reruns.first().copied()).min();
            let is_own_call_known = self.is_claimed[index] || self.reruns.contains(&index);
            if !is_own_call_known && earliest_open.is_some_and(|open| open < index) {
                break;
            }
            if let Some(mut call) = self.lend(index, &mut run_live) {
                let borrowed_for = Some(std::mem::take(&mut call.request.path));
                return Some(Release { claimant: call.into(), index, borrowed_for });
            }
        }
        self.claims.pop().map(|(index, claimant)| Release { claimant, index, borrowed_for: None })
    }

    /// Takes the top offer, and moves its group on to the next entry.
    fn lend(&mut self, index: usize, run_live: &mut impl FnMut(Call)) -> Option<Call> {
        let hash = self.recorded.hash(index);
        let verdict = match self.is_claimed[index] {
            true => Err(None),
            false => {
                self.check(index, self.loans.as_ref()?.groups.get(&hash)?.borrowers.front()?).map_err(Some)
            }
        };
        let loans = self.loans.as_mut()?;
        loans.offers.pop();
        let group = loans.groups.get_mut(&hash)?;
        group.next = loans.next_with_hash[index];
        let borrower = match verdict {
            Ok(()) => {
                self.is_claimed[index] = true;
                group.borrowers.pop_front()
            }
            Err(refusal) => {
                group.refusal = refusal.or(group.refusal.take());
                None
            }
        };
        if group.next == NONE {
            let reason = group.reason();
            std::mem::take(&mut group.borrowers)
                .into_iter()
                .for_each(|call| run_live(missed(call, reason.clone(), None)));
        } else if !group.borrowers.is_empty() {
            loans.offers.push(Reverse(group.next));
        }
        borrower
    }

    /// Says that the script has the answer of a call that ran in place of this entry.
    pub fn rerun_is_over(&mut self, index: usize) {
        self.reruns.remove(&index);
    }

    fn check(&self, index: usize, call: &Call) -> Result<(), Reason> {
        match self.recorded.entries[index].kind {
            EntryKind::Failure => return Err("it failed".into()),
            EntryKind::Simulated if !self.is_simulated => return Err("its answer was simulated".into()),
            _ if let Some(reason) = call.shared.never_replayed => return Err(reason.into()),
            _ => {}
        }
        let Some(terms) = self.recorded.terms(index) else { return Ok(()) };
        match terms.never {
            Some(reason) => Err(reason.into()),
            None => {
                self.workspace.check(&terms.footprint, self.mode).map_err(|stale| stale.to_string().into())
            }
        }
    }

    fn what_changed(&self, call: &Call) -> &'static str {
        match self.at_path_from(self.first_at_path(call)).next() {
            None => "no earlier run finished this call",
            Some(index)
                if same_but_for_run_ids(&self.recorded.record(index).prompt, &call.request.prompt) =>
            {
                "its profile, model or schema, or an artifact that it names, changed"
            }
            Some(_) => "its prompt changed",
        }
    }

    fn first_at_path(&self, call: &Call) -> u32 {
        let path = escaped(&call.request.path);
        let is_at_path = |index: &u32| self.recorded.path(*index as usize) == &*path;
        self.by_path.find(self.hasher.hash_one(&*path), is_at_path).copied().unwrap_or(NONE)
    }

    fn at_path_from(&self, first: u32) -> impl Iterator<Item = usize> {
        let some = |index: u32| (index != NONE).then_some(index as usize);
        std::iter::successors(some(first), move |&index| some(self.next_at_path[index]))
    }
}

pub const IN_WORKTREE: &str = "it works in a worktree";

fn missed(mut call: Call, reason: Reason, reruns: Option<usize>) -> Call {
    call.miss = Some(Box::new(Miss { reason, reruns }));
    call
}

impl Claims {
    fn push(&mut self, index: usize, claimant: Claimant) {
        if self.ascending.back().is_none_or(|(latest, _)| *latest < index) {
            self.ascending.push_back((index, claimant));
        } else {
            self.others.insert(index, claimant);
        }
    }

    fn first(&self) -> Option<usize> {
        let queued = self.ascending.front().map(|(index, _)| *index);
        queued.into_iter().chain(self.others.keys().next().copied()).min()
    }

    fn pop(&mut self) -> Option<(usize, Claimant)> {
        let first = self.first()?;
        self.ascending.pop_front_if(|(index, _)| *index == first).or_else(|| self.others.pop_first())
    }
}

impl Loans {
    fn new(recorded: &Recorded) -> Self {
        let mut groups = HashMap::<Hash, Group>::default();
        let mut next_with_hash = vec![NONE; recorded.entries.len()];
        for index in (0..recorded.entries.len()).rev() {
            let group = groups.entry(recorded.hash(index)).or_insert(Group {
                next: NONE,
                borrowers: VecDeque::new(),
                refusal: None,
            });
            next_with_hash[index] = std::mem::replace(&mut group.next, index as u32);
        }
        Self { groups, next_with_hash, offers: BinaryHeap::new() }
    }
}

impl Group {
    fn reason(&self) -> Reason {
        self.refusal.clone().unwrap_or("each recorded answer to this prompt serves another call".into())
    }
}
