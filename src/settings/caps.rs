//! The limits of one run.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::CapChoices;
use crate::agent::Dollars;

/// The limits of one run. To reach one ends the run, and no script can catch that.
///
/// ```
/// # use std::sync::Arc;
/// # let mut runner = kinflow::Runner::new(".", Arc::new(kinflow::agent::Simulator::default()));
/// runner.caps.max_agents = 500;
/// runner.caps.timeout = std::time::Duration::from_secs(3600);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Caps {
    /// Agents in flight at once: 6 by default.
    pub max_parallel: usize,
    /// Agents that the run may start, subagents included: 64 by default. Replayed calls are free.
    pub max_agents: u64,
    /// Tokens in and out, over all agents. There is no limit by default.
    pub max_tokens: Option<u64>,
    /// What the run may cost, subagents included. There is no limit by default.
    // Left out when unset, since a stored approval holds a digest of this struct's JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_cost: Option<Dollars>,
    /// For the script's values: 512 by default.
    pub max_memory_mib: usize,
    /// For the whole run, less the time that it is paused, suspended or waiting for a person or a
    /// usage limit: 600 s by default.
    pub timeout: Duration,
    /// For script code that runs without waiting for an agent: 3 s by default.
    pub stall: Duration,
}

impl Default for Caps {
    fn default() -> Self {
        Self {
            max_parallel: 6,
            max_agents: 64,
            max_tokens: None,
            max_cost: None,
            max_memory_mib: 512,
            timeout: Duration::from_secs(600),
            stall: Duration::from_secs(3),
        }
    }
}

impl Caps {
    pub(crate) fn max_memory_bytes(&self) -> usize {
        self.max_memory_mib.saturating_mul(1 << 20)
    }
}

impl CapChoices {
    /// `caps`, but for those that are chosen here.
    pub fn over(&self, caps: Caps) -> Caps {
        Caps {
            max_parallel: self.max_parallel.unwrap_or(caps.max_parallel),
            max_agents: self.max_agents.unwrap_or(caps.max_agents),
            max_tokens: self.max_tokens.or(caps.max_tokens),
            max_cost: self.max_cost.or(caps.max_cost),
            max_memory_mib: self.max_memory.unwrap_or(caps.max_memory_mib),
            timeout: self.timeout.unwrap_or(caps.timeout),
            stall: self.stall.unwrap_or(caps.stall),
        }
    }
}

impl From<Caps> for CapChoices {
    fn from(caps: Caps) -> Self {
        Self {
            max_parallel: Some(caps.max_parallel),
            max_agents: Some(caps.max_agents),
            max_tokens: caps.max_tokens,
            max_cost: caps.max_cost,
            max_memory: Some(caps.max_memory_mib),
            timeout: Some(caps.timeout),
            stall: Some(caps.stall),
        }
    }
}
