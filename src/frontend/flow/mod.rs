//! The value-flow analysis that the lints and the outline share.
//!
//! It runs the script on sets of possible values. Helpers are followed at each call. A loop's body
//! is run twice: a silent pass learns what the loop changes, and the second stands for every turn.
//! What cannot be followed *escapes*: nothing more is assumed of it, or of what it can reach. A
//! budget in proportion to the script's size keeps the time linear.

mod answer;
mod assignments;
mod builtins;
mod calls;
mod conditions;
mod control;
mod counts;
mod dicts;
mod escape;
mod expected;
mod expressions;
mod facts;
mod fstrings;
mod lists;
mod methods;
mod numbers;
mod objects;
mod primitives;
mod shape;
mod signature;
mod statements;
mod steps;
mod survey;
mod text;
mod unbound;
mod value;
mod variables;

pub(super) use expected::Expected;
pub(super) use facts::*;
use foldhash::{HashMap, HashSet};
pub(super) use shape::Shape;
pub(super) use signature::{Keyword, Mismatch};
pub(super) use text::Text;
use value::Taint;
pub(super) use value::{Atom, DICT_VIEW, EXCEPTION, ITERATOR, METHOD, Value};

use super::{
    Environment, Span,
    ast::{Module, ScopeId},
    commands::Commands,
    link::Callees,
    outline::{Outline, Step, StepKind},
};

const BASE_FUEL: usize = 50_000;
const FUEL_PER_BYTE: usize = 4;
const MAX_FUEL: usize = 2_000_000;
/// A value that may be more things than this is unknown.
const MAX_ATOMS: usize = 40;

pub(super) fn analyze<'a>(
    module: &'a Module,
    environment: &'a Environment<'a>,
    callees: &'a Callees,
    commands: &Commands,
) -> Facts<'a> {
    let size = module.body.last().map_or(0, |last| last.span.end as usize);
    let mut flow = Flow {
        module,
        environment,
        links: Links::new(callees, commands),
        survey: survey::Survey::of(module),
        unbound_reads: unbound::reads(module, environment.library),
        facts: Facts::default(),
        variables: variables::Variables::new(module),
        control: control::Control::new(),
        lists: Vec::new(),
        dicts: Vec::new(),
        closures: Vec::new(),
        pending: Vec::new(),
        calls: Vec::new(),
        entered: HashSet::default(),
        recursive: HashSet::default(),
        shown_collections: HashSet::default(),
        yielded: Value::default(),
        answers: 0,
        escaped_taint: 0,
        phases: 0,
        failures: conditions::Failures::default(),
        depth: 0,
        fuel: MAX_FUEL.min(BASE_FUEL + FUEL_PER_BYTE * size),
    };
    flow.activate(ScopeId(0), None);
    flow.body(&module.body);
    flow.run_main();
    flow.facts.outline = flow.finish_outline();
    flow.run_unvisited_functions();
    if flow.fuel == 0 {
        flow.facts.abandoned_at.get_or_insert(flow.survey.main_span());
    }
    Facts { own_attributes: flow.survey.attributes, written_texts: flow.survey.written_texts, ..flow.facts }
}

/// What was found out before the analysis about the script's calls of `workflow` and `shell`.
struct Links<'a> {
    callees: &'a Callees,
    /// By the span of the call.
    shown_commands: HashMap<Span, String>,
}

impl<'a> Links<'a> {
    fn new(callees: &'a Callees, commands: &Commands) -> Self {
        let mut shown_commands = HashMap::<Span, String>::default();
        for command in commands.found.iter().filter(|command| command.workflow.is_none()) {
            let shown = shown_commands.entry(command.span).or_default();
            shown.extend([if shown.is_empty() { "" } else { " or " }, &command.shown("")]);
        }
        Self { callees, shown_commands }
    }
}

struct Flow<'a> {
    module: &'a Module,
    environment: &'a Environment<'a>,
    links: Links<'a>,
    survey: survey::Survey<'a>,
    unbound_reads: HashSet<Span>,
    facts: Facts<'a>,
    variables: variables::Variables,
    control: control::Control,
    lists: Vec<lists::List>,
    dicts: Vec<dicts::Dict>,
    closures: Vec<calls::Closure<'a>>,
    pending: Vec<primitives::Pending>,
    calls: Vec<calls::Call>,
    /// The functions whose facts have been recorded.
    entered: HashSet<ScopeId>,
    /// The functions that were found to call themselves, also through others.
    recursive: HashSet<ScopeId>,
    /// The calls of `str` that were given a collection.
    shown_collections: HashSet<Span>,
    /// The items of the generator that is being followed.
    yielded: Value,
    /// The number of the latest answer.
    answers: Taint,
    /// Covers everything that has escaped, and so every unknown value.
    escaped_taint: Taint,
    phases: u32,
    failures: conditions::Failures,
    depth: u32,
    fuel: usize,
}

impl<'a> Flow<'a> {
    /// False once the budget is used up.
    fn spend(&mut self, cost: usize) -> bool {
        self.fuel = self.fuel.saturating_sub(cost);
        self.fuel > 0
    }

    /// One level of the analysis's own recursion, which calls make deeper than the tree.
    fn deeper<T>(&mut self, step: impl FnOnce(&mut Self) -> T) -> T {
        self.depth += 1;
        let result = super::limits::with_stack_room(self.depth as usize, || step(self));
        self.depth -= 1;
        result
    }

    fn record(&mut self, span: Span, kind: FactKind<'a>) {
        if !self.control.is_silent && !self.control.is_dead && self.fuel > 0 {
            let (is_certain, is_caught) = (self.control.frame().is_certain, self.control.is_caught);
            self.facts.seen.push(Fact { kind, span, is_certain, is_caught });
        }
    }

    fn record_use(&mut self, value: &Value, span: Span, role: Role) {
        let is_unchecked =
            |atom: &Atom| matches!(atom, Atom::Dropped(origin) if !self.failures.handled.contains(origin));
        if value.any(|atom| matches!(atom, Atom::Pending(_)) || is_unchecked(atom)) {
            self.record(span, FactKind::Use { value: value.clone(), role });
        }
    }

    /// A string that is known in part or whole. A long one costs more of the budget.
    fn text(&mut self, pattern: &str) -> Atom {
        self.spend(pattern.len().min(Text::LONGEST) / 128);
        Atom::Str(Text::new(pattern))
    }

    fn join(&mut self, mut a: Value, b: &Value) -> Value {
        b.atoms.iter().for_each(|atom| a.add(atom.clone()));
        (a.taint, a.answer) = (a.taint.max(b.taint), a.answer.or(b.answer));
        if a.atoms.len() > MAX_ATOMS { self.escaped(&a) } else { a }
    }

    fn finish_outline(&mut self) -> Outline {
        if self.fuel == 0 {
            let agents = self.any_count(Span::default(), Taint::MAX);
            let step = Step { kind: StepKind::Unknown, span: Span::default(), agents, steps: Vec::new() };
            return Outline { steps: vec![step], agents, ..Outline::default() };
        }
        Outline {
            steps: std::mem::take(&mut self.control.steps),
            agents: self.control.frame().tally,
            ..Outline::default()
        }
    }
}
