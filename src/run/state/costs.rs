//! Where a run's money and time went.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use serde::Serialize;

use super::{AgentRow, AgentStatus, RunState};
use crate::agent::Usage;

/// What a run spent, by phase and by model, each in the order of first use.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Costs {
    /// Calls outside any phase are under the empty name.
    pub by_phase: Vec<CostRow>,
    /// Tokens that no model was named for are under the empty name.
    pub by_model: Vec<CostRow>,
}

/// What one phase or one model took.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CostRow {
    /// The phase's title, or the model's name.
    pub name: String,
    /// How many calls it had.
    pub steps: u64,
    /// What they spent.
    pub usage: Usage,
}

/// Kept apart from the rows, since an agent's subagents may use other models than it does.
#[derive(Clone, Debug, Default)]
pub(super) struct UsageByModel {
    rows: IndexMap<String, (u64, Usage)>,
    /// By call, the index of its latest model.
    current: HashMap<usize, usize>,
    counted: HashSet<(usize, usize)>,
}

impl UsageByModel {
    pub fn switch(&mut self, agent: usize, model: &str) -> usize {
        let entry = self.rows.entry(model.to_owned());
        let index = entry.index();
        entry.or_default().0 += u64::from(self.counted.insert((agent, index)));
        self.current.insert(agent, index);
        index
    }

    pub fn add(&mut self, agent: usize, usage: Usage) {
        let index = self.current.get(&agent).copied().unwrap_or_else(|| self.switch(agent, ""));
        self.rows[index].1 += usage;
    }
}

impl RunState {
    /// What the run spent, by phase and by model.
    pub fn costs(&self) -> Costs {
        let mut by_phase = IndexMap::<&str, (u64, Usage)>::new();
        for row in &self.agents {
            let (steps, usage) = by_phase.entry(row.phase.as_deref().unwrap_or_default()).or_default();
            *steps += 1;
            *usage += row.usage;
        }
        let row =
            |name: &str, &(steps, usage): &(u64, Usage)| CostRow { name: name.to_owned(), steps, usage };
        Costs {
            by_phase: by_phase.iter().map(|(name, spent)| row(name, spent)).collect(),
            by_model: self.models.rows.iter().map(|(name, spent)| row(name, spent)).collect(),
        }
    }

    /// The calls that spent most, the dearest first. Tokens decide where no price is known.
    pub fn dearest(&self, count: usize) -> Vec<&AgentRow> {
        self.top(count, |row| row.usage.total() > 0, |row| (row.usage.cost_usd, row.usage.total()))
    }

    /// The live calls that took longest, the slowest first.
    pub fn slowest(&self, count: usize) -> Vec<&AgentRow> {
        let took = |row: &AgentRow| row.took_ms(self.elapsed_ms);
        self.top(count, |row| row.status != AgentStatus::Replayed && took(row) > 0, took)
    }

    fn top<K: Ord>(
        &self,
        count: usize,
        qualifies: impl Fn(&AgentRow) -> bool,
        key: impl Fn(&AgentRow) -> K,
    ) -> Vec<&AgentRow> {
        let mut rows: Vec<_> = self.agents.iter().filter(|row| qualifies(row)).collect();
        rows.sort_by_key(|row| Reverse(key(row)));
        rows.truncate(count);
        rows
    }
}
