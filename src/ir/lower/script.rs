//! Whole scripts: the run's own, and each workflow that it calls.

use super::{Assigned, Builder, Lowering, Storage, Tables, TooLarge, Usage};
use crate::{
    frontend::{
        Callee, Source, Span, WorkflowParameter,
        ast::{Module, Name, ScopeId},
        with_stack_for,
    },
    ir::{
        Function, FunctionId, FunctionKind, LinkedWorkflow, NameId, Op, Operands, Parameters, Primitive,
        Program, Reg, Shape, SpecialMethods, WrittenIn,
    },
};

/// Lowers a module that the front end passed without errors, and its callees after it.
pub fn lower(
    module: &Module,
    source: Source,
    parameters: Vec<WorkflowParameter>,
    callees: Vec<Callee>,
) -> Result<Program, TooLarge> {
    let (mut tables, mut functions) = (Tables::new(), Vec::new());
    let mut lowering = Lowering::new(module, Usage::of(module, true), &mut tables, &mut functions);
    let globals = lowering.declare_globals();
    with_stack_for(module, || lowering.own_script(!parameters.is_empty()));
    let mut phases = lowering.finish(Program::ENTRY)?;
    phases.sort();

    let mut workflows = Vec::new();
    for callee in callees {
        let entry = FunctionId(functions.len() as u32);
        let mut lowering =
            Lowering::new(&callee.module, Usage::of(&callee.module, false), &mut tables, &mut functions);
        with_stack_for(&callee.module, || lowering.called_script(&callee));
        lowering.finish(entry).map_err(|TooLarge { message, .. }| TooLarge {
            span: Span::default(),
            message: format!("in the workflow `{}`, {message}", callee.name),
        })?;
        functions[entry.index()..]
            .iter_mut()
            .for_each(|function| function.written_in = WrittenIn::Workflow(workflows.len()));
        workflows.push(LinkedWorkflow {
            name: callee.name,
            source: callee.source,
            parameters: callee.parameters,
            entry,
        });
    }

    tables.code.ops.resize(tables.code.ops.len().next_power_of_two(), Op::RaiseCurrent);
    let name_id = |name: &str| tables.names.get_index_of(name).map(|index| NameId(index as u32));
    Ok(Program {
        source,
        phases: phases.into_iter().map(|(_, title)| title).collect(),
        parameters,
        workflows,
        commands: Vec::new(),
        prepared_calls: Vec::new(),
        functions,
        globals,
        special: SpecialMethods {
            init: name_id("__init__"),
            str: name_id("__str__"),
            repr: name_id("__repr__"),
        },
        code: tables.code,
        constants: tables.constants.into_iter().collect(),
        names: tables.names.into_iter().collect(),
        key_lists: tables.key_lists.into_iter().collect(),
        templates: tables.templates,
    })
}

impl<'m> Lowering<'m> {
    /// Takes the next place among `functions` for the module's top-level code.
    fn new(
        module: &'m Module,
        usage: Usage,
        tables: &'m mut Tables,
        functions: &'m mut Vec<Function>,
    ) -> Self {
        let entry = Function {
            name: Function::TOP_LEVEL.into(),
            kind: FunctionKind::Coroutine,
            ..Function::default()
        };
        functions.push(Function::default());
        Self {
            module,
            usage,
            tables,
            builder: Builder::new(entry, ScopeId(0)),
            functions,
            assigned: Assigned::new(module.variables.len()),
            phases: Vec::new(),
            span: Span::default(),
            too_large: None,
        }
    }

    /// Gives the literal titles of phases.
    fn finish(self, entry: FunctionId) -> Result<Vec<(Span, String)>, TooLarge> {
        self.functions[entry.index()] = self.builder.finish(&mut self.tables.code);
        self.too_large.map_or(Ok(self.phases), Err)
    }

    fn own_script(&mut self, has_parameters: bool) {
        self.block(&self.module.body);
        let given = has_parameters.then(|| {
            let constant = self.tables.bound("run", "parameters");
            self.constant_register(constant)
        });
        let result = self.await_main(given);
        self.emit(Op::Finish { result });
    }

    /// A function of `args` and a dict of parameters. The top-level variables are its own, so that
    /// each call has a fresh set.
    fn called_script(&mut self, callee: &Callee) {
        let names = vec!["args".to_owned(), "parameters".to_owned()];
        let [args, given] = [0, 1].map(|position| self.register(Some(&names[position])));
        self.builder.function.parameters = Parameters { names, positional: 2, ..Parameters::default() };
        self.builder.function.path = Some(format!("…/{}/", Primitive::Workflow.path_step()));
        self.builder.variables.insert(callee.args, Storage::Register(args));
        self.assigned.add(callee.args);
        self.declare_scope(ScopeId(0));
        for &variable in &callee.shadowing {
            let text = self.module.variable(variable).name.clone();
            let constant = self.tables.bound("", &text);
            let name = Name { text, span: Span::default(), variable: Some(variable) };
            self.write_with(&name, |this, to| this.emit(Op::Constant { to, constant }));
        }
        self.block(&self.module.body);
        let value = self.await_main(Some(given));
        self.emit(Op::Return { value });
    }

    /// `given` holds a dict of the parameters.
    fn await_main(&mut self, given: Option<Reg>) -> Reg {
        let to = self.temporary();
        let Some((main, _)) = self.module.main() else {
            self.refuse("the script defines no `async def main()`");
            return to;
        };
        self.span = main.span;
        self.read_into(main, to);
        match given {
            Some(keywords) => {
                let arguments = self.temporary();
                self.emit(Op::MakeList { to: arguments, items: Operands::default() });
                self.emit(Op::CallSpread { to, callee: to, arguments, keywords: Some(keywords) });
            }
            None => {
                self.emit(Op::Call { to, callee: to, arguments: Operands::default(), keywords: Shape::EMPTY })
            }
        }
        self.emit(Op::Await { to, value: to, is_of_call: false });
        to
    }
}
