//! What a script will run, as far as its text tells: the static half of a plan.

use std::collections::BTreeSet;

use super::{CommandPattern, Source, Span};

/// The calls of a script in the order that they are made, with helpers inlined.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outline {
    pub steps: Vec<Step>,
    pub agents: Count,
    pub uses: Uses,
}

/// What a script and the workflows that it calls can ask of a run, also in code that `steps` leaves out.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Uses {
    /// Every command that can run. The interpreter refuses any other.
    pub commands: Vec<OutlinedCommand>,
    pub questions: Vec<Known>,
    pub workflows: Vec<String>,
    /// The values of these four options, where the text tells them.
    pub tools: BTreeSet<String>,
    pub profiles: BTreeSet<String>,
    pub models: BTreeSet<String>,
    pub efforts: BTreeSet<String>,
    pub has_threads: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct OutlinedCommand {
    /// The call of `shell`, or of the workflow that leads to it.
    pub span: Span,
    /// The called workflow whose text holds it.
    pub workflow: Option<String>,
    pub pattern: CommandPattern,
}

impl OutlinedCommand {
    /// The command as a shell would read it, with `…` for computed arguments. `parameters` is what
    /// [`bind_parameters`](super::bind_parameters) gave.
    pub fn shown(&self, parameters: &str) -> String {
        self.pattern.shown(&serde_json::from_str(parameters).unwrap_or_default())
    }
}

impl Outline {
    /// The lines whose number of agent calls no answer can change, so that a rehearsal on the same
    /// input makes as many from them as a run in which nothing fails.
    pub fn certain_agent_lines(&self, source: &Source) -> BTreeSet<u32> {
        let (mut certain, mut doubtful) = (BTreeSet::new(), BTreeSet::new());
        let mut unvisited: Vec<&Step> = self.steps.iter().collect();
        while let Some(step) = unvisited.pop() {
            unvisited.extend(&step.steps);
            let lines = match step.kind {
                // Code that was not followed may call any line again.
                StepKind::Unknown => return BTreeSet::new(),
                StepKind::Agent(_) if step.agents.cause.is_some_and(|cause| cause.by_answer) => &mut doubtful,
                StepKind::Agent(_) => &mut certain,
                _ => continue,
            };
            lines.insert(source.line_of(step.span.start));
        }
        &certain - &doubtful
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub kind: StepKind,
    pub span: Span,
    /// The agents that this step and those below it run in the whole run, over all repetitions.
    pub agents: Count,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StepKind {
    Agent(Box<OutlinedAgent>),
    /// A call of `shell`, as [`OutlinedCommand::shown`] gives it before the parameters are known.
    Command(String),
    Question(Known),
    /// Its steps are those of the workflow of this name, each with the span of the call.
    Workflow(String),
    Phase(Known),
    Parallel,
    /// Its steps are those of its stages, in order.
    Pipeline,
    Loop,
    /// Steps that run only on a condition. Each arm of an `if` is one of these.
    Branch,
    /// Code that may run agents and that could not be followed, such as a recursive call.
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct OutlinedAgent {
    pub label: Known,
    pub profile: Known,
    pub model: Known,
    pub effort: Known,
    pub thread: Known,
    pub phase: Known,
    pub worktree: Known,
    /// None when the options cannot be read from the text.
    pub has_schema: Option<bool>,
    pub isolated: Option<bool>,
}

/// A text that a call is given.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Known {
    #[default]
    Absent,
    Text(String),
    /// It is computed, or differs between repetitions.
    Varies,
}

/// How many times something happens, if no agent fails and nothing raises.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count {
    pub min: u64,
    /// None when the text gives no bound.
    pub max: Option<u64>,
    /// Why `min` and `max` differ. None exactly when they do not.
    pub cause: Option<Cause>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cause {
    /// The loop, condition or list that decides.
    pub span: Span,
    /// False only when no agent's answer can have a say, so that a rehearsal on the same `args`
    /// gives the exact figure.
    pub by_answer: bool,
}

impl Default for Count {
    fn default() -> Self {
        Self::exactly(0)
    }
}

impl Count {
    pub const fn exactly(count: u64) -> Self {
        Self { min: count, max: Some(count), cause: None }
    }

    pub fn exact(self) -> Option<u64> {
        (self.max == Some(self.min)).then_some(self.min)
    }
}

/// The arithmetic of counts. A result keeps the cause that an answer has a say in, if there is one.
impl Count {
    pub(super) fn between(min: u64, max: Option<u64>, cause: Cause) -> Self {
        Self { min, max, cause: (max != Some(min)).then_some(cause) }
    }

    fn combined(self, other: Self, min: u64, max: Option<u64>) -> Self {
        let cause = [other.cause, self.cause].into_iter().flatten().max_by_key(|cause| cause.by_answer);
        Self::between(min, max, cause.unwrap_or(Cause { span: Span::default(), by_answer: true }))
    }

    pub(super) fn plus(self, other: Self) -> Self {
        let max = self.max.zip(other.max).and_then(|(a, b)| a.checked_add(b));
        self.combined(other, self.min.saturating_add(other.min), max)
    }

    pub(super) fn times(self, other: Self) -> Self {
        if self.max == Some(0) || other.max == Some(0) {
            return Self::exactly(0);
        }
        let max = self.max.zip(other.max).and_then(|(a, b)| a.checked_mul(b));
        self.combined(other, self.min.saturating_mul(other.min), max)
    }

    pub(super) fn least(self, other: Self) -> Self {
        self.combined(other, self.min.min(other.min), self.max.into_iter().chain(other.max).min())
    }

    /// This or the other, as `cause` decides.
    pub(super) fn or(self, other: Self, cause: Cause) -> Self {
        let (min, max) = (self.min.min(other.min), self.max.zip(other.max).map(|(a, b)| a.max(b)));
        let inner = self.combined(other, 0, None).cause.filter(|_| self.cause.or(other.cause).is_some());
        Self::between(min, max, inner.filter(|inner| inner.by_answer && !cause.by_answer).unwrap_or(cause))
    }

    pub(super) fn or_fewer(self, cause: Cause) -> Self {
        self.or(Self::exactly(0), cause)
    }
}
