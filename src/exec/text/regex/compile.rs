//! A pattern's tree to the matcher's instructions, and what is known of them before a search.

use super::{
    class::{ByteSet, Class, END, Member},
    parse::{Anchor, Case, Count, Greed, Node, UNBOUNDED},
};

/// The place of an instruction.
pub(super) type Label = u32;
/// The number of a register. Group `n` has `2n` and `2n + 1`; the last closed group comes next.
pub(super) type Slot = u32;

pub(super) enum Instruction {
    Literal(String),
    One(Class),
    /// A repeated class. Backtracking moves its end, so it needs one stack entry in all.
    Run(Class, Count, Greed),
    Anchor(Anchor),
    /// Goes on at the first label, and at the second if that fails.
    Fork(Label, Label),
    Jump(Label),
    Open(Slot),
    Close(Slot),
    /// A counted loop has two registers: its rounds so far, and where the last optional one began.
    ResetLoop(Slot),
    Loop {
        slot: Slot,
        count: Count,
        is_lazy: bool,
        exit: Label,
    },
    /// Notes the height of the stack and the position in two registers. A look-around goes on from
    /// that position at `resumes`.
    Mark {
        slot: Slot,
        resumes: Option<Label>,
    },
    /// Forgets the choices that were left since the mark.
    Commit {
        slot: Slot,
        rewinds: bool,
    },
    Back(u32),
    Backreference(Slot, Case),
    UnlessCaptured(Slot, Label),
    Fail,
    Accept,
}

pub(super) struct Step {
    pub instruction: Instruction,
    /// Unless the text goes on with one of these, matching from here fails and changes nothing.
    pub first: ByteSet,
}

pub(super) struct Program {
    pub steps: Vec<Step>,
    pub last_group: Slot,
    pub registers: Slot,
    pub start: Start,
    /// A run without a limit that every match begins with. A search that failed from its start would
    /// fail from anywhere inside it, which keeps `\w+@` and `.*x` linear.
    pub leading_run: Option<Label>,
}

/// How a search finds the next place that is worth a try.
pub(super) enum Start {
    OfText,
    OfLine,
    Literal(String),
    FewBytes([u8; 3]),
    FirstBytes,
}

pub(super) fn compile(tree: Node, groups: usize) -> Program {
    let last_group = 2 * (groups as Slot + 1);
    let mut program = Program {
        steps: Vec::new(),
        last_group,
        registers: last_group + 1,
        start: Start::FirstBytes,
        leading_run: None,
    };
    program.node(tree);
    program.push(Instruction::Accept);
    // A jump backwards sees the first pass's result in the second. Each set is wide enough at all times.
    let backwards = (0..program.steps.len()).rev();
    for label in backwards.clone().chain(backwards) {
        program.steps[label].first = program.first_bytes(label);
    }
    program.spare_runs_from_backtracking();
    program.plan_start();
    program
}

impl Program {
    fn here(&self) -> Label {
        self.steps.len() as Label
    }

    fn push(&mut self, instruction: Instruction) -> Label {
        self.steps.push(Step { instruction, first: ByteSet::ALL });
        self.here() - 1
    }

    /// Keeps a place for an instruction whose target is not yet known.
    fn reserve(&mut self) -> Label {
        self.push(Instruction::Fail)
    }

    fn fill(&mut self, label: Label, instruction: Instruction) {
        self.steps[label as usize].instruction = instruction;
    }

    fn two_registers(&mut self) -> Slot {
        self.registers += 2;
        self.registers - 2
    }

    fn node(&mut self, node: Node) {
        match node {
            Node::Literal(c) => _ = self.push(Instruction::Literal(c.into())),
            Node::Class(class) => _ = self.push(Instruction::One(class)),
            Node::Anchor(anchor) => _ = self.push(Instruction::Anchor(anchor)),
            Node::Backreference(group, case) => {
                _ = self.push(Instruction::Backreference(2 * group as Slot, case))
            }
            Node::Sequence(items) => self.sequence(items),
            Node::Alternatives(all) => self.alternatives(all),
            Node::Capture(group, body) => {
                self.push(Instruction::Open(2 * group as Slot));
                self.node(*body);
                self.push(Instruction::Close(2 * group as Slot));
            }
            Node::Atomic(body) => {
                let slot = self.two_registers();
                self.push(Instruction::Mark { slot, resumes: None });
                self.node(*body);
                self.push(Instruction::Commit { slot, rewinds: false });
            }
            Node::Repeat { body, count, greed, may_be_empty } => {
                self.repeat(*body, count, greed, may_be_empty)
            }
            Node::Look { body, back, is_negated } => self.look(*body, back, is_negated),
            Node::IfCaptured(group, branches) => {
                let ([yes, no], test) = (*branches, self.reserve());
                self.node(yes);
                let jump = self.reserve();
                self.fill(test, Instruction::UnlessCaptured(2 * group as Slot, self.here()));
                self.node(no);
                self.fill(jump, Instruction::Jump(self.here()));
            }
        }
    }

    fn sequence(&mut self, items: Vec<Node>) {
        let mut follows_literal = false;
        for item in items {
            let is_literal = matches!(item, Node::Literal(_));
            match (item, self.steps.last_mut().map(|step| &mut step.instruction)) {
                (Node::Literal(c), Some(Instruction::Literal(text))) if follows_literal => text.push(c),
                (item, _) => self.node(item),
            }
            follows_literal = is_literal;
        }
    }

    fn alternatives(&mut self, mut all: Vec<Node>) {
        let (last, mut jumps) = (all.pop(), Vec::new());
        for alternative in all {
            let fork = self.reserve();
            self.node(alternative);
            jumps.push(self.reserve());
            self.fill(fork, Instruction::Fork(fork + 1, self.here()));
        }
        last.into_iter().for_each(|last| self.node(last));
        jumps.into_iter().for_each(|jump| self.fill(jump, Instruction::Jump(self.here())));
    }

    fn repeat(&mut self, body: Node, count: Count, greed: Greed, may_be_empty: bool) {
        let fork = |again, exit| {
            if greed == Greed::Lazy { Instruction::Fork(exit, again) } else { Instruction::Fork(again, exit) }
        };
        let start = self.here();
        match (body, count.min, count.max) {
            (Node::Class(class), ..) => _ = self.push(Instruction::Run(class, count, greed)),
            (Node::Literal(c), ..) => {
                self.push(Instruction::Run(Class::new(&[Member::Code(c.into())], false, 0), count, greed));
            }
            // Python commits to each round of a possessive loop, and then to their number.
            (body, ..) if greed == Greed::Possessive => {
                let body = Box::new(Node::Atomic(Box::new(body)));
                self.node(Node::Atomic(Box::new(Node::Repeat {
                    body,
                    count,
                    greed: Greed::Greedy,
                    may_be_empty,
                })));
            }
            (body, 0, max) if max == 1 || (max == UNBOUNDED && !may_be_empty) => {
                self.reserve();
                self.node(body);
                if max > 1 {
                    self.push(fork(start + 1, self.here() + 1));
                }
                self.fill(start, fork(start + 1, self.here()));
            }
            (body, 1, UNBOUNDED) if !may_be_empty => {
                self.node(body);
                self.push(fork(start, self.here() + 1));
            }
            (body, ..) => {
                let slot = self.two_registers();
                self.push(Instruction::ResetLoop(slot));
                let head = self.reserve();
                self.node(body);
                let exit = self.push(Instruction::Jump(head)) + 1;
                self.fill(head, Instruction::Loop { slot, count, is_lazy: greed == Greed::Lazy, exit });
            }
        }
    }

    fn look(&mut self, body: Node, back: u32, is_negated: bool) {
        let (slot, mark) = (self.two_registers(), self.reserve());
        let fork = is_negated.then(|| self.reserve());
        if back > 0 {
            self.push(Instruction::Back(back));
        }
        self.node(body);
        self.push(Instruction::Commit { slot, rewinds: true });
        if let Some(fork) = fork {
            self.push(Instruction::Fail);
            self.fill(fork, Instruction::Fork(fork + 1, self.here()));
        }
        self.fill(mark, Instruction::Mark { slot, resumes: Some(self.here()) });
    }

    fn first_bytes(&self, label: usize) -> ByteSet {
        let of = |label: Label| self.steps[label as usize].first;
        let next = || self.steps[label + 1].first;
        match self.steps[label].instruction {
            Instruction::Literal(ref text) => ByteSet::of(text.bytes().take(1)),
            Instruction::Run(ref class, Count { min: 0, .. }, _) => class.first_bytes().union(next()),
            Instruction::One(ref class) | Instruction::Run(ref class, ..) => class.first_bytes(),
            Instruction::Anchor(Anchor::TextEnd | Anchor::LastLineEnd | Anchor::LineEnd) => {
                next().intersection(ByteSet::of([END, b'\n']))
            }
            Instruction::Mark { resumes: Some(after), .. } => next().intersection(of(after)),
            Instruction::Anchor(_)
            | Instruction::Open(_)
            | Instruction::Close(_)
            | Instruction::Mark { .. } => next(),
            Instruction::ResetLoop(_) => match self.steps[label + 1].instruction {
                Instruction::Loop { count: Count { min: 1.., .. }, .. } => of(label as Label + 2),
                _ => next(),
            },
            Instruction::Fork(first, second) => of(first).union(of(second)),
            Instruction::Jump(target) => of(target),
            Instruction::Loop { exit: other, .. } | Instruction::UnlessCaptured(_, other) => {
                next().union(of(other))
            }
            Instruction::Fail => ByteSet::default(),
            Instruction::Commit { .. }
            | Instruction::Back(_)
            | Instruction::Backreference(..)
            | Instruction::Accept => ByteSet::ALL,
        }
    }

    /// A run need not give back characters that what follows could not begin with.
    fn spare_runs_from_backtracking(&mut self) {
        for label in 1..self.steps.len() {
            let follows = self.steps[label].first;
            if let Instruction::Run(class, count, greed) = &mut self.steps[label - 1].instruction
                && (count.min == count.max || class.first_bytes().intersection(follows) == ByteSet::default())
            {
                *greed = Greed::Possessive;
            }
        }
    }

    fn plan_start(&mut self) {
        let instructions = || self.steps.iter().map(|step| &step.instruction);
        let opened =
            instructions().take_while(|instruction| matches!(instruction, Instruction::Open(_))).count();
        let leading = &self.steps[opened].instruction;
        let reads_groups =
            instructions().any(|instruction| matches!(instruction, Instruction::Backreference(..)));
        if matches!(leading, Instruction::Run(_, Count { max: UNBOUNDED, .. }, _)) && !reads_groups {
            self.leading_run = Some(opened as Label);
        }
        self.start = match leading {
            Instruction::Anchor(Anchor::TextStart) => Start::OfText,
            Instruction::Anchor(Anchor::LineStart) => Start::OfLine,
            Instruction::Literal(text) if text.len() > 1 => Start::Literal(text.clone()),
            _ => self.steps[0].first.few().map_or(Start::FirstBytes, Start::FewBytes),
        };
    }
}
