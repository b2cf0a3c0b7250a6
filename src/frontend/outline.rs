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
