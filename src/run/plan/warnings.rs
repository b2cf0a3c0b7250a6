//! What a person should hear before a run starts.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::Arc;

use super::PlannedCall;
use super::rehearsal::Rehearsal;
use crate::agent::Profile;
use crate::agent::tools::{Mode, probe_confinement};
use crate::frontend::outline::Outline;
use crate::run::{RehearsalEnd, Runner, Status, Workflow};

const SHOWN_ANSWERS: usize = 3;
const LONGEST_ANSWER: usize = 400;

/// The rehearsal passed `--max-agents`.
pub enum Overrun {
    /// So will the run, whatever its agents answer.
    Certain(String),
    Possible(String),
}

/// All the warnings of a plan, and why the run would be refused, which is among them.
pub fn find(
    runner: &Runner,
    workflow: &Workflow,
    outline: &Outline,
    rehearsal: &Rehearsal,
    preflight_refusal: Option<String>,
) -> (Vec<String>, Option<String>) {
    let mut warnings = rehearsal.notes.notices.clone();
    let check = |model: &Option<String>| runner.agent.check_model(model.as_deref()).err();
    let unusable: Vec<_> = rehearsal.notes.models.iter().filter_map(check).collect();
    let is_any_usable = unusable.len() < rehearsal.notes.models.len() || workflow.package.is_some();
    let mut refusal = unusable.first().filter(|_| !is_any_usable).cloned();
    warnings.extend(unusable);
    warnings.dedup();

    let mut refusals = Vec::from_iter(preflight_refusal.or(rehearsal.rejection()));
    refusals.extend(missing_price(runner, outline, rehearsal));
    match overrun(runner, workflow, outline, rehearsal) {
        Some(Overrun::Certain(message)) => refusals.push(message),
        Some(Overrun::Possible(message)) => warnings.push(message),
        None => {}
    }
    refusal = refusal.or(refusals.first().cloned());
    warnings.extend(refusals);

    let profiles = profiles(runner, outline, rehearsal);
    if runner.settings.lacks_web_search && profiles.iter().any(|profile| profile.name == "researcher") {
        warnings.push(
            "agents with the profile researcher cannot search the web, since your config names no provider \
             under [web.search]"
                .into(),
        );
    }
    warnings.extend(permission(runner, outline, &profiles));
    warnings.extend(raised(rehearsal));
    warnings.extend(other_trouble(rehearsal));
    (warnings, refusal)
}

pub fn overrun(
    runner: &Runner,
    workflow: &Workflow,
    outline: &Outline,
    rehearsal: &Rehearsal,
) -> Option<Overrun> {
    let (cap, live) = (runner.caps.max_agents, rehearsal.live_agent_calls());
    let (rehearsed, is_resume) = (live.clone().count() as u64, rehearsal.notes.resumed_from.is_some());
    let least = if is_resume {
        // A call after a live one may yet replay, if that one answers as it did before.
        live.filter(|call| call.certain).count() as u64
    } else {
        let lines = outline.certain_agent_lines(workflow.source());
        let is_certain = |call: &&PlannedCall| call.certain || lines.contains(&call.line);
        outline.agents.min.max(live.filter(is_certain).count() as u64)
    };
    if least > cap {
        return Some(Overrun::Certain(format!(
            "the run needs at least {least} agents, and its cap is {cap}; raise --max-agents"
        )));
    }
    let bound = if rehearsal.ending == RehearsalEnd::Returned { "" } else { "at least " };
    (rehearsed > cap).then(|| {
        Overrun::Possible(format!(
            "in rehearsal, the script ran {bound}{rehearsed} agents, and its cap is {cap}; if real answers lead \
             the same way, raise --max-agents"
        ))
    })
}

/// Why `--max-cost` could not be kept.
pub fn missing_price(runner: &Runner, outline: &Outline, rehearsal: &Rehearsal) -> Option<String> {
    runner.caps.max_cost.filter(|_| !runner.is_simulated())?;
    let rehearsed = rehearsal.notes.models.iter().map(Option::as_deref);
    let mut models = rehearsed.chain(outline.uses.models.iter().map(|model| Some(model.as_str())));
    let cause = models.find_map(|model| runner.agent.check_price(model).err())?;
    Some(format!("--max-cost cannot be kept: {cause}"))
}

/// Those that the script names, and those that its rehearsal used.
fn profiles(runner: &Runner, outline: &Outline, rehearsal: &Rehearsal) -> Vec<Arc<Profile>> {
    let mut profiles = rehearsal.notes.profiles.clone();
    for profile in
        outline.uses.profiles.iter().filter_map(|name| runner.settings.profiles.get(Some(name)).ok())
    {
        profiles.entry(profile.name.clone()).or_insert(profile);
    }
    profiles.into_values().collect()
}

fn permission(runner: &Runner, outline: &Outline, profiles: &[Arc<Profile>]) -> Option<String> {
    let tools = &runner.settings.tools;
    let writers: Vec<_> =
        profiles.iter().filter(|profile| profile.may_write()).map(|profile| &*profile.name).collect();
    let who = match (writers.join(" or "), outline.uses.commands.is_empty()) {
        _ if runner.is_simulated() || tools.gate.has_approver() => return None,
        (names, true) if names.is_empty() => return None,
        (names, true) => format!("agents with the profile {names}"),
        (names, false) if names.is_empty() => "the script's calls of shell()".to_owned(),
        (names, false) => format!("the script's calls of shell(), and agents with the profile {names},"),
    };
    let (what, remedy) = match tools.mode {
        Mode::Ask => ("write or command".to_owned(), " or pass --mode auto"),
        Mode::Auto => (format!("command, since none can be confined ({})", probe_confinement().err()?), ""),
        Mode::ReadOnly => return None,
    };
    Some(format!(
        "{who} need permission for each {what}, and nobody is there to give it, so each will be refused; \
         run at a terminal{remedy}"
    ))
}

/// The exceptions that ended the first branch to raise, and the script.
pub fn raised(rehearsal: &Rehearsal) -> Vec<String> {
    let mut raised = Vec::new();
    if let Some((path, error)) = &rehearsal.notes.dropped {
        let answers = suspects(rehearsal, path, error);
        raised.push(format!("in rehearsal, the branch {path} raised and became None:\n{error}{answers}"));
    }
    if let (RehearsalEnd::Raised, Some(error)) = (rehearsal.ending, &rehearsal.outcome.error) {
        raised.push(format!("in rehearsal, the script raised:\n{error}{}", suspects(rehearsal, "", error)));
    }
    raised
}

fn other_trouble(rehearsal: &Rehearsal) -> Vec<String> {
    let (outcome, mut warnings) = (&rehearsal.outcome, Vec::new());
    if let Some(failure) = outcome.failures.iter().find(|failure| failure.label != failure.path) {
        warnings.push(format!("in rehearsal, the agent {:?} failed: {}", failure.label, failure.cause));
    }
    let cut_short = || format!("the rehearsal was cut short after {} calls", rehearsal.notes.calls.len());
    match (rehearsal.ending, outcome.status, &outcome.error) {
        (RehearsalEnd::OutOfTime, ..) => warnings.push(format!("{}, when its time was up", cut_short())),
        (RehearsalEnd::Other, Status::Error, Some(limit)) => {
            warnings.push(format!("{}:\n{limit}", cut_short()))
        }
        _ => {}
    }
    warnings
}

/// The simulated answers that a crash at this path most likely came from: one that the error
/// quotes, else those of the nearest calls, the latest first, and one for each line.
fn suspects(rehearsal: &Rehearsal, path: &str, error: &str) -> String {
    let mut answered: Vec<_> = rehearsal
        .notes
        .calls
        .iter()
        .rev()
        .filter_map(|call| Some((call, rehearsal.notes.answers.get(&call.path)?)))
        .collect();
    let is_quoted =
        |answer: &str| answer.len() > 3 && error.contains(&answer[..answer.floor_char_boundary(100)]);
    let nearness =
        |other: &str| path.bytes().zip(other.bytes()).take_while(|(one, other)| one == other).count();
    answered.sort_by_cached_key(|(call, answer)| Reverse((is_quoted(answer), nearness(&call.path))));
    let count = if answered.first().is_some_and(|(_, answer)| is_quoted(answer)) { 1 } else { SHOWN_ANSWERS };
    let mut lines = BTreeSet::new();
    let mut text = String::new();
    for (call, answer) in answered.into_iter().filter(|(call, _)| lines.insert(call.line)).take(count) {
        let start = &answer[..answer.floor_char_boundary(LONGEST_ANSWER)];
        let cut = if start.len() < answer.len() { "…" } else { "" };
        let _ =
            write!(text, "\nThe simulated answer to {:?} (line {}) was: {start}{cut}", call.label, call.line);
    }
    text
}
