//! What a run will cost at least, and what its script cost before.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;

use super::rehearsal::Rehearsal;
use crate::agent::{Dollars, Request, Usage};
use crate::frontend::outline::Outline;
use crate::run::{RunStore, Runner, Status, Workflow};

/// English and code take fewer, so the estimate stays below the bill.
const BYTES_PER_TOKEN: u64 = 5;
const RUNS_LOOKED_AT: usize = 50;

#[derive(Debug, Serialize)]
pub struct PlannedCost {
    /// How many calls have a prompt that no answer changes.
    pub known_prompts: u64,
    /// For sending each of those once, with all that they share read from the cache. Answers, tools
    /// and later turns come on top. None if a price is unknown.
    pub least_usd: Option<Dollars>,
    /// The latest run of the same script in this folder that came to a result.
    pub earlier: Option<EarlierCost>,
}

#[derive(Debug, Serialize)]
pub struct EarlierCost {
    pub run_id: String,
    /// With the answers that it replayed.
    pub agents: u64,
    pub usage: Usage,
}

pub fn planned(
    runner: &Runner,
    workflow: &Workflow,
    outline: &Outline,
    rehearsal: &Rehearsal,
) -> PlannedCost {
    let certain_lines = outline.certain_agent_lines(workflow.source());
    let paths = |is_wanted: &dyn Fn(&super::PlannedCall) -> bool| -> HashSet<&str> {
        rehearsal.live_agent_calls().filter(|call| is_wanted(call)).map(|call| call.path.as_str()).collect()
    };
    let before_any_answer = paths(&|call| call.certain);
    let certain_to_be_made =
        paths(&|call| rehearsal.notes.resumed_from.is_none() && certain_lines.contains(&call.line));
    let is_known = |request: &&Request| {
        let path = request.path.as_str();
        before_any_answer.contains(path)
            || (certain_to_be_made.contains(path) && !request.prompt.contains("[simulated]"))
    };
    let mut by_model = BTreeMap::<_, Vec<_>>::new();
    for request in rehearsal.notes.requests.iter().filter(is_known) {
        let texts = [request.setup.profile.prompt.as_str(), request.prompt.as_str()];
        by_model.entry(request.setup.chosen_model()).or_default().push(texts);
    }
    let known_prompts = by_model.values().map(Vec::len).sum::<usize>() as u64;
    let mut costs =
        by_model.into_iter().map(|(model, prompts)| runner.agent.cost_of(model, least_usage(prompts)));
    let least_usd = costs.try_fold(Dollars::ZERO, |sum, cost| Some(sum.saturating_add(cost?)));
    PlannedCost { known_prompts, least_usd, earlier: earlier(&runner.store(), workflow) }
}

/// Each item is a system prompt and a prompt. Sorted, each shares the most with the one before it.
fn least_usage(mut prompts: Vec<[&str; 2]>) -> Usage {
    fn bytes<'a>(texts: &'a [&str; 2]) -> impl Iterator<Item = u8> + 'a {
        texts.iter().flat_map(|text| text.bytes())
    }
    prompts.sort_unstable();
    let all: usize = prompts.iter().flatten().map(|text| text.len()).sum();
    let shared = |pair: &[[&str; 2]]| {
        bytes(&pair[0]).zip(bytes(&pair[1])).take_while(|(one, other)| one == other).count()
    };
    let repeated: usize = prompts.windows(2).map(shared).sum();
    Usage {
        cache_read_tokens: repeated as u64 / BYTES_PER_TOKEN,
        ..Usage::new(all as u64 / BYTES_PER_TOKEN, 0)
    }
}

fn earlier(store: &RunStore, workflow: &Workflow) -> Option<EarlierCost> {
    store.ids().ok()?.into_iter().take(RUNS_LOOKED_AT).find_map(|id| {
        let run = store.last_line(&id)?;
        let has_result = matches!(run.status, Status::Done | Status::Partial | Status::Failed);
        if run.info.simulated || !has_result || store.head(&id).ok()?.1?.source != workflow.source().text() {
            return None;
        }
        let mut usage = run.usage;
        usage += run.saved;
        Some(EarlierCost { run_id: id.to_string(), agents: run.agents.live + run.agents.replayed, usage })
    })
}

#[test]
fn a_shared_start_is_paid_for_once() {
    let brief = "x".repeat(1000);
    let prompts = [format!("{brief}aaaaa"), "b".repeat(500), format!("{brief}ccccc")];
    let usage = least_usage(prompts.iter().map(|prompt| ["", prompt.as_str()]).collect());
    assert_eq!((usage.input_tokens, usage.cache_read_tokens), (502, 200));
}
