//! Chooses where a conversation marks the cache, and lets one request write a part before others read it.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::prefixes::{Head, Place, prefixes};
use super::{ExpectedCall, PromptForecast, State};
use crate::agent::wire::CacheMarks;
use crate::lock;

/// Providers keep no prefix below 512 tokens.
const SMALLEST_ENTRY: usize = 1800;
/// A shorter part is not worth one of a request's four marks, or a wait.
const SMALLEST_PART: usize = 256;
/// The fourth is for the end of the conversation.
const SHARED_MARKS: usize = 3;
const LONGEST_HOLD: Duration = Duration::from_secs(5);
/// How long a provider keeps an entry after its last use.
const ENTRY_LIFE: Duration = Duration::from_secs(300);
/// Writing costs a quarter more than plain input, and reading saves about nineteen twentieths of it.
/// So it pays to write if a later request is more likely than 0.25 in 1.2.
const BREAK_EVEN: f32 = 0.21;
/// The agents of a fan-out are much alike, so one that answers is enough to go by, until one goes on.
const WEIGHT_OF_NEWEST: f32 = 0.6;

/// What this run has put in the provider's cache, and what its conversations did.
#[derive(Debug, Default)]
pub(super) struct KnownCache {
    entries: HashMap<u64, Entry>,
    /// By shared prefix and number of the request: how likely it is that another request follows.
    going_on: HashMap<(u64, u32), f32>,
}

#[derive(Debug)]
struct Entry {
    /// The cache matches whole blocks, so a reader must part its prompt just as the writer did.
    cuts: Vec<usize>,
    is_written: bool,
    used_at: Instant,
}

/// The parts that one conversation shares with others.
#[derive(Debug, Default)]
pub(crate) struct SharedParts {
    pub cuts: Vec<usize>,
    /// In order.
    marked: Vec<(u64, Place)>,
}

/// The entries that a request is about to write. Others wait for them until this is dropped.
pub(crate) struct Claim<'a> {
    forecast: &'a PromptForecast,
    prefixes: Vec<u64>,
}

/// A prefix after which fewer calls go the same way.
#[derive(Clone, Copy)]
struct Fork {
    prefix: u64,
    place: Place,
    bytes: usize,
    unsent: u32,
}

impl PromptForecast {
    /// Chooses the marks of a conversation's first request. `head_bytes` are the sizes of its tools and
    /// its system prompt. If `may_hold`, it first waits for any request that is writing what it would read.
    pub(crate) async fn share(
        &self,
        path: &str,
        (head, head_bytes): (Head, [usize; 2]),
        prompt: &str,
        may_hold: bool,
    ) -> (SharedParts, Claim<'_>) {
        let chain: Vec<_> = prefixes(head, prompt).collect();
        let own = || chain.iter().map(|(prefix, _)| *prefix).collect();
        let mut was_foreseen = false;
        {
            let mut state = lock(&self.state);
            was_foreseen |= state.forget(path).is_some_and(|call| call.was_foreseen);
            state.expect(path.to_owned(), ExpectedCall { prefixes: own(), was_foreseen });
        }
        // Subagents that were started together get to say what they will send.
        tokio::task::yield_now().await;
        let deadline = tokio::time::Instant::now() + if may_hold { LONGEST_HOLD } else { Duration::ZERO };
        loop {
            let written = self.written.notified();
            {
                let mut state = lock(&self.state);
                let is_being_written = |(prefix, _): &(u64, Place)| {
                    state.cache.entries.get(prefix).is_some_and(|entry| !entry.is_written)
                };
                if tokio::time::Instant::now() >= deadline || !chain.iter().any(is_being_written) {
                    state.count_as_sent(path);
                    let forks = state.forks(&chain, head_bytes, prompt);
                    let (parts, prefixes) = state.cache.choose(&forks, was_foreseen, prompt);
                    return (parts, Claim { forecast: self, prefixes });
                }
            }
            let _ = tokio::time::timeout_at(deadline, written).await;
        }
    }

    /// Whether the end of a conversation's request is worth writing, by what others like it went on to do.
    pub(crate) fn expects_request_after(&self, parts: &SharedParts, request: u32) -> bool {
        let state = lock(&self.state);
        let known =
            parts.marked.iter().rev().find_map(|(prefix, _)| state.cache.going_on.get(&(*prefix, request)));
        known.is_none_or(|likelihood| *likelihood > BREAK_EVEN)
    }

    pub(crate) fn note_reply(&self, parts: &SharedParts, request: u32, goes_on: bool) {
        let cache = &mut lock(&self.state).cache;
        for (prefix, _) in &parts.marked {
            let likelihood = cache.going_on.entry((*prefix, request)).or_insert(0.5);
            *likelihood += WEIGHT_OF_NEWEST * (f32::from(goes_on) - *likelihood);
            cache.entries.entry(*prefix).and_modify(|entry| entry.used_at = Instant::now());
        }
    }
}

impl State {
    fn count_as_sent(&mut self, path: &str) {
        for prefix in self.expected.remove(path).into_iter().flat_map(|call| call.prefixes) {
            self.sharers.entry(prefix).and_modify(|sharers| sharers.unsent -= 1);
        }
    }

    fn forks(&self, chain: &[(u64, Place)], [tools, system]: [usize; 2], prompt: &str) -> Vec<Fork> {
        let sharers = |at: usize| {
            chain.get(at).and_then(|(prefix, _)| self.sharers.get(prefix)).copied().unwrap_or_default()
        };
        let mut forks = Vec::new();
        for (at, &(prefix, place)) in chain.iter().enumerate().take_while(|(at, _)| sharers(*at).all > 1) {
            let (bytes, can_part) = match place {
                Place::AfterTools => (tools, true),
                Place::AfterSystem => (tools + system, true),
                // A wire refuses a blank block.
                Place::InPrompt(end) => {
                    (tools + system + end, end == prompt.len() || !prompt[end..].trim_start().is_empty())
                }
            };
            let is_fork = sharers(at + 1).all < sharers(at).all || self.cache.entries.contains_key(&prefix);
            if is_fork && can_part && bytes >= SMALLEST_ENTRY {
                forks.push(Fork { prefix, place, bytes, unsent: sharers(at).unsent });
            }
        }
        forks
    }
}

impl KnownCache {
    /// The marks, and those of their prefixes that this request is the first to write.
    fn choose(&mut self, forks: &[Fork], was_foreseen: bool, prompt: &str) -> (SharedParts, Vec<u64>) {
        let entry_of =
            |fork: &Fork| self.entries.get(&fork.prefix).filter(|entry| entry.used_at.elapsed() < ENTRY_LIFE);
        let read = forks.iter().enumerate().rev().find_map(|(at, fork)| Some((at, fork, entry_of(fork)?)));
        let mut parts = SharedParts::default();
        let (mut reached, mut deeper) = (0, forks);
        if let Some((at, fork, entry)) = read {
            (reached, deeper) = (fork.bytes, &forks[at + 1..]);
            parts = SharedParts { cuts: entry.cuts.clone(), marked: vec![(fork.prefix, fork.place)] };
        }
        // Where the rehearsal did not get this far, a part that has come twice is likely to come again.
        let mut worthwhile = Vec::new();
        for fork in deeper.iter().filter(|fork| fork.unsent > 0 || !was_foreseen) {
            if fork.bytes >= reached + SMALLEST_PART {
                worthwhile.push((fork, (fork.bytes - reached) * fork.unsent.max(1) as usize));
                reached = fork.bytes;
            }
        }
        worthwhile.sort_by_key(|(_, bytes_saved)| std::cmp::Reverse(*bytes_saved));
        worthwhile.truncate(SHARED_MARKS - parts.marked.len());
        worthwhile.sort_by_key(|(fork, _)| fork.place);
        let mut claimed = Vec::new();
        for (&Fork { prefix, place, .. }, _) in worthwhile {
            if let Place::InPrompt(end) = place {
                if prompt[parts.cuts.last().copied().unwrap_or(0)..end].trim_start().is_empty() {
                    continue;
                }
                parts.cuts.push(end);
            }
            self.entries.insert(
                prefix,
                Entry { cuts: parts.cuts.clone(), is_written: false, used_at: Instant::now() },
            );
            parts.marked.push((prefix, place));
            claimed.push(prefix);
        }
        (parts, claimed)
    }
}

impl SharedParts {
    /// The last `most` of its marks. `own_tools` is the number of tools that no schema changes.
    pub fn marks(&self, most: usize, own_tools: usize) -> CacheMarks {
        let mut marks = CacheMarks::default();
        for (_, place) in &self.marked[self.marked.len().saturating_sub(most)..] {
            match *place {
                Place::AfterTools => marks.tools = Some(own_tools),
                Place::AfterSystem => marks.system = true,
                Place::InPrompt(end) => marks.prompt.push(end),
            }
        }
        marks
    }
}

impl Claim<'_> {
    /// The reply has begun, so the entries can be read.
    pub fn fulfil(mut self) {
        let entries = &mut lock(&self.forecast.state).cache.entries;
        for prefix in self.prefixes.drain(..) {
            entries.entry(prefix).and_modify(|entry| entry.is_written = true);
        }
    }
}

impl Drop for Claim<'_> {
    /// What was not written is left for the next request to write.
    fn drop(&mut self) {
        let entries = &mut lock(&self.forecast.state).cache.entries;
        self.prefixes.iter().for_each(|prefix| _ = entries.remove(prefix));
        self.forecast.written.notify_waiters();
    }
}
