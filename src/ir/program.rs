//! A lowered script: functions, and the tables that their instructions point into.

use std::{ops::Range, sync::Arc};

use num_bigint::BigInt;

use super::{ConstantId, FunctionId, Label, NameId, Op, Operands, Reg};
use crate::frontend::{CallOptions, CommandPattern, Source, WorkflowParameter};

/// A lowered script. Its `Display` is the IR dump.
#[derive(Debug)]
pub struct Program {
    pub source: Source,
    /// The literal titles of `phase(...)` calls, in source order.
    pub phases: Vec<String>,
    pub parameters: Vec<WorkflowParameter>,
    /// Every workflow that it calls, also through others.
    pub workflows: Vec<LinkedWorkflow>,
    /// All that `shell` may run.
    pub(crate) commands: Vec<CommandPattern>,
    /// A package's calls. Its code gives `agent` a position in here in place of options.
    pub(crate) prepared_calls: Vec<PreparedCall>,
    pub(crate) functions: Vec<Function>,
    /// Of all the functions, so that a call or a return only changes the position.
    pub(crate) code: Code,
    pub(crate) constants: Vec<Constant>,
    /// Names of attributes, methods and classes.
    pub(crate) names: Vec<String>,
    pub(crate) special: SpecialMethods,
    pub(crate) globals: Vec<String>,
    /// Keyword names of calls, and keys of dict displays, as string constants.
    pub(crate) key_lists: Vec<Vec<ConstantId>>,
    pub(crate) templates: Vec<Vec<Piece>>,
}

/// A script that `workflow(name)` runs.
#[derive(Debug)]
pub struct LinkedWorkflow {
    pub name: String,
    pub source: Source,
    pub(crate) parameters: Vec<WorkflowParameter>,
    /// Takes `args` and a dict of parameters, runs the top-level statements, and awaits `main`.
    pub(crate) entry: FunctionId,
}

#[derive(Debug)]
pub struct PreparedCall {
    pub path: String,
    pub label: String,
    pub options: Arc<CallOptions>,
    /// The question, if the call is an approval.
    pub approval: Option<String>,
}

/// The special methods' places among the names, where the program has them.
#[derive(Debug)]
pub struct SpecialMethods {
    pub init: Option<NameId>,
    pub str: Option<NameId>,
    pub repr: Option<NameId>,
}

/// The text that a function's positions refer to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WrittenIn {
    #[default]
    Script,
    /// One of the program's workflows.
    Workflow(usize),
    /// No text of the user's. Tracebacks leave it out.
    BuiltIn,
}

impl Program {
    /// Runs the top-level statements, then awaits `main()`.
    pub(crate) const ENTRY: FunctionId = FunctionId(0);

    #[inline(always)]
    pub(crate) fn function(&self, id: FunctionId) -> &Function {
        &self.functions[id.index()]
    }

    pub(crate) fn source_of(&self, function: &Function) -> Option<&Source> {
        match function.written_in {
            WrittenIn::Script => Some(&self.source),
            WrittenIn::Workflow(index) => Some(&self.workflows[index].source),
            WrittenIn::BuiltIn => None,
        }
    }

    #[inline(always)]
    pub(crate) fn operands<'a>(&'a self, operands: &'a Operands) -> &'a [Reg] {
        operands.resolve(&self.code.operands)
    }
}

#[derive(Debug, Default)]
pub struct Code {
    /// In a finished program, padded to a power of two with instructions that nothing leads to.
    pub ops: Vec<Op>,
    /// For each instruction, where in the source it came from.
    pub offsets: Vec<u32>,
    /// The operands that do not fit in their instruction.
    pub operands: Vec<Reg>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Constant {
    None,
    Ellipsis,
    Bool(bool),
    Int(BigInt),
    /// The bits of an `f64`, so that `0.0` and `-0.0` stay apart.
    Float(u64),
    Str(String),
    Bytes(Vec<u8>),
    /// Its items come earlier in the table.
    Tuple(Vec<ConstantId>),
    /// A set display that is only searched. Its items come earlier in the table.
    FrozenSet(Vec<ConstantId>),
    /// A name that the interpreter binds: `len`, or `loads` of the owner `json`.
    Bound {
        owner: String,
        name: String,
    },
}

/// One part of an f-string.
#[derive(Clone, Copy, Debug)]
pub enum Piece {
    Text(ConstantId),
    Field(Reg, Spec),
}

#[derive(Clone, Copy, Debug)]
pub enum Spec {
    None,
    Fixed(ConstantId),
    Computed(Reg),
}

#[derive(Debug, Default)]
pub struct Function {
    pub name: String,
    /// As Python's error texts spell it: `main.<locals>.review`.
    pub qualified_name: String,
    pub kind: FunctionKind,
    /// They arrive in the first registers, and the captured cells right after them.
    pub parameters: Parameters,
    pub captures: usize,
    /// The numbers of positional arguments with which a call needs only to copy them and the last
    /// defaults. It is empty unless the function is plain and all its parameters are positional.
    pub direct_arity: Range<usize>,
    /// One entry for each register, with the name of its variable if it holds one.
    pub registers: Vec<Option<String>>,
    pub code: Range<Label>,
    /// Where an exception goes. Inner regions come first.
    pub handlers: Vec<Region>,
    /// Where an exception is being handled, for a bare `raise`. Inner regions come first.
    pub handling: Vec<Region>,
    /// Generator expressions that run in this frame. A `StopIteration` must not get out of one.
    pub inlined_generators: Vec<Range<Label>>,
    pub adapter_calls: Vec<AdapterCall>,
    /// The call path that the function runs under, where its place in the source tells.
    pub path: Option<String>,
    pub written_in: WrittenIn,
}

impl Function {
    /// The name of the function that holds a script's top-level statements.
    pub const TOP_LEVEL: &str = "<module>";

    pub fn is_in_inlined_generator(&self, position: usize) -> bool {
        self.inlined_generators.iter().any(|code| (code.start.index()..code.end.index()).contains(&position))
    }

    pub fn is_capture(&self, register: Reg) -> bool {
        let first = self.parameters.count();
        (first..first + self.captures).contains(&register.index())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FunctionKind {
    #[default]
    Plain,
    Generator,
    Coroutine,
}

/// In register order: positional, keyword-only, `*args`, `**kwargs`.
#[derive(Debug, Default)]
pub struct Parameters {
    /// Of the positional and keyword-only parameters.
    pub names: Vec<String>,
    /// The same as constants, which is how a call names its keywords.
    pub keywords: Vec<ConstantId>,
    pub positional_only: usize,
    pub positional: usize,
    pub extra_positional: bool,
    pub extra_keywords: bool,
    /// For each default value that a closure stores, the parameter that it belongs to.
    pub defaults: Vec<usize>,
}

impl Parameters {
    pub fn count(&self) -> usize {
        self.names.len() + usize::from(self.extra_positional) + usize::from(self.extra_keywords)
    }

    pub fn required_positional(&self) -> usize {
        self.defaults.first().map_or(self.positional, |&first| first.min(self.positional))
    }
}

/// The instructions from `start` up to `end`. A handler's code begins at `end`.
#[derive(Clone, Copy, Debug)]
pub struct Region {
    pub start: Label,
    pub end: Label,
    pub exception: Reg,
}

impl Region {
    pub fn contains(&self, position: usize) -> bool {
        (self.start.index()..self.end.index()).contains(&position)
    }
}

/// The call of the function of a `map` or `filter` that runs in the frame. If it raises
/// `StopIteration`, the loop has `ended`.
#[derive(Clone, Copy, Debug)]
pub struct AdapterCall {
    pub call: Label,
    pub ended: Label,
}
