//! The prefixes of a request at which it may be parted.

use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;

use crate::agent::{Effort, Profile, Schema, Setup};

/// Shorter lines are taken together. In a long prompt, the step grows with the length so far.
const SHORTEST_STEP: usize = 8;
const STEPS_IN_A_DOUBLING: usize = 512;
/// A line is parted between words once it is this long, and anywhere once it is four times that.
const LONG_LINE: usize = 128;

/// The hashes of what comes before a prompt.
#[derive(Clone, Copy)]
pub(crate) struct Head {
    tools: u64,
    system: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Place {
    AfterTools,
    AfterSystem,
    /// After this many bytes of the prompt.
    InPrompt(usize),
}

impl Head {
    pub fn new(
        profile: &Profile,
        model: Option<&str>,
        effort: Option<Effort>,
        schema: Option<&Schema>,
    ) -> Self {
        let tools = hash((model, &profile.tools, &profile.denied_tools));
        Self { tools, system: hash((tools, &profile.prompt, effort, schema.map(Schema::digest))) }
    }
}

pub(super) fn head_of(setup: &Setup) -> Head {
    Head::new(&setup.profile, setup.chosen_model(), setup.chosen_effort(), setup.schema.as_deref())
}

fn hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

/// The hash and the end of each prefix. Where one ends depends only on the text before that place,
/// so prompts that begin alike have the same prefixes.
pub(super) fn prefixes(head: Head, prompt: &str) -> impl Iterator<Item = (u64, Place)> {
    let (mut chain, mut start) = (head.system, 0);
    let in_prompt = std::iter::from_fn(move || {
        let end = next_end(prompt, start)?;
        (chain, start) = (hash((chain, &prompt[start..end])), end);
        Some((chain, Place::InPrompt(end)))
    });
    [(head.tools, Place::AfterTools), (head.system, Place::AfterSystem)].into_iter().chain(in_prompt)
}

fn next_end(prompt: &str, start: usize) -> Option<usize> {
    let shortest = SHORTEST_STEP.max(start / STEPS_IN_A_DOUBLING);
    let is_end = |&end: &usize| match prompt.as_bytes()[end - 1] {
        b'\n' => true,
        b' ' if end - start >= shortest + LONG_LINE => true,
        _ => end - start >= shortest + 4 * LONG_LINE && prompt.is_char_boundary(end),
    };
    (start < prompt.len()).then(|| (start + shortest..prompt.len()).find(is_end).unwrap_or(prompt.len()))
}
