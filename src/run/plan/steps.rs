//! From the outline to the steps of a plan. A rehearsal's count is used only where the outline
//! says that it depends on no answer.

use std::collections::HashMap;

use super::rehearsal::Rehearsal;
use super::{PlannedAgent, PlannedCount, PlannedKind, PlannedStep};
use crate::agent::tools::Mode;
use crate::agent::{DEFAULT_PROFILE, Effort, Profile};
use crate::frontend::Source;
use crate::frontend::outline::{Count, Known, Outline, OutlinedAgent, Step, StepKind};
use crate::run::{Runner, Status, Workflow};

/// By line.
type Tally = HashMap<u32, u64>;

struct Planner<'a> {
    runner: &'a Runner,
    source: &'a Source,
    /// How many steps of the outline have an agent on each line: a helper may be inlined twice.
    outlined: Tally,
    /// None unless the rehearsal's calls can all be traced to the outline.
    rehearsed: Option<Tally>,
}

pub fn planned(
    runner: &Runner,
    workflow: &Workflow,
    outline: &Outline,
    rehearsal: &Rehearsal,
) -> (Vec<PlannedStep>, PlannedCount) {
    let source = workflow.source();
    let went_well = matches!(rehearsal.outcome.status, Status::Done | Status::Failed);
    let mut outlined = Tally::new();
    let is_followed = tally_agents(&outline.steps, source, &mut outlined);
    let mut rehearsed = Tally::new();
    rehearsal.agent_calls().for_each(|call| *rehearsed.entry(call.line).or_default() += 1);
    let is_traced = went_well && is_followed && rehearsed.keys().all(|line| outlined.contains_key(line));
    let planner = Planner { runner, source, outlined, rehearsed: is_traced.then_some(rehearsed) };
    let total = planner.count(outline.agents, || went_well.then_some(rehearsal.agent_calls().count() as u64));
    let steps = planner.steps(&outline.steps);
    let total = at_least_its_parts(total, &steps);
    (steps, total)
}

/// The rehearsal may have counted parts of which the outline knew no least size.
fn at_least_its_parts(count: PlannedCount, parts: &[PlannedStep]) -> PlannedCount {
    let least = parts.iter().fold(0, |sum: u64, part| sum.saturating_add(part.agents.min));
    PlannedCount { min: count.min.max(least), ..count }
}

/// False if some code could not be followed.
fn tally_agents(steps: &[Step], source: &Source, tally: &mut Tally) -> bool {
    let mut is_followed = true;
    for step in steps {
        if let StepKind::Agent(_) = step.kind {
            *tally.entry(source.line_of(step.span.start)).or_default() += 1;
        }
        is_followed &= tally_agents(&step.steps, source, tally) && step.kind != StepKind::Unknown;
    }
    is_followed
}

impl Planner<'_> {
    fn steps(&self, steps: &[Step]) -> Vec<PlannedStep> {
        steps.iter().map(|step| self.step(step)).collect()
    }

    fn step(&self, step: &Step) -> PlannedStep {
        let kind = match &step.kind {
            StepKind::Agent(agent) => PlannedKind::Agent(self.agent(agent)),
            StepKind::Phase(title) => PlannedKind::Phase { title: text_of(title, None) },
            StepKind::Parallel => PlannedKind::Parallel,
            StepKind::Pipeline => PlannedKind::Pipeline,
            StepKind::Loop => PlannedKind::Loop,
            StepKind::Branch => PlannedKind::Branch,
            StepKind::Command(command) => PlannedKind::Command { command: command.clone() },
            StepKind::Question(question) => PlannedKind::Question { question: text_of(question, None) },
            StepKind::Workflow(name) => PlannedKind::Workflow { name: name.clone() },
            StepKind::Unknown => PlannedKind::Unknown,
        };
        let steps = self.steps(&step.steps);
        let agents = at_least_its_parts(self.count(step.agents, || self.rehearsed_count(step)), &steps);
        PlannedStep { kind, line: self.source.line_of(step.span.start), agents, steps }
    }

    /// None if one of the step's lines belongs to another step too.
    fn rehearsed_count(&self, step: &Step) -> Option<u64> {
        let rehearsed = self.rehearsed.as_ref()?;
        let mut own = Tally::new();
        tally_agents(std::slice::from_ref(step), self.source, &mut own);
        let calls_on = |(line, steps)| {
            (self.outlined.get(line) == Some(steps)).then(|| rehearsed.get(line).copied().unwrap_or(0))
        };
        own.iter().map(calls_on).sum()
    }

    fn count(&self, count: Count, rehearsed: impl FnOnce() -> Option<u64>) -> PlannedCount {
        let is_fixed_by_input = count.cause.is_some_and(|cause| !cause.by_answer);
        match count.exact().or_else(|| is_fixed_by_input.then(rehearsed)?) {
            Some(exact) => {
                PlannedCount { exact: Some(exact), min: exact, max: Some(exact), depends_on_line: None }
            }
            None => {
                let depends_on_line = count.cause.map(|cause| self.source.line_of(cause.span.start));
                PlannedCount { exact: None, min: count.min, max: count.max, depends_on_line }
            }
        }
    }

    fn agent(&self, agent: &OutlinedAgent) -> PlannedAgent {
        let profile = text_of(&agent.profile, Some(DEFAULT_PROFILE));
        let settings = &self.runner.settings;
        let known = profile.as_deref().and_then(|name| settings.profiles.get(Some(name)).ok());
        let known = known.as_deref();
        let may_write = match settings.tools.mode {
            Mode::ReadOnly => Some(false),
            _ => known.map(Profile::may_write),
        };
        PlannedAgent {
            label: text_of(&agent.label, None),
            model: text_of(
                &agent.model,
                known.and_then(|profile| profile.model.as_deref()).or(Some("default")),
            ),
            effort: text_of(&agent.effort, known.and_then(|profile| profile.effort).map(Effort::as_str)),
            thread: text_of(&agent.thread, None),
            schema: agent.has_schema,
            worktree: if known.is_some_and(|profile| profile.is_isolated) {
                Some(true)
            } else {
                agent.isolated
            },
            may_write,
            profile,
        }
    }
}

fn text_of(known: &Known, if_absent: Option<&str>) -> Option<String> {
    match known {
        Known::Absent => if_absent.map(String::from),
        Known::Text(text) => Some(text.clone()),
        Known::Varies => None,
    }
}
