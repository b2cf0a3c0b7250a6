//! Where the prompts of one run part, which is where a provider's cache is worth marking.
//!
//! A request is a chain of prefixes: its tools, its system prompt, and its prompt line by line. Each
//! is known by a hash of all that it holds, so the calls of a run form a tree, and a fork in the tree
//! is a part that several of them share.

mod prefixes;
#[cfg(feature = "network")]
mod sharing;

use std::sync::Mutex;

use foldhash::HashMap;

use super::Request;
use crate::lock;
use prefixes::{head_of, prefixes};

#[cfg(feature = "network")]
pub(super) use prefixes::Head;
#[cfg(feature = "network")]
pub(super) use sharing::{Claim, SharedParts};

/// The prompts that a run has sent, has queued, or made in its rehearsal.
#[derive(Debug, Default)]
pub struct PromptForecast {
    state: Mutex<State>,
    #[cfg(feature = "network")]
    written: tokio::sync::Notify,
}

#[derive(Debug, Default)]
struct State {
    /// The calls that are yet to be sent, by path.
    expected: HashMap<String, ExpectedCall>,
    sharers: HashMap<u64, Sharers>,
    #[cfg(feature = "network")]
    cache: sharing::KnownCache,
}

#[derive(Debug)]
struct ExpectedCall {
    prefixes: Vec<u64>,
    /// Whether the rehearsal made it too, so that the calls after it are likely known as well.
    #[cfg_attr(not(feature = "network"), expect(dead_code))]
    was_foreseen: bool,
}

/// The calls that begin with one prefix.
#[derive(Clone, Copy, Debug, Default)]
struct Sharers {
    all: u32,
    unsent: u32,
}

impl PromptForecast {
    /// Notes a call that is queued, or that a rehearsal made. It replaces what was noted for its path.
    pub fn add(&self, request: &Request) {
        let Request { setup, earlier, prompt, path, .. } = request;
        let goes_on = earlier.as_ref().is_some_and(|earlier| {
            !earlier.cut_off.is_empty() || earlier.thread.as_ref().is_some_and(|thread| !thread.is_empty())
        });
        let prefixes = (!goes_on).then(|| prefixes(head_of(setup), prompt).map(|(hash, _)| hash).collect());
        let mut state = lock(&self.state);
        let was_foreseen = state.forget(path).is_some();
        if let Some(prefixes) = prefixes {
            state.expect(path.clone(), ExpectedCall { prefixes, was_foreseen });
        }
    }
}

impl State {
    fn expect(&mut self, path: String, call: ExpectedCall) {
        for prefix in &call.prefixes {
            let sharers = self.sharers.entry(*prefix).or_default();
            sharers.all += 1;
            sharers.unsent += 1;
        }
        self.expected.insert(path, call);
    }

    fn forget(&mut self, path: &str) -> Option<ExpectedCall> {
        let call = self.expected.remove(path)?;
        for prefix in &call.prefixes {
            match self.sharers.get_mut(prefix) {
                Some(sharers) if sharers.all > 1 => {
                    *sharers = Sharers { all: sharers.all - 1, unsent: sharers.unsent - 1 }
                }
                _ => _ = self.sharers.remove(prefix),
            }
        }
        Some(call)
    }
}
