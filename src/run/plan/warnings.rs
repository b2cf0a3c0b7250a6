//! What a person should hear before approving a run.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt::Write;

use super::rehearsal::Rehearsal;
use super::{Plan, PlannedKind, PlannedStep};
use crate::agent::tools::{Mode, probe_confinement};
use crate::run::{Runner, Status, resume_hint};

const SHOWN_ANSWERS: usize = 3;
const LONGEST_ANSWER: usize = 400;

pub fn find(runner: &Runner, plan: &Plan, rehearsal: &Rehearsal) -> Vec<String> {
    let mut warnings = rehearsal.notices.clone();
    warnings
        .extend(rehearsal.models.iter().filter_map(|model| runner.agent.check_model(model.as_deref()).err()));
    warnings.dedup();
    let needed = plan.resume.as_ref().map_or(plan.agents.min, |resume| resume.live);
    if needed > plan.max_agents {
        warnings.push(format!(
            "the run needs at least {needed} agents, and would stop at {}; raise --max-agents",
            plan.max_agents
        ));
    }
    let profiles = profiles_in(plan, rehearsal);
    if runner.lacks_web_search && profiles.contains("researcher") {
        warnings.push(
            "agents with the profile researcher cannot search the web, since your config names no provider \
             under [web.search]"
                .into(),
        );
    }
    warnings.extend(permission(runner, plan, profiles));
    warnings.extend(crashes(rehearsal));
    warnings
}

pub fn refusal(runner: &Runner, rehearsal: &Rehearsal) -> Option<String> {
    let refusals = rehearsal.models.iter().map(|model| runner.agent.check_model(model.as_deref()).err());
    refusals.collect::<Option<Vec<_>>>()?.into_iter().next()
}

fn profiles_in<'a>(plan: &'a Plan, rehearsal: &'a Rehearsal) -> BTreeSet<&'a str> {
    fn add_profiles<'a>(steps: &'a [PlannedStep], names: &mut BTreeSet<&'a str>) {
        for step in steps {
            if let PlannedKind::Agent(agent) = &step.kind {
                names.extend(agent.profile.as_deref());
            }
            add_profiles(&step.steps, names);
        }
    }
    let mut names = rehearsal.profiles.iter().map(String::as_str).collect();
    add_profiles(&plan.steps, &mut names);
    names
}

fn permission(runner: &Runner, plan: &Plan, mut names: BTreeSet<&str>) -> Option<String> {
    names.retain(|name| runner.profiles.get(Some(name)).is_ok_and(|profile| profile.may_write()));
    if names.is_empty() || runner.simulated || runner.tools.gate.has_approver() {
        return None;
    }
    let (what, remedy) = match plan.mode {
        Mode::Ask => ("write or command".to_owned(), " or pass --mode auto"),
        Mode::Auto => (format!("command, since none can be confined ({})", probe_confinement().err()?), ""),
        Mode::ReadOnly => return None,
    };
    Some(format!(
        "agents with the profile {} need permission for each {what}, and nobody is there to give it, \
         so each will be refused; run at a terminal{remedy}",
        Vec::from_iter(names).join(" or ")
    ))
}

fn crashes(rehearsal: &Rehearsal) -> Vec<String> {
    let outcome = &rehearsal.outcome;
    let mut crashes = Vec::from_iter(outcome.error.clone().filter(|_| outcome.status == Status::Rejected));
    if let Some((path, error)) = &rehearsal.dropped {
        let answers = suspects(rehearsal, path, error);
        crashes.push(format!("in rehearsal, the branch {path} raised and became None:\n{error}{answers}"));
    }
    if let Some(failure) = outcome.failures.iter().find(|failure| failure.label != failure.path) {
        crashes.push(format!("in rehearsal, the agent {:?} failed: {}", failure.label, failure.cause));
    }
    if let (Status::Error, Some(error), Some(id)) = (outcome.status, &outcome.error, &outcome.run_id) {
        crashes.push(match error.strip_suffix(&resume_hint(id)) {
            Some(limit) => format!(
                "the rehearsal was cut short after {} calls:\n{}",
                rehearsal.calls.len(),
                limit.trim_end()
            ),
            None => format!("in rehearsal, the script raised:\n{error}{}", suspects(rehearsal, "", error)),
        });
    }
    crashes
}

/// The simulated answers that a crash at this path most likely came from: one that the error
/// quotes, else those of the nearest calls, the latest first, and one for each line.
fn suspects(rehearsal: &Rehearsal, path: &str, error: &str) -> String {
    let mut answered: Vec<_> = rehearsal
        .calls
        .iter()
        .rev()
        .filter_map(|call| Some((call, rehearsal.answers.get(&call.path)?)))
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
