//! Where variables live, and which of them are sure to have a value.

use super::Lowering;
use crate::{
    frontend::ast::{Name, ScopeId, ScopeKind, VariableId},
    ir::{GlobalId, Op, Reg},
};

#[derive(Clone, Copy)]
pub(super) enum Storage {
    Register(Reg),
    /// A closure shares it, so the register holds a cell.
    Cell(Reg),
    Global(GlobalId),
}

/// The variables that are assigned on every path to the current point.
pub(super) struct Assigned {
    is_assigned: Vec<bool>,
    order: Vec<VariableId>,
    pub reachable: bool,
}

/// What one path assigned, or None if it never reaches its end.
pub(super) type Path = Option<Vec<VariableId>>;

impl Assigned {
    pub fn new(variables: usize) -> Self {
        Self { is_assigned: vec![false; variables], order: Vec::new(), reachable: true }
    }

    pub fn add(&mut self, variable: VariableId) {
        if !std::mem::replace(&mut self.is_assigned[variable.0 as usize], true) {
            self.order.push(variable);
        }
    }

    /// Continues after alternative paths, with what all of them assigned.
    pub fn join(&mut self, paths: Vec<Path>) {
        let common = paths.into_iter().flatten().reduce(|mut common, mut other| {
            other.sort_unstable();
            common.retain(|variable| other.binary_search(variable).is_ok());
            common
        });
        self.reachable &= common.is_some();
        common.into_iter().flatten().for_each(|variable| self.add(variable));
    }
}

impl Lowering<'_> {
    /// Lowers code that may be skipped, and forgets what it assigned.
    pub(super) fn path(&mut self, lower: impl FnOnce(&mut Self)) -> Path {
        let (known, was_reachable) = (self.assigned.order.len(), self.assigned.reachable);
        self.assigned.reachable = true;
        lower(self);
        let added = self.assigned.order.split_off(known);
        for variable in &added {
            self.assigned.is_assigned[variable.0 as usize] = false;
        }
        std::mem::replace(&mut self.assigned.reachable, was_reachable).then_some(added)
    }

    pub(super) fn declare_globals(&self) -> Vec<String> {
        let variables = &self.module.scopes[0].variables;
        variables.iter().map(|variable| self.variable_name(*variable).to_owned()).collect()
    }

    /// Gives a register to each variable of a scope that has none yet, and a cell to shared ones.
    pub(super) fn declare_scope(&mut self, scope: ScopeId) {
        let module = self.module;
        for &variable in &module.scopes[scope.0 as usize].variables {
            let register = match self.builder.variables.get(&variable) {
                Some(Storage::Register(parameter)) => *parameter,
                _ => self.register(Some(&module.variables[variable.0 as usize].name)),
            };
            let mut storage = Storage::Register(register);
            let is_captured = self.usage[variable].captured;
            if !self.is_parameter(register)
                && (is_captured || module.scopes[scope.0 as usize].kind == ScopeKind::Class)
            {
                self.emit(Op::Unbind { variable: register });
            }
            if is_captured {
                self.emit(Op::MakeCell { variable: register });
                storage = Storage::Cell(register);
            }
            self.builder.variables.insert(variable, storage);
        }
    }

    fn is_parameter(&self, register: Reg) -> bool {
        register.index() < self.builder.function.parameters.count()
    }

    fn variable_name(&self, variable: VariableId) -> &str {
        &self.module.variables[variable.0 as usize].name
    }

    pub(super) fn storage(&self, variable: VariableId) -> Storage {
        match self.usage[variable].global {
            Some(global) => Storage::Global(global),
            None => self.builder.variables[&variable],
        }
    }

    /// The register that an instruction can write to assign this name, if it is that simple.
    pub(super) fn own_register(&self, name: &Name) -> Option<Reg> {
        match self.storage(name.variable?) {
            Storage::Register(register) => Some(register),
            _ => None,
        }
    }

    /// A register that holds the name's value, and keeps it while other expressions run.
    pub(super) fn read(&mut self, name: &Name) -> Reg {
        let is_stable = name.variable.is_some_and(|variable| !self.usage[variable].set_in_expression);
        let to = self.own_register(name).filter(|_| is_stable).unwrap_or_else(|| self.temporary());
        self.read_into(name, to);
        to
    }

    pub(super) fn read_into(&mut self, name: &Name, to: Reg) {
        let Some(variable) = name.variable else {
            let constant = self.tables.bound("", &name.text);
            return self.emit(Op::Constant { to, constant });
        };
        self.node(name.span, |this| match this.storage(variable) {
            Storage::Register(register) => {
                if !this.assigned.is_assigned[variable.0 as usize] || this.usage[variable].deleted {
                    this.emit(Op::CheckBound { variable: register });
                    let starts_unbound = !this.is_parameter(register);
                    this.builder.start_unbound.extend(starts_unbound.then_some(register));
                }
                this.copy(to, register);
            }
            Storage::Cell(cell) => this.emit(Op::LoadCell { to, cell }),
            Storage::Global(global) => this.emit(Op::LoadGlobal { to, global }),
        });
    }

    pub(super) fn write(&mut self, name: &Name, from: Reg) {
        let Some(variable) = name.variable else { return };
        match self.storage(variable) {
            Storage::Register(register) => self.copy(register, from),
            Storage::Cell(cell) => self.emit(Op::StoreCell { cell, from }),
            Storage::Global(global) => self.emit(Op::StoreGlobal { global, from }),
        }
        self.assigned.add(variable);
    }

    /// Assigns the value that `produce` leaves in the register which it is given.
    pub(super) fn write_with(&mut self, name: &Name, produce: impl FnOnce(&mut Self, Reg)) {
        let register = self.own_register(name).unwrap_or_else(|| self.temporary());
        produce(self, register);
        self.write(name, register);
    }

    pub(super) fn unbind(&mut self, name: &Name) {
        self.write_with(name, |this, variable| this.emit(Op::Unbind { variable }));
    }
}
