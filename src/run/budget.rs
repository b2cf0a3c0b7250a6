//! A run's caps, what it has spent of them, and whether its agents may send requests now.

use std::sync::{Mutex, MutexGuard};

use tokio::sync::watch;

use super::Caps;
use super::ending::Ending;
use crate::agent::{Allowance, Dollars, Usage};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cap {
    Agents,
    Tokens,
    Cost,
    Time,
    Stall,
    Memory,
}

impl Cap {
    pub fn flag(self) -> &'static str {
        match self {
            Self::Agents => "--max-agents",
            Self::Tokens => "--max-tokens",
            Self::Cost => "--max-cost",
            Self::Time => "--timeout",
            Self::Stall => "--stall",
            Self::Memory => "--max-memory",
        }
    }

    /// The others interrupt script code, which cannot go on afterwards.
    pub fn can_be_raised_live(self) -> bool {
        matches!(self, Self::Agents | Self::Tokens | Self::Cost | Self::Time)
    }

    /// `caps`, with this cap as it is in `source`.
    pub fn copy(self, source: &Caps, caps: Caps) -> Caps {
        match self {
            Self::Agents => Caps { max_agents: source.max_agents, ..caps },
            Self::Tokens => Caps { max_tokens: source.max_tokens, ..caps },
            Self::Cost => Caps { max_cost: source.max_cost, ..caps },
            Self::Time => Caps { timeout: source.timeout, ..caps },
            Self::Stall => Caps { stall: source.stall, ..caps },
            Self::Memory => Caps { max_memory_mib: source.max_memory_mib, ..caps },
        }
    }

    /// As its flag takes it.
    pub fn value(self, caps: &Caps) -> String {
        match self {
            Self::Agents => caps.max_agents.to_string(),
            Self::Tokens => caps.max_tokens.unwrap_or_default().to_string(),
            Self::Cost => f64::from(caps.max_cost.unwrap_or_default()).to_string(),
            Self::Time => caps.timeout.as_secs_f64().to_string(),
            Self::Stall => caps.stall.as_secs_f64().to_string(),
            Self::Memory => caps.max_memory_mib.to_string(),
        }
    }

    /// Its value with its unit.
    pub fn amount(self, caps: &Caps) -> String {
        let value = self.value(caps);
        match self {
            Self::Agents => format!("{value} agents"),
            Self::Tokens => format!("{value} tokens"),
            Self::Cost => caps.max_cost.unwrap_or_default().to_string(),
            Self::Time | Self::Stall => format!("{value} s"),
            Self::Memory => format!("{value} MiB"),
        }
    }
}

/// Subagents count too.
pub struct Budget {
    state: Mutex<State>,
    /// True while the run is paused, by a person or at a cap.
    is_held: watch::Sender<bool>,
}

struct State {
    caps: Caps,
    agents: u64,
    usage: Usage,
    asks_at_caps: bool,
}

impl Budget {
    pub fn new(caps: Caps, asks_at_caps: bool) -> Self {
        let state = State { caps, agents: 0, usage: Usage::default(), asks_at_caps };
        Self { state: Mutex::new(state), is_held: watch::Sender::new(false) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        crate::lock(&self.state)
    }

    pub fn caps(&self) -> Caps {
        self.state().caps
    }

    pub fn set_caps(&self, caps: Caps) {
        self.state().caps = caps;
    }

    /// Whether a person will be asked to raise a cap that is reached.
    pub fn asks_at_caps(&self) -> bool {
        self.state().asks_at_caps
    }

    pub fn stop_asking(&self) {
        self.state().asks_at_caps = false;
    }

    /// Counts one more agent, unless a cap forbids it.
    pub fn admit_agent(&self) -> Result<(), Cap> {
        let mut state = self.state();
        let caps = &state.caps;
        match state.forbids_request(caps).or(state.has_reached(Cap::Agents, caps).then_some(Cap::Agents)) {
            Some(cap) => Err(cap),
            None => {
                state.agents += 1;
                Ok(())
            }
        }
    }

    /// Counts an agent that will send nothing until the cap is raised.
    pub fn admit_agent_past_cap(&self) {
        self.state().agents += 1;
    }

    pub fn is_past_agent_cap(&self) -> bool {
        let state = self.state();
        state.agents > state.caps.max_agents
    }

    /// The cap that forbids another request.
    pub fn forbids_request(&self) -> Option<Cap> {
        let state = self.state();
        state.forbids_request(&state.caps)
    }

    /// Whether `cap` would still stop the run under these caps. The clock is not this type's to judge.
    pub fn is_reached(&self, cap: Cap, caps: &Caps) -> bool {
        self.state().has_reached(cap, caps)
    }

    /// Fails if this usage has passed a cap, or cannot be held to one.
    pub fn spend(&self, usage: Usage) -> Result<(), Ending> {
        let mut state = self.state();
        state.usage += usage;
        if state.caps.max_tokens.is_some_and(|cap| state.usage.total() > cap) {
            return Err(Ending::Cap(Cap::Tokens));
        }
        match (state.caps.max_cost, state.usage.cost()) {
            (Some(cap), Some(cost)) if cost > cap => Err(Ending::Cap(Cap::Cost)),
            (Some(_), None) => Err(Ending::Fatal(
                "the run cannot keep to --max-cost, since an agent used a model with no known price; \
                 give it one under [prices] in your config"
                    .into(),
            )),
            _ => Ok(()),
        }
    }

    /// False once tokens have been used at an unknown price.
    pub fn knows_cost(&self) -> bool {
        self.state().usage.cost().is_some()
    }

    pub fn allowance(&self) -> Allowance {
        let state = self.state();
        Allowance {
            agents: state.caps.max_agents.saturating_sub(state.agents),
            tokens: state.caps.max_tokens.map(|cap| cap.saturating_sub(state.usage.total())),
            cost: state.caps.max_cost.map(|cap| cap.saturating_sub(state.cost())),
        }
    }

    /// The caps with as much of this one left as the run began with, and room for `waiting_agents`.
    pub fn raised(&self, cap: Cap, waiting_agents: u64) -> Caps {
        let state = self.state();
        let mut caps = state.caps;
        match cap {
            Cap::Agents => {
                let needed = state.agents.saturating_add(waiting_agents.max(1));
                caps.max_agents = caps.max_agents.saturating_mul(2).max(needed);
            }
            Cap::Tokens => {
                caps.max_tokens = caps.max_tokens.map(|cap| cap.saturating_add(state.usage.total()))
            }
            Cap::Cost => caps.max_cost = caps.max_cost.map(|cap| cap.saturating_add(state.cost())),
            Cap::Time => caps.timeout = caps.timeout.saturating_mul(2),
            Cap::Stall => caps.stall = caps.stall.saturating_mul(2),
            Cap::Memory => caps.max_memory_mib = caps.max_memory_mib.saturating_mul(2),
        }
        caps
    }

    pub fn hold_requests(&self, is_held: bool) {
        self.is_held.send_replace(is_held);
    }

    pub async fn until_released(&self) {
        // The sender lives as long as `self`, so this cannot fail.
        let _ = self.watch_holds().wait_for(|is_held| !is_held).await;
    }

    pub fn watch_holds(&self) -> watch::Receiver<bool> {
        self.is_held.subscribe()
    }
}

impl State {
    fn cost(&self) -> Dollars {
        self.usage.cost().unwrap_or_default()
    }

    fn has_reached(&self, cap: Cap, caps: &Caps) -> bool {
        match cap {
            Cap::Agents => self.agents >= caps.max_agents,
            Cap::Tokens => caps.max_tokens.is_some_and(|cap| self.usage.total() >= cap),
            Cap::Cost => caps.max_cost.is_some_and(|cap| self.cost() >= cap),
            Cap::Time | Cap::Stall | Cap::Memory => false,
        }
    }

    fn forbids_request(&self, caps: &Caps) -> Option<Cap> {
        [Cap::Tokens, Cap::Cost].into_iter().find(|&cap| self.has_reached(cap, caps))
    }
}
