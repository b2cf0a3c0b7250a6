//! One function under construction: its registers, labels and code.

use foldhash::HashMap;

use super::{Lowering, Storage};
use crate::{
    frontend::ast::{ScopeId, VariableId},
    ir::{Code, Constant, ConstantId, Function, Label, Op, Operands, Reg},
};

/// Each costs one instruction on every call, so a function keeps only so many in registers.
const MAX_HOISTED_CONSTANTS: usize = 48;

pub(super) struct Builder {
    pub function: Function,
    pub scope: ScopeId,
    pub variables: HashMap<VariableId, Storage>,
    /// What a `break`, `continue` or `return` has to leave, innermost last.
    pub enclosing: Vec<Enclosing>,
    pub loop_depth: usize,
    pub temporaries_in_use: usize,
    /// Prefix of the qualified names of the functions defined here.
    pub name_prefix: String,
    /// The call path of a lambda that is defined at this point.
    pub lambda_path: Option<String>,
    /// Variables that may be read before they are assigned. A new frame's registers hold leftovers.
    pub start_unbound: Vec<Reg>,
    ops: Vec<Op>,
    offsets: Vec<u32>,
    temporaries: Vec<Reg>,
    /// Constants that loops use. They are loaded once, on entry.
    hoisted: Vec<(ConstantId, Reg)>,
    /// Until `finish`, a `Label` is an index into this.
    labels: Vec<u32>,
}

#[derive(Clone, Copy)]
pub(super) enum Enclosing {
    Loop { next: Label, exit: Label },
    Finally { link: Reg, block: Label },
}

impl Builder {
    pub fn new(function: Function, scope: ScopeId) -> Self {
        let is_module = scope == ScopeId(0);
        Self {
            name_prefix: if is_module {
                String::new()
            } else {
                format!("{}.<locals>.", function.qualified_name)
            },
            function,
            scope,
            variables: HashMap::default(),
            enclosing: Vec::new(),
            loop_depth: 0,
            temporaries_in_use: 0,
            lambda_path: None,
            start_unbound: Vec::new(),
            ops: Vec::new(),
            offsets: Vec::new(),
            temporaries: Vec::new(),
            hoisted: Vec::new(),
            labels: Vec::new(),
        }
    }

    /// Adds the function's instructions to those of the program.
    pub fn finish(self, code: &mut Code) -> Function {
        let Self { mut function, mut ops, offsets, hoisted, mut start_unbound, labels, .. } = self;
        start_unbound.sort_unstable_by_key(|register| register.0);
        start_unbound.dedup();
        let unbind = start_unbound.into_iter().map(|variable| Op::Unbind { variable });
        let start = Label(code.ops.len() as u32);
        code.ops
            .extend(unbind.chain(hoisted.into_iter().map(|(constant, to)| Op::Constant { to, constant })));
        code.offsets.resize(code.ops.len(), offsets.first().copied().unwrap_or(0));

        let body = code.ops.len() as u32;
        let resolve = |label: &mut Label| *label = Label(body + labels[label.index()]);
        ops.iter_mut().filter_map(Op::target_mut).for_each(resolve);
        let regions = function.handlers.iter_mut().chain(&mut function.handling);
        regions.flat_map(|region| [&mut region.start, &mut region.end]).for_each(resolve);
        function
            .inlined_generators
            .iter_mut()
            .flat_map(|code| [&mut code.start, &mut code.end])
            .for_each(resolve);
        function
            .adapter_calls
            .iter_mut()
            .flat_map(|call| [&mut call.call, &mut call.ended])
            .for_each(resolve);
        code.ops.extend(ops);
        code.offsets.extend(offsets);
        function.code = start..Label(code.ops.len() as u32);
        function
    }
}

impl Lowering<'_> {
    pub(super) fn emit(&mut self, op: Op) {
        self.builder.ops.push(op);
        self.builder.offsets.push(self.span.start);
    }

    pub(super) fn copy(&mut self, to: Reg, from: Reg) {
        if to != from {
            self.emit(Op::Move { to, from });
        }
    }

    pub(super) fn label(&mut self) -> Label {
        self.builder.labels.push(0);
        Label(self.builder.labels.len() as u32 - 1)
    }

    pub(super) fn place(&mut self, label: Label) {
        self.builder.labels[label.index()] = self.builder.ops.len() as u32;
    }

    pub(super) fn here(&mut self) -> Label {
        let label = self.label();
        self.place(label);
        label
    }

    /// A register that nothing else in the function uses.
    pub(super) fn register(&mut self, variable: Option<&str>) -> Reg {
        let Ok(index) = u16::try_from(self.builder.function.registers.len()) else {
            self.refuse("this function has more than 65,536 variables; split it up");
            return Reg(0);
        };
        self.builder.function.registers.push(variable.map(str::to_owned));
        Reg(index)
    }

    /// A register that is free again when the current node ends.
    pub(super) fn temporary(&mut self) -> Reg {
        if self.builder.temporaries_in_use == self.builder.temporaries.len() {
            let register = self.register(None);
            self.builder.temporaries.push(register);
        }
        self.builder.temporaries_in_use += 1;
        self.builder.temporaries[self.builder.temporaries_in_use - 1]
    }

    /// Builds a value in several steps. A variable must not change before the last of them,
    /// since an earlier one may read it or raise.
    pub(super) fn in_steps(&mut self, to: Reg, build: impl FnOnce(&mut Self, Reg)) {
        let is_variable = self.builder.function.registers[to.index()].is_some();
        let work = if is_variable { self.temporary() } else { to };
        build(self, work);
        self.copy(to, work);
    }

    pub(super) fn operands(&mut self, registers: &[Reg]) -> Operands {
        Operands::new(registers, &mut self.tables.code.operands).unwrap_or_else(|| {
            self.refuse("more than 255 targets, defaults or captured variables in one place; split it up");
            Operands::default()
        })
    }

    /// A register that holds the constant, and must not be written.
    pub(super) fn constant_register(&mut self, constant: ConstantId) -> Reg {
        if let Some(&(_, register)) = self.builder.hoisted.iter().find(|(hoisted, _)| *hoisted == constant) {
            return register;
        }
        if self.builder.loop_depth > 0 && self.builder.hoisted.len() < MAX_HOISTED_CONSTANTS {
            let register = self.register(None);
            self.builder.hoisted.push((constant, register));
            return register;
        }
        let to = self.temporary();
        self.emit(Op::Constant { to, constant });
        to
    }

    pub(super) fn none(&mut self) -> Reg {
        let constant = self.tables.constant(Constant::None);
        self.constant_register(constant)
    }

    pub(super) fn load(&mut self, to: Reg, constant: Constant) {
        let constant = self.tables.constant(constant);
        self.emit(Op::Constant { to, constant });
    }
}
