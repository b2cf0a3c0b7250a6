//! The instructions of a register machine.

use std::cmp::Ordering;

use crate::frontend::ast::{BinaryOp, CompareOp, Conversion, UnaryOp};

macro_rules! indices {
    ($($(#[$doc:meta])* $name:ident($int:ty);)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub struct $name(pub $int);

        impl $name {
            #[inline(always)]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

indices! {
    Reg(u16);
    /// The position of an instruction in the program.
    Label(u32);
    ConstantId(u32);
    FunctionId(u32);
    GlobalId(u32);
    NameId(u32);
    TemplateId(u32);
    /// One of the program's key lists.
    Shape(u16);
}

impl Shape {
    /// The empty list: a call without keywords.
    pub const EMPTY: Self = Self(0);
}

/// The registers that an instruction reads or writes in a row. Since they need not lie side by
/// side, a call takes variables from where they are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Operands {
    /// The registers themselves if they fit, and otherwise their place in the program's table.
    pub inline: [Reg; Self::INLINE],
    count: u8,
}

impl Operands {
    pub const INLINE: usize = 4;
    pub const MAX: usize = u8::MAX as usize;

    pub fn new(registers: &[Reg], table: &mut Vec<Reg>) -> Option<Self> {
        let mut operands = Self { count: registers.len().try_into().ok()?, ..Self::default() };
        if let Some(inline) = operands.inline.get_mut(..registers.len()) {
            inline.copy_from_slice(registers);
        } else {
            operands.inline[..2].copy_from_slice(&[Reg(table.len() as u16), Reg((table.len() >> 16) as u16)]);
            table.extend_from_slice(registers);
        }
        Some(operands)
    }

    #[inline(always)]
    pub fn count(&self) -> usize {
        self.count.into()
    }

    #[inline(always)]
    pub fn resolve<'a>(&'a self, table: &'a [Reg]) -> &'a [Reg] {
        let start = self.inline[0].index() | self.inline[1].index() << 16;
        self.inline.get(..self.count()).unwrap_or_else(|| &table[start..start + self.count()])
    }
}

/// The outcomes of a comparison, of less, equal and greater, for which a jump is taken.
#[derive(Clone, Copy, Debug)]
pub struct Outcomes(u8);

impl Outcomes {
    /// Those for which the truth of `op` is `when`. Order must decide `op`.
    #[inline(always)]
    pub fn of(op: CompareOp, when: bool) -> Self {
        let accepted = match op {
            CompareOp::Less => 0b001,
            CompareOp::LessOrEqual => 0b011,
            CompareOp::Greater => 0b100,
            CompareOp::GreaterOrEqual => 0b110,
            CompareOp::Equal | CompareOp::Is | CompareOp::In => 0b010,
            CompareOp::NotEqual | CompareOp::IsNot | CompareOp::NotIn => 0b101,
        };
        Self(if when { accepted } else { !accepted })
    }

    #[inline(always)]
    pub fn include(self, order: Ordering) -> bool {
        self.0 >> (order as i8 + 1) & 1 == 1
    }
}

/// The primitives that wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Primitive {
    Agent,
    Shell,
    Ask,
    Workflow,
    Parallel,
    Pipeline,
}

impl Primitive {
    pub const ALL: [Self; 6] =
        [Self::Agent, Self::Shell, Self::Ask, Self::Workflow, Self::Parallel, Self::Pipeline];

    pub fn name(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Shell => "shell",
            Self::Ask => "ask",
            Self::Workflow => "workflow",
            Self::Parallel => "parallel",
            Self::Pipeline => "pipeline",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|primitive| primitive.name() == name)
    }

    /// What it adds to a call path, where `n` counts the earlier awaits of the same primitive under
    /// the same path.
    pub fn path_step(self) -> String {
        let branch = match self {
            Self::Parallel => "[branch]",
            Self::Pipeline => "[item:stage]",
            Self::Agent | Self::Shell | Self::Ask | Self::Workflow => "",
        };
        format!("{}#n{branch}", self.name())
    }
}

/// An instruction reads all its inputs before it writes `to`. In a call, the last arguments are
/// the ones that `keywords` names. A loop's state is a `source` and a `cursor` register.
#[derive(Clone, Copy, Debug)]
pub enum Op {
    Move {
        to: Reg,
        from: Reg,
    },
    Constant {
        to: Reg,
        constant: ConstantId,
    },
    /// Raises if the variable has no value. Left out where it is sure to have one.
    CheckBound {
        variable: Reg,
    },
    Unbind {
        variable: Reg,
    },
    LoadGlobal {
        to: Reg,
        global: GlobalId,
    },
    StoreGlobal {
        global: GlobalId,
        from: Reg,
    },
    /// Moves the variable's value into a new cell, which closures can share.
    MakeCell {
        variable: Reg,
    },
    LoadCell {
        to: Reg,
        cell: Reg,
    },
    StoreCell {
        cell: Reg,
        from: Reg,
    },

    Add {
        to: Reg,
        left: Reg,
        right: Reg,
        in_place: bool,
    },
    /// `left + amount`, or `left - amount` with the amount negated.
    AddInt {
        to: Reg,
        left: Reg,
        amount: i32,
        subtracts: bool,
        in_place: bool,
    },
    Subtract {
        to: Reg,
        left: Reg,
        right: Reg,
        in_place: bool,
    },
    Binary {
        op: BinaryOp,
        to: Reg,
        left: Reg,
        right: Reg,
        in_place: bool,
    },
    Unary {
        op: UnaryOp,
        to: Reg,
        operand: Reg,
    },
    Compare {
        op: CompareOp,
        to: Reg,
        left: Reg,
        right: Reg,
    },
    Length {
        to: Reg,
        of: Reg,
    },
    /// One step of `min` or `max`. `best` may be unbound.
    Extreme {
        to: Reg,
        best: Reg,
        item: Reg,
        greatest: bool,
    },
    /// One step of `sum`; `error` carries the rounding error of floats.
    Accumulate {
        total: Reg,
        error: Reg,
        item: Reg,
    },
    /// Adds the rounding error back.
    Total {
        to: Reg,
        total: Reg,
        error: Reg,
    },

    Jump {
        target: Label,
    },
    /// The back edge of a `while`.
    Loop {
        target: Label,
    },
    JumpIf {
        value: Reg,
        when: bool,
        target: Label,
    },
    JumpIfNone {
        value: Reg,
        when: bool,
        target: Label,
    },
    JumpIfBound {
        value: Reg,
        target: Label,
    },
    JumpIfEqual {
        left: Reg,
        right: Reg,
        when: bool,
        target: Label,
    },
    JumpIfIs {
        left: Reg,
        right: Reg,
        when: bool,
        target: Label,
    },
    /// `literal` restates an item that is a string literal, whose hash is known.
    JumpIfIn {
        item: Reg,
        literal: Option<ConstantId>,
        container: Reg,
        when: bool,
        target: Label,
    },
    /// For `<`, `<=`, `>` and `>=`. `outcomes` restates `op` and `when` for two integers.
    JumpIfCompare {
        op: CompareOp,
        left: Reg,
        right: Reg,
        when: bool,
        outcomes: Outcomes,
        target: Label,
    },
    /// The same with a literal, and also for `==` and `!=`.
    JumpIfCompareInt {
        op: CompareOp,
        left: Reg,
        right: i32,
        when: bool,
        outcomes: Outcomes,
        target: Label,
    },

    Iterate {
        source: Reg,
        cursor: Reg,
        over: Reg,
    },
    /// `range(cursor, source)`, without building the range.
    IterateRange {
        source: Reg,
        cursor: Reg,
    },
    /// Jumps if there is another item.
    Next {
        to: Reg,
        source: Reg,
        cursor: Reg,
        target: Label,
    },
    /// `Next` after an `IterateRange`.
    NextInRange {
        to: Reg,
        source: Reg,
        cursor: Reg,
        step: i32,
        target: Label,
    },
    /// `Next` and a two-way `Unpack`, without a tuple in between.
    NextPair {
        first: Reg,
        second: Reg,
        source: Reg,
        cursor: Reg,
        target: Label,
    },
    /// Copies the counter of an `enumerate` and raises it by one.
    Count {
        to: Reg,
        counter: Reg,
    },

    MakeList {
        to: Reg,
        items: Operands,
    },
    MakeTuple {
        to: Reg,
        items: Operands,
    },
    MakeSet {
        to: Reg,
    },
    /// A dict with distinct constant string keys.
    MakeDict {
        to: Reg,
        keys: Shape,
        values: Operands,
    },
    MakeSlice {
        to: Reg,
        start: Reg,
        stop: Reg,
        step: Reg,
    },
    /// Adds one item to a list or set that is being built.
    Append {
        collection: Reg,
        item: Reg,
    },
    /// `*items` in a list or set, `**items` in a dict.
    Extend {
        collection: Reg,
        items: Reg,
    },
    /// `**items` in a call, where a repeated key is an error.
    MergeKeywords {
        keywords: Reg,
        items: Reg,
    },
    Unpack {
        from: Reg,
        targets: Operands,
    },
    /// The target at `star` takes a list of the rest.
    UnpackStar {
        from: Reg,
        targets: Operands,
        star: u8,
    },

    GetItem {
        to: Reg,
        from: Reg,
        key: Reg,
    },
    /// `GetItem` with a constant string, whose hash is known.
    GetKey {
        to: Reg,
        from: Reg,
        key: ConstantId,
    },
    GetIndex {
        to: Reg,
        from: Reg,
        index: i32,
    },
    /// `from[key + offset]`
    GetOffset {
        to: Reg,
        from: Reg,
        key: Reg,
        offset: i32,
    },
    GetSlice {
        to: Reg,
        from: Reg,
        start: Reg,
        stop: Reg,
        step: Reg,
    },
    SetItem {
        of: Reg,
        key: Reg,
        value: Reg,
    },
    /// `SetItem` with a constant string.
    SetKey {
        of: Reg,
        key: ConstantId,
        value: Reg,
    },
    DeleteItem {
        of: Reg,
        key: Reg,
    },
    GetAttribute {
        to: Reg,
        from: Reg,
        name: NameId,
    },
    /// An unbound `value` sets nothing.
    SetAttribute {
        of: Reg,
        name: NameId,
        value: Reg,
    },
    DeleteAttribute {
        of: Reg,
        name: NameId,
    },

    Format {
        to: Reg,
        template: TemplateId,
    },
    Convert {
        to: Reg,
        from: Reg,
        conversion: Conversion,
    },
    /// Turns a mutable value into its text now, because a later field might change it.
    Freeze {
        to: Reg,
        from: Reg,
    },

    /// `slots` holds the default values, then the captured cells.
    MakeFunction {
        to: Reg,
        function: FunctionId,
        slots: Operands,
    },
    MakeClass {
        to: Reg,
        name: NameId,
        base: Reg,
    },
    /// `super().__init__`, bound to `instance`.
    Super {
        to: Reg,
        instance: Reg,
    },
    Call {
        to: Reg,
        callee: Reg,
        arguments: Operands,
        keywords: Shape,
    },
    CallBound {
        to: Reg,
        callee: ConstantId,
        arguments: Operands,
        keywords: Shape,
    },
    /// The first argument is the receiver.
    CallMethod {
        to: Reg,
        name: NameId,
        arguments: Operands,
        keywords: Shape,
    },
    /// `CallMethod` of `append` and of `get`, which lists and dicts answer without a call.
    CallAppend {
        to: Reg,
        name: NameId,
        arguments: Operands,
    },
    /// `literal` lists the key if that is a string literal, and is empty otherwise.
    CallGet {
        to: Reg,
        name: NameId,
        arguments: Operands,
        literal: Shape,
    },
    /// A call with `*` or `**`, whose arguments are in an iterable and a dict.
    CallSpread {
        to: Reg,
        callee: Reg,
        arguments: Reg,
        keywords: Option<Reg>,
    },
    Return {
        value: Reg,
    },
    Yield {
        to: Reg,
        value: Reg,
    },
    /// Runs again on every resume. `to` holds the value that was sent, and at last the result.
    YieldFrom {
        to: Reg,
        source: Reg,
        cursor: Reg,
    },

    Raise {
        exception: Reg,
        cause: Option<Reg>,
    },
    /// A bare `raise`.
    RaiseCurrent,
    /// Passes on an exception that no clause caught.
    Reraise {
        exception: Reg,
    },
    JumpUnlessCaught {
        exception: Reg,
        class: Reg,
        target: Label,
    },
    /// Enters a `finally` block, and leaves the way back in `link`.
    EnterFinally {
        link: Reg,
        target: Label,
    },
    LeaveFinally {
        link: Reg,
    },

    /// Jumps unless the subject is a list, tuple or range of `length` items, or `at_least` that.
    MatchSequence {
        subject: Reg,
        length: u16,
        at_least: bool,
        target: Label,
    },
    MatchMapping {
        subject: Reg,
        target: Label,
    },
    MatchKey {
        to: Reg,
        subject: Reg,
        key: Reg,
        target: Label,
    },
    MatchClass {
        subject: Reg,
        class: Reg,
        positional: u8,
        target: Label,
    },
    MatchAttribute {
        to: Reg,
        subject: Reg,
        name: NameId,
        target: Label,
    },

    /// Starts nothing. It makes a value that `Await` starts, and it is then that the call path
    /// grows by the primitive's [step](Primitive::path_step).
    Primitive {
        primitive: Primitive,
        to: Reg,
        arguments: Operands,
        keywords: Shape,
    },
    /// `is_of_call` says that the instruction before it made `value`, for this use alone.
    Await {
        to: Reg,
        value: Reg,
        is_of_call: bool,
    },
    /// Ends the run with the result of `main()`, which must be a string, a dict or a list.
    Finish {
        result: Reg,
    },
}

const _: () = assert!(size_of::<Op>() == 20);

impl Op {
    /// The general instruction that this one is a shortcut for.
    pub fn general(self) -> Self {
        match self {
            Self::CallAppend { to, name, arguments } | Self::CallGet { to, name, arguments, .. } => {
                Self::CallMethod { to, name, arguments, keywords: Shape::EMPTY }
            }
            _ => self,
        }
    }

    pub fn target_mut(&mut self) -> Option<&mut Label> {
        match self {
            Self::Jump { target }
            | Self::Loop { target }
            | Self::JumpIf { target, .. }
            | Self::JumpIfNone { target, .. }
            | Self::JumpIfBound { target, .. }
            | Self::JumpIfEqual { target, .. }
            | Self::JumpIfIs { target, .. }
            | Self::JumpIfIn { target, .. }
            | Self::JumpIfCompare { target, .. }
            | Self::JumpIfCompareInt { target, .. }
            | Self::Next { target, .. }
            | Self::NextInRange { target, .. }
            | Self::NextPair { target, .. }
            | Self::JumpUnlessCaught { target, .. }
            | Self::EnterFinally { target, .. }
            | Self::MatchSequence { target, .. }
            | Self::MatchMapping { target, .. }
            | Self::MatchKey { target, .. }
            | Self::MatchClass { target, .. }
            | Self::MatchAttribute { target, .. } => Some(target),
            _ => None,
        }
    }
}
