//! What a script will run, as far as its text tells: the static half of a plan.

use super::Span;

/// The calls of a script in the order that they are made, with helpers inlined.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outline {
    pub steps: Vec<Step>,
    pub agents: Count,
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
