//! Gathers what a script and its callees can ask of a run.

use std::collections::BTreeSet;

use super::{
    call_sites::CallSites,
    commands::Commands,
    flow::{FactKind, Facts, Snapshot},
    link::Callees,
    outline::{Known, Uses},
};

pub(super) fn gather(
    sites: &CallSites<'_>,
    facts: &Facts<'_>,
    commands: Commands,
    callees: &Callees,
) -> Uses {
    let mut uses = Uses { commands: commands.found.into_iter().collect(), ..Uses::default() };
    for call in sites.calls_of("ask") {
        let literal = call.argument(0, "question").and_then(|question| question.as_str());
        uses.questions.push(literal.map_or(Known::Varies, |text| Known::Text(text.to_owned())));
    }
    for fact in &facts.seen {
        let FactKind::Options("agent", options) = &fact.kind else { continue };
        add_texts(&mut uses.profiles, options.get("agentType"));
        add_texts(&mut uses.models, options.get("model"));
        add_texts(&mut uses.efforts, options.get("effort"));
        add_texts(&mut uses.tools, options.get("tools").into_iter().flat_map(|tools| &tools.items));
        uses.has_threads |= options.get("thread").is_some() && options.has("thread") != Some(false);
    }
    for callee in sites.calls_of("workflow").filter_map(|call| callees.of_call(call)) {
        if uses.workflows.contains(&callee.name) {
            continue;
        }
        let inner = &callee.outline.uses;
        for name in [&callee.name].into_iter().chain(&inner.workflows) {
            uses.workflows.extend((!uses.workflows.contains(name)).then(|| name.clone()));
        }
        let known = uses.questions.clone();
        uses.questions.extend(inner.questions.iter().filter(|question| !known.contains(question)).cloned());
        uses.tools.extend(inner.tools.iter().cloned());
        uses.profiles.extend(inner.profiles.iter().cloned());
        uses.models.extend(inner.models.iter().cloned());
        uses.efforts.extend(inner.efforts.iter().cloned());
        uses.has_threads |= inner.has_threads;
    }
    uses
}

fn add_texts<'a>(known: &mut BTreeSet<String>, values: impl IntoIterator<Item = &'a Snapshot>) {
    let texts = values.into_iter().flat_map(|snapshot| snapshot.value.texts());
    known.extend(texts.filter_map(|text| text.exact()).map(str::to_owned));
}
