//! Functions, lambdas and classes.

use super::{Builder, Lowering, Storage};
use crate::{
    frontend::ast::{self, Class, Expr, Name, ParameterKind, ScopeId},
    ir::{Function, FunctionId, FunctionKind, Op, Parameters, Reg, Shape},
};

impl Lowering<'_> {
    pub(super) fn decorated(
        &mut self,
        name: &Name,
        decorators: &[Expr],
        define: impl FnOnce(&mut Self, Reg),
    ) {
        let decorators: Vec<Reg> = decorators.iter().map(|decorator| self.value(decorator)).collect();
        let to = self.temporary();
        define(self, to);
        for callee in decorators.into_iter().rev() {
            let arguments = self.operands(&[to]);
            self.emit(Op::Call { to, callee, arguments, keywords: Shape::EMPTY });
        }
        self.write(name, to);
    }

    pub(super) fn function(&mut self, function: &ast::Function, to: Reg) {
        let mut in_register_order: Vec<&ast::Parameter> = function.parameters.iter().collect();
        in_register_order.sort_by_key(|parameter| match parameter.kind {
            ParameterKind::ExtraPositional => 1,
            ParameterKind::ExtraKeywords => 2,
            _ => 0,
        });
        let (mut parameters, mut defaults) = (Parameters::default(), Vec::new());
        for parameter in &in_register_order {
            if let Some(default) = &parameter.default {
                parameters.defaults.push(parameters.names.len());
                defaults.push(self.value(default));
            }
            match parameter.kind {
                ParameterKind::ExtraPositional => parameters.extra_positional = true,
                ParameterKind::ExtraKeywords => parameters.extra_keywords = true,
                kind => {
                    parameters.names.push(parameter.name.text.clone());
                    parameters.keywords.push(self.tables.text(&parameter.name.text));
                    parameters.positional += usize::from(kind <= ParameterKind::Positional);
                    parameters.positional_only += usize::from(kind == ParameterKind::PositionalOnly);
                }
            }
        }
        let kind = match (function.is_async, function.is_generator) {
            (true, _) => FunctionKind::Coroutine,
            (_, true) => FunctionKind::Generator,
            _ => FunctionKind::Plain,
        };
        let is_main = function.name == "main" && self.builder.scope == ScopeId(0);
        let path = match is_main {
            true => Some(self.builder.function.path.clone().unwrap_or_default()),
            false => self.builder.lambda_path.clone(),
        };
        let header = Function { name: function.name.clone(), kind, parameters, path, ..Function::default() };
        let names: Vec<&Name> = in_register_order.iter().map(|parameter| &parameter.name).collect();
        self.closure(header, function.scope, &names, defaults, to, |this| this.block(&function.body));
    }

    /// Writes a new function, and the instruction that makes a closure of it.
    pub(super) fn closure(
        &mut self,
        mut header: Function,
        scope: ScopeId,
        parameters: &[&Name],
        mut slots: Vec<Reg>,
        to: Reg,
        body: impl FnOnce(&mut Self),
    ) {
        let captures = self.usage.captures(scope).to_vec();
        for &variable in &captures {
            if let Storage::Cell(cell) = self.storage(variable) {
                slots.push(cell);
            }
        }
        header.qualified_name = format!("{}{}", self.builder.name_prefix, header.name);
        header.captures = captures.len();
        let id = FunctionId(self.functions.len() as u32);
        self.functions.push(Function::default());

        let parameter_count = header.parameters.count();
        if header.kind == FunctionKind::Plain && header.parameters.positional == parameter_count {
            header.direct_arity = header.parameters.required_positional()..parameter_count + 1;
        }
        let outer = std::mem::replace(&mut self.builder, Builder::new(header, scope));
        self.path(|this| {
            for index in 0..parameter_count {
                let name = parameters.get(index);
                let register = this.register(name.map(|name| name.text.as_str()));
                if let Some(variable) = name.and_then(|name| name.variable) {
                    this.builder.variables.insert(variable, Storage::Register(register));
                    this.assigned.add(variable);
                }
            }
            let module = this.module;
            for variable in captures {
                let cell = this.register(Some(&module.variables[variable.0 as usize].name));
                this.builder.variables.insert(variable, Storage::Cell(cell));
            }
            this.declare_scope(scope);
            body(this);
            if this.assigned.reachable {
                this.return_statement(None);
            }
        });
        self.functions[id.index()] =
            std::mem::replace(&mut self.builder, outer).finish(&mut self.tables.code);
        let slots = self.operands(&slots);
        self.emit(Op::MakeFunction { to, function: id, slots });
    }

    /// The body runs in the frame around it, and its variables then become the attributes.
    pub(super) fn class(&mut self, class: &Class, to: Reg) {
        let op = Op::MakeClass {
            to,
            name: self.tables.name(&class.name.text),
            base: self.value_or_none(class.base.as_ref()),
        };
        self.emit(op);
        self.declare_scope(class.scope);
        let prefix = format!("{}{}.", self.builder.name_prefix, class.name.text);
        let outer_prefix = std::mem::replace(&mut self.builder.name_prefix, prefix);
        self.block(&class.body);
        self.builder.name_prefix = outer_prefix;

        let module = self.module;
        for &variable in &module.scopes[class.scope.0 as usize].variables {
            if let Storage::Register(value) = self.storage(variable) {
                let name = self.tables.name(&module.variables[variable.0 as usize].name);
                self.emit(Op::SetAttribute { of: to, name, value });
            }
        }
    }
}
