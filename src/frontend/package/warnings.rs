//! What is valid in a package, and yet cannot be what its author meant.

use std::collections::BTreeSet;

use super::definition::Join;
use super::graph::{Execution, Graph, Link};
use crate::frontend::{Diagnostic, Severity};

/// Executions, each with a choice that it must have made.
type Choices<'a> = BTreeSet<(usize, &'a str)>;

impl Graph {
    /// Finds each node that waits for routes which exclude each other. It is skipped in every run,
    /// and the run still ends as `done`.
    pub fn warnings(&self) -> Vec<Diagnostic> {
        let mut warnings = Vec::new();
        // None for an execution that can never run.
        let mut needs: Vec<Option<Choices<'_>>> = vec![None; self.executions.len()];
        for index in self.order() {
            let execution = &self.executions[index];
            let Some(choices) = needed_by(execution, &needs) else { continue };
            let clash = choices.iter().zip(choices.iter().skip(1)).find(|(a, b)| a.0 == b.0);
            let Some((&(chooser, one), &(_, other))) = clash else {
                needs[index] = Some(choices);
                continue;
            };
            let message = format!(
                "`{}` never runs: it needs `{}` to choose both `{one}` and `{other}`",
                execution.name, self.executions[chooser].name
            );
            let help = "give the node where the routes meet `join: any`";
            warnings.push(
                Diagnostic::new(Severity::Warning, "never-runs", execution.span, message).with_help(help),
            );
        }
        warnings
    }
}

fn needed_by<'a>(execution: &'a Execution, needs: &[Option<Choices<'a>>]) -> Option<Choices<'a>> {
    let through = |link: &'a Link| {
        let mut choices = needs[link.from].clone()?;
        choices.extend(link.when.as_deref().map(|choice| (link.from, choice)));
        Some(choices)
    };
    let joined: Vec<_> = execution.links.iter().filter(|link| link.is_joined).map(through).collect();
    match execution.join {
        // The end of a loop joins nothing, and needs what the first iteration does.
        _ if joined.is_empty() => execution.links.first().map_or(Some(Choices::new()), through),
        Join::All => joined.into_iter().try_fold(Choices::new(), |all, more| Some(&all | &more?)),
        Join::Any => joined.into_iter().flatten().reduce(|common, other| &common & &other),
    }
}
