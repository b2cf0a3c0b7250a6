//! How often the code at hand runs: branches, loops and early exits.

use foldhash::HashMap;

use super::{
    Atom, Flow, Value,
    value::Taint,
    variables::{Changes, Mark},
};
use crate::frontend::{
    Span,
    outline::{Cause, Count, Step, StepKind},
};

pub const ONCE: Count = Count::exactly(1);

pub struct Control {
    frames: Vec<Frame>,
    pub loops: Vec<Loop>,
    pub steps: Vec<Step>,
    pub exits: Exits,
    /// The lists that silent passes have added provisional items to.
    pub provisional: Vec<usize>,
    /// This pass only learns what a loop changes.
    pub is_silent: bool,
    /// No path gets here.
    pub is_dead: bool,
    pub is_caught: bool,
    /// The run may go on after a `raise` here: in a `try`, or in a branch of `parallel` or `pipeline`.
    pub survives_raise: bool,
    time: u32,
}

/// A stretch of code that runs `count` times for each run of the one around it.
#[derive(Clone, Copy)]
pub struct Frame {
    pub opened: u32,
    count: Count,
    /// False where an exception or laziness may cut it short.
    is_sure: bool,
    /// In the whole run.
    pub total: Count,
    pub is_certain: bool,
    /// Covers whether it runs.
    pub taint: Taint,
    pub in_loop: Option<usize>,
    /// The agents in one run of it, so far.
    pub tally: Count,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LoopKind {
    For,
    /// A generator expression, which may never be run to its end.
    Lazy,
    While,
    /// The branches of `parallel` or `pipeline`.
    Concurrent,
}

/// One pass over a loop.
pub struct Loop {
    pub kind: LoopKind,
    pub span: Span,
    pub count: Count,
    pub is_open: bool,
    pub is_silent: bool,
    pub may_end_early: bool,
    /// The latest answer before the loop, and before this pass.
    pub answers_before: (Taint, Taint),
    /// Once it is closed: the outer slots that it assigns, with the time that it first does.
    pub assigned: HashMap<usize, u32>,
    parent: Option<usize>,
}

/// The latest jump of each kind that has not yet reached its target.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Exits {
    pub breaks: Option<Exit>,
    pub continues: Option<Exit>,
    pub returns: Option<Exit>,
    /// Where the test of a `while` ends it.
    pub finishes: Option<Exit>,
    pub raises: Option<Exit>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Exit {
    time: u32,
    pub span: Span,
    pub taint: Taint,
    pub is_one_of_several: bool,
}

/// When a container or function was made.
#[derive(Clone, Copy)]
pub struct Birth {
    pub time: u32,
    pub in_loop: Option<usize>,
}

/// Paths of which exactly one is taken.
pub struct Arms {
    mark: Mark,
    span: Span,
    pub taint: Taint,
    live: Vec<Changes>,
    tally: Option<Count>,
}

pub fn cause(span: Span, taint: Taint) -> Cause {
    Cause { span, by_answer: taint > 0 }
}

pub fn maybe(span: Span, taint: Taint) -> Count {
    ONCE.or_fewer(cause(span, taint))
}

/// The latest of the exits that differ between the pairs, standing for all of them.
pub fn new_exit<const N: usize>(pairs: [(Option<Exit>, Option<Exit>); N]) -> Option<Exit> {
    pairs
        .into_iter()
        .filter(|(before, now)| before != now)
        .filter_map(|(_, now)| now)
        .max_by_key(|exit| exit.taint)
}

impl Control {
    pub fn new() -> Self {
        let tally = Count::exactly(0);
        let whole = Frame {
            opened: 0,
            count: ONCE,
            is_sure: true,
            total: ONCE,
            is_certain: true,
            taint: 0,
            in_loop: None,
            tally,
        };
        let (loops, steps, exits, provisional) = Default::default();
        Self {
            frames: vec![whole],
            loops,
            steps,
            exits,
            provisional,
            is_silent: false,
            is_dead: false,
            is_caught: false,
            survives_raise: false,
            time: 0,
        }
    }

    pub fn frame(&self) -> &Frame {
        &self.frames[self.frames.len() - 1]
    }

    fn frame_mut(&mut self) -> &mut Frame {
        let last = self.frames.len() - 1;
        &mut self.frames[last]
    }

    pub fn height(&self) -> usize {
        self.frames.len()
    }

    pub fn tick(&mut self) -> u32 {
        self.time += 1;
        self.time
    }

    pub fn birth(&mut self) -> Birth {
        Birth { time: self.tick(), in_loop: self.frame().in_loop }
    }

    /// A jump from here, which also stands for an `earlier` one to the same target.
    pub fn exit(&mut self, earlier: Option<Exit>, span: Span, taint: Taint) -> Option<Exit> {
        let taint = taint.max(self.frame().taint).max(earlier.map_or(0, |earlier| earlier.taint));
        Some(Exit {
            time: self.tick(),
            span: self.frame().count.cause.map_or(span, |cause| cause.span),
            taint,
            is_one_of_several: earlier.is_some(),
        })
    }

    /// The pair for [`new_exit`], where a `raise` since `before` is a jump like any other.
    pub fn survived_raises(&self, before: Exits) -> (Option<Exit>, Option<Exit>) {
        if self.survives_raise { (before.raises, self.exits.raises) } else { (None, None) }
    }

    pub fn loops_from(&self, innermost: Option<usize>) -> impl Iterator<Item = &Loop> {
        let get = |index: Option<usize>| index.map(|index| &self.loops[index]);
        std::iter::successors(get(innermost), move |inner| get(inner.parent))
    }

    pub fn open(&mut self, count: Count, taint: Taint, is_sure: bool) {
        let (opened, outer) = (self.tick(), *self.frame());
        self.frames.push(Frame {
            opened,
            count,
            is_sure,
            total: outer.total.times(count),
            is_certain: outer.is_certain && is_sure && count.min > 0,
            taint: outer.taint.max(taint),
            in_loop: outer.in_loop,
            tally: Count::exactly(0),
        });
    }

    /// What follows may be skipped. Many such stretches in a row share the one frame above `height`.
    pub fn open_optional(&mut self, height: usize, span: Span, taint: Taint) {
        let taint = taint.max(self.frame().taint);
        if self.height() > height {
            self.close_to(height);
        }
        self.open(maybe(span, taint), taint, true);
    }

    /// Leaves the frame's agents uncounted.
    fn close(&mut self) -> Frame {
        let frame = *self.frame();
        self.frames.pop();
        frame
    }

    pub fn close_to(&mut self, height: usize) {
        while self.height() > height {
            let frame = self.close();
            self.count_agents(frame.count.times(frame.tally));
        }
    }

    fn count_agents(&mut self, agents: Count) {
        let frame = self.frame_mut();
        frame.tally = frame.tally.plus(agents);
    }

    /// Whether the code at hand runs exactly once, and in order, for the one object born then.
    pub fn is_straight_since(&self, birth: Birth) -> bool {
        self.frame().opened < birth.time && birth.in_loop.is_none_or(|index| self.loops[index].is_open)
    }

    /// How often the code at hand runs, if nothing cuts it short, for each run of the first `height` frames.
    pub fn times_above(&self, height: usize) -> Count {
        self.frames[height..].iter().fold(ONCE, |count, frame| count.times(frame.count))
    }

    /// How often the code at hand runs for an object born then.
    pub fn times_since(&self, birth: Birth, span: Span) -> Count {
        let mut is_sure = birth.in_loop.is_none_or(|index| self.loops[index].is_open);
        let mut count = ONCE;
        for frame in self.frames.iter().rev().take_while(|frame| frame.opened > birth.time) {
            (count, is_sure) = (frame.count.times(count), is_sure && frame.is_sure);
        }
        if is_sure { count } else { count.or_fewer(cause(span, Taint::MAX)) }
    }
}

impl Flow<'_> {
    pub(super) fn any_count(&self, span: Span, taint: Taint) -> Count {
        Count::between(0, None, cause(span, taint.max(self.control.frame().taint)))
    }

    /// Adds a step that runs `agents` agents each time it is reached.
    pub(super) fn step(&mut self, kind: StepKind, span: Span, agents: Count) {
        if !self.control.is_silent && !self.control.is_dead {
            self.control.count_agents(agents);
            self.note_tally();
            let agents = self.control.frame().total.times(agents);
            self.control.steps.push(Step { kind, span, agents, steps: Vec::new() });
        }
    }

    fn note_tally(&mut self) {
        if self.control.frame().total.max != Some(0) {
            self.facts.widest_stretch = self.facts.widest_stretch.max(self.control.frame().tally.min);
        }
    }

    /// Puts the steps that `run` makes, if any, under one step.
    pub(super) fn group<T>(&mut self, kind: StepKind, span: Span, run: impl FnOnce(&mut Self) -> T) -> T {
        let first = self.control.steps.len();
        let before = std::mem::take(&mut self.control.frame_mut().tally);
        let result = run(self);
        let frame = *self.control.frame();
        self.control.frame_mut().tally = before.plus(frame.tally);
        self.note_tally();
        let steps = self.control.steps.split_off(first);
        if !steps.is_empty() {
            self.control.steps.push(Step { kind, span, agents: frame.total.times(frame.tally), steps });
        }
        result
    }

    pub(super) fn arms(&self, span: Span, taint: Taint) -> Arms {
        Arms { mark: self.variables.mark(), span, taint, live: Vec::new(), tally: None }
    }

    pub(super) fn arm<T>(&mut self, arms: &mut Arms, span: Span, run: impl FnOnce(&mut Self) -> T) -> T {
        let start = self.variables.mark();
        self.control.open(maybe(span, arms.taint), arms.taint, true);
        let result = self.group(StepKind::Branch, span, run);
        let tally = self.control.close().tally;
        arms.tally = Some(arms.tally.map_or(tally, |others| others.or(tally, cause(arms.span, arms.taint))));
        self.end_path(arms, start);
        result
    }

    /// Notes where a path has got to, and goes back to its start.
    pub(super) fn end_path(&mut self, arms: &mut Arms, start: Mark) {
        if !std::mem::take(&mut self.control.is_dead) {
            let changes = self.changes_since(arms.mark);
            arms.live.push(changes);
        }
        self.variables.rewind(start);
    }

    pub(super) fn merge(&mut self, arms: Arms) {
        self.variables.rewind(arms.mark);
        self.merge_paths(&arms.live);
        self.control.is_dead = arms.live.is_empty();
        self.control.count_agents(arms.tally.unwrap_or_default());
    }

    /// Runs `run` for each thing that the value may be.
    pub(super) fn for_each_atom(
        &mut self,
        value: &Value,
        span: Span,
        mut run: impl FnMut(&mut Self, &Atom) -> Value,
    ) -> Value {
        if value.atoms.len() <= 1 {
            return run(self, value.only().unwrap_or(&Atom::Unknown)).tainted(value.taint);
        }
        let mut arms = self.arms(span, value.taint);
        let mut result = Value::default();
        for atom in &value.atoms {
            let one = self.arm(&mut arms, span, |flow| run(flow, atom));
            result = self.join(result, &one);
        }
        self.merge(arms);
        result.or_unknown().tainted(value.taint)
    }

    /// One pass that stands for `count` turns. Afterwards, variables are as they were before it.
    pub(super) fn pass(&mut self, mut turns: Loop, taint: Taint, body: impl FnOnce(&mut Self)) {
        let (mark, height, first_slot) =
            (self.variables.mark(), self.control.height(), self.variables.slots.len());
        let index = self.control.loops.len();
        turns.parent = self.control.frame().in_loop;
        self.control.open(turns.count, taint, turns.kind != LoopKind::Lazy);
        self.control.frame_mut().in_loop = Some(index);
        self.control.loops.push(turns);
        body(self);
        self.control.close_to(height);
        self.control.is_dead = false;
        self.variables.keep_from(first_slot, mark);
        self.variables.rewind(mark);
        let assignments = self.variables.history[mark.history..].iter().rev();
        self.control.loops[index].assigned =
            assignments.map(|assignment| (assignment.slot, assignment.time)).collect();
        self.control.loops[index].is_open = false;
    }

    pub(super) fn turns(&self, kind: LoopKind, span: Span, count: Count) -> Loop {
        Loop {
            kind,
            span,
            count,
            is_open: true,
            is_silent: self.control.is_silent,
            may_end_early: false,
            answers_before: (self.answers, self.answers),
            assigned: HashMap::default(),
            parent: None,
        }
    }

    /// Runs a loop. `count` is asked after the silent pass, since the body may change what it
    /// iterates. Returns the exits that the loop took in.
    pub(super) fn repeat(
        &mut self,
        kind: LoopKind,
        span: Span,
        count: impl FnOnce(&mut Self) -> (Count, Taint),
        mut body: impl FnMut(&mut Self),
    ) -> Exits {
        let (outer, answers_before, provisional) =
            (self.control.exits, self.answers, self.control.provisional.len());
        let inner = Exits { returns: outer.returns, raises: outer.raises, ..Exits::default() };
        self.control.exits = inner;
        let mark = self.variables.mark();
        let was_silent = std::mem::replace(&mut self.control.is_silent, true);
        let first_loop = self.control.loops.len();
        self.pass(self.turns(kind, span, self.any_count(span, 0)), 0, &mut body);
        self.control.is_silent = was_silent;

        let (mut count, mut taint) = count(self);
        let exits = self.control.exits;
        let early = new_exit([
            (None, exits.breaks),
            (None, exits.finishes),
            (outer.returns, exits.returns),
            self.control.survived_raises(outer),
        ]);
        if let Some(exit) = early {
            taint = taint.max(exit.taint);
            count = count.or(count.least(ONCE), cause(exit.span, taint));
        }
        // One turn may hand an answer to the next through any of the variables that it assigns.
        let carried =
            self.variables.history[mark.history..].iter().fold(taint, |taint, a| taint.max(a.value.taint));
        self.merge_history(mark, |value| value.widened().tainted(carried));

        if !was_silent {
            self.control.exits = inner;
            let head = self.variables.mark();
            let answers_before = (answers_before, self.answers);
            let turns =
                Loop { may_end_early: early.is_some(), answers_before, ..self.turns(kind, span, count) };
            self.pass(turns, taint, &mut body);
            let is_settled = !self.history_has_new_kinds(head);
            self.merge_history(head, |value| {
                if is_settled { value.clone() } else { value.clone().or(Atom::Unknown) }
            });
            for list in self.control.provisional.split_off(provisional) {
                self.lists[list].drop_provisional(first_loop);
            }
        }
        let exits = self.control.exits;
        self.control.exits = Exits { returns: exits.returns, raises: exits.raises, ..outer };
        exits
    }
}
