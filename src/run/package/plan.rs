//! A package's part of a plan: its graph says all that a script's outline would.

use std::fmt;

use serde::Serialize;

use super::Package;
use crate::frontend::package::{Join, Link, Task};
use crate::frontend::{Source, printable};
use crate::run::{PlannedCount, PlannedKind, PlannedStep, RunSettings};

/// An agent, an approval, or the end of the loop.
#[derive(Debug, Serialize)]
pub struct PlannedNode {
    pub label: String,
    /// The nodes that it waits for, each with the choice that leads here.
    pub after: Vec<(String, Option<String>)>,
    /// Whether one of those is enough.
    pub joins_any: bool,
    /// For an approval.
    pub question: Option<String>,
    /// For an agent, as are the rest: `default` for the run's own.
    pub model: Option<String>,
    pub may_write: bool,
    pub workspace: Option<String>,
    pub output: Option<&'static str>,
}

impl Package {
    /// In the order of execution.
    pub(in crate::run) fn planned_steps(
        &self,
        source: &Source,
        settings: &RunSettings,
    ) -> (Vec<PlannedStep>, PlannedCount) {
        let executions = &self.graph.executions;
        let (mut steps, mut is_certain) = (Vec::new(), vec![false; executions.len()]);
        for index in self.graph.order() {
            let (execution, agent) = (&executions[index], executions[index].agent());
            let is_taken = |link: &Link| link.when.is_none() && is_certain[link.from];
            let mut joined = execution.links.iter().filter(|link| link.is_joined).peekable();
            is_certain[index] = match &execution.task {
                Task::LoopEnd { iterations, .. } => {
                    iterations.iter().any(|(decision, _)| is_certain[*decision])
                }
                _ if execution.join == Join::Any && joined.peek().is_some() => joined.clone().any(is_taken),
                _ => joined.clone().all(is_taken),
            };
            let after: Vec<_> = match &execution.task {
                Task::LoopEnd { iterations, pass } => {
                    iterations.iter().map(|(from, _)| (*from, Some(pass.clone()))).collect()
                }
                _ => joined.map(|link| (link.from, link.when.clone())).collect(),
            };
            let node = PlannedNode {
                label: execution.name.clone(),
                after: after.into_iter().map(|(from, when)| (executions[from].name.clone(), when)).collect(),
                joins_any: execution.join == Join::Any || matches!(execution.task, Task::LoopEnd { .. }),
                question: if let Task::Approval(approval) = &execution.task {
                    Some(approval.question.clone())
                } else {
                    None
                },
                model: agent.map(|agent| {
                    if settings.overrides_runtimes { "default".into() } else { agent.declared_model() }
                }),
                may_write: agent.is_some_and(|agent| agent.may_write()),
                workspace: agent.and_then(|agent| agent.workspace.clone()),
                output: agent.and_then(|agent| Some(agent.output.as_ref()?.kind())),
            };
            let most = u64::from(agent.is_some());
            let agents = count(if is_certain[index] { most } else { 0 }, most);
            let line = source.line_of(execution.span.start);
            steps.push(PlannedStep { kind: PlannedKind::Node(node), line, agents, steps: Vec::new() });
        }
        let least = steps.iter().map(|step| step.agents.min).sum();
        (steps, count(least, self.graph.agents().count() as u64))
    }
}

fn count(min: u64, max: u64) -> PlannedCount {
    PlannedCount { exact: (min == max).then_some(min), min, max: Some(max), depends_on_line: None }
}

impl fmt::Display for PlannedNode {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = vec![self.label.clone()];
        match (&self.model, &self.question) {
            (Some(model), _) => {
                parts.extend((model != "default").then(|| model.clone()));
                let access = if self.may_write { "may write" } else { "only reads" };
                parts.push(
                    self.workspace
                        .as_ref()
                        .map_or(access.into(), |name| format!("{access} in the worktree {name}")),
                );
                parts.extend(self.output.map(|kind| format!("gives {kind}")));
            }
            (None, Some(question)) => {
                parts.push(format!("asks \"{}\"", printable(&question.trim().replace('\n', " "))))
            }
            (None, None) => parts.push("ends the loop".into()),
        }
        let edge = |(from, when): &(String, Option<String>)| {
            when.as_ref().map_or(from.clone(), |choice| format!("{from} = {choice}"))
        };
        let edges: Vec<_> = self.after.iter().map(edge).collect();
        if !edges.is_empty() {
            parts.push(format!("after {}", edges.join(if self.joins_any { " or " } else { " and " })));
        }
        out.write_str(&parts.join(" · "))
    }
}
