//! Lowering: a checked syntax tree to register code.

mod assignment;
mod builder;
mod call;
mod comprehension;
mod condition;
mod definition;
mod exceptions;
mod expression;
mod loops;
mod pattern;
mod statement;
mod tables;
mod usage;
mod variables;

use builder::Builder;
use tables::Tables;
use usage::Usage;
use variables::{Assigned, Storage};

use super::{Function, FunctionKind, NameId, Op, Program, Shape};
use crate::frontend::{
    Source, Span,
    ast::{Module, ScopeId, StmtKind},
    with_stack_for,
};

/// A function needs more registers or operands than the IR can number.
#[derive(Debug)]
pub struct TooLarge {
    pub span: Span,
    pub message: String,
}

/// Lowers a module that the front end passed without errors.
pub fn lower(module: &Module, source: Source) -> Result<Program, TooLarge> {
    with_stack_for(module, || lower_module(module, source))
}

fn lower_module(module: &Module, source: Source) -> Result<Program, TooLarge> {
    let entry = Function { name: "<module>".into(), kind: FunctionKind::Coroutine, ..Function::default() };
    let mut lowering = Lowering {
        module,
        usage: Usage::of(module),
        tables: Tables::new(),
        builder: Builder::new(entry, ScopeId(0)),
        functions: vec![Function::default()],
        assigned: Assigned::new(module.variables.len()),
        phases: Vec::new(),
        span: Span::default(),
        too_large: None,
    };
    let globals = lowering.declare_globals();
    lowering.block(&module.body);
    lowering.run_main();

    let Lowering { mut tables, builder, mut functions, mut phases, too_large, .. } = lowering;
    if let Some(error) = too_large {
        return Err(error);
    }
    functions[Program::ENTRY.index()] = builder.finish(&mut tables.code);
    phases.sort();
    Ok(Program {
        parameters: crate::frontend::declared_parameters(&source),
        workflows: Vec::new(),
        source,
        phases: phases.into_iter().map(|(_, title)| title).collect(),
        functions,
        code: tables.code,
        globals,
        constants: tables.constants.into_iter().collect(),
        initializer: tables.names.get_index_of("__init__").map(|index| NameId(index as u32)),
        names: tables.names.into_iter().collect(),
        key_lists: tables.key_lists.into_iter().collect(),
        templates: tables.templates,
    })
}

struct Lowering<'m> {
    module: &'m Module,
    usage: Usage,
    tables: Tables,
    /// The function that is being written.
    builder: Builder,
    functions: Vec<Function>,
    assigned: Assigned,
    phases: Vec<(Span, String)>,
    /// The source of the instructions that are emitted next.
    span: Span,
    /// Lowering goes on after this is set, so that no step has to return a `Result`.
    too_large: Option<TooLarge>,
}

impl Lowering<'_> {
    /// Lowers one node: its instructions point at `span`, and its temporaries end with it.
    fn node<T>(&mut self, span: Span, lower: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.span, span);
        let temporaries = self.builder.temporaries_in_use;
        let result = lower(self);
        self.builder.temporaries_in_use = temporaries;
        self.span = outer;
        result
    }

    fn refuse(&mut self, message: &str) {
        self.too_large.get_or_insert_with(|| TooLarge { span: self.span, message: message.into() });
    }

    fn run_main(&mut self) {
        let main = self.module.body.iter().rev().find_map(|statement| match &statement.kind {
            StmtKind::Def { name, .. } if name.text == "main" => Some(name),
            _ => None,
        });
        let Some(main) = main else { return self.refuse("the script defines no `async def main()`") };
        self.span = main.span;
        let result = self.read(main);
        let arguments = self.operands(&[]);
        self.emit(Op::Call { to: result, callee: result, arguments, keywords: Shape::EMPTY });
        self.emit(Op::Await { to: result, value: result });
        self.emit(Op::Finish { result });
    }
}
