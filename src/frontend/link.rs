//! Finds and checks the workflows that a script calls, before the script itself is linted.

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::{
    Checked, Environment, Source, WorkflowParameter,
    ast::{Module, Name, ScopeId, Variable, VariableId},
    call_sites::{CallSite, CallSites, is_checked_by_name},
    check_with,
    flow::Shape,
    outline::Outline,
    printable,
    visit::mutable::Visitor,
};

const MAX_DEPTH: usize = 16;
const MAX_WORKFLOWS: usize = 256;

/// Gives the script of a saved or bundled workflow, or says why there is none.
pub type Resolve<'a> = &'a dyn Fn(&str) -> Result<Source, String>;

/// A workflow that passed its checks.
pub struct Callee {
    pub name: String,
    pub source: Source,
    pub module: Module,
    pub parameters: Vec<WorkflowParameter>,
    /// The top-level variable that every `args` in it now names, since each call has its own.
    pub args: VariableId,
    /// The other top-level variables that have a builtin's name, and read as that until they are assigned.
    pub shadowing: Vec<VariableId>,
    pub(super) outline: Outline,
    pub(super) result: Shape,
}

#[derive(Clone, Debug)]
pub(super) enum LinkError {
    /// With the resolver's own words.
    NotFound(String),
    /// The names from a workflow round to itself.
    Cycle(Vec<String>),
    /// Its first error.
    Faulty {
        place: String,
        message: String,
    },
    TooDeep(usize),
    TooMany(usize),
}

/// Every workflow that was asked for, each after those that it calls.
#[derive(Default)]
pub(super) struct Callees(IndexMap<String, Result<Callee, LinkError>, RandomState>);

impl Callees {
    pub fn get(&self, name: &str) -> Option<&Result<Callee, LinkError>> {
        self.0.get(name)
    }

    pub fn named(&self, name: &str) -> Option<&Callee> {
        self.get(name)?.as_ref().ok()
    }

    pub fn of_call(&self, call: CallSite<'_>) -> Option<&Callee> {
        self.named(name_in(call)?)
    }

    pub fn into_linked(self) -> Vec<Callee> {
        self.0.into_values().flatten().collect()
    }
}

/// The name that a call of `workflow` gives, if it is a literal.
pub(super) fn name_in(call: CallSite<'_>) -> Option<&str> {
    call.argument(0, "")?.as_str()
}

pub(super) struct Linker<'a> {
    resolve: Resolve<'a>,
    pub callees: Callees,
    /// The workflows that are being checked, outermost first.
    open: Vec<String>,
}

impl<'a> Linker<'a> {
    pub fn new(resolve: Resolve<'a>) -> Self {
        Self { resolve, callees: Callees::default(), open: Vec::new() }
    }

    pub fn link(&mut self, sites: &CallSites<'_>, environment: &Environment<'_>) {
        for name in sites.calls_of("workflow").filter_map(name_in) {
            if self.callees.get(name).is_none() {
                let callee = self.load(name, environment);
                // A cycle has put its own error there, which says more than that of the script.
                self.callees.0.entry(name.to_owned()).or_insert(callee);
            }
        }
    }

    fn load(&mut self, name: &str, environment: &Environment<'_>) -> Result<Callee, LinkError> {
        if let Some(start) = self.open.iter().position(|open| open == name) {
            let cycle = [&self.open[start..], &[name.to_owned()]].concat();
            for open in &self.open {
                self.callees.0.insert(open.clone(), Err(LinkError::Cycle(cycle.clone())));
            }
            return Err(LinkError::Cycle(cycle));
        }
        if self.open.len() >= MAX_DEPTH {
            return Err(LinkError::TooDeep(MAX_DEPTH));
        }
        if self.callees.0.len() + self.open.len() >= MAX_WORKFLOWS {
            return Err(LinkError::TooMany(MAX_WORKFLOWS));
        }
        let source = (self.resolve)(name).map_err(LinkError::NotFound)?;
        self.open.push(name.to_owned());
        // The caller's own count of agents takes in those of the callee, where it is certain to call it.
        let Checked { module, diagnostics, parameters, outline, result, .. } =
            check_with(&source, &Environment { resuming: true, ..*environment }, self);
        self.open.pop();
        let Some(mut module) = module else {
            let error = diagnostics.iter().find(|diagnostic| diagnostic.is_error());
            let line = error.map_or(1, |error| source.line_of(error.span.start));
            let message = error.map(|error| error.message.clone()).unwrap_or_default();
            return Err(LinkError::Faulty { place: format!("{}:{line}", printable(source.name())), message });
        };
        let args = declare_args(&mut module);
        let is_shadowing = |&variable: &VariableId| {
            let name = &module.variable(variable).name;
            variable != args
                && !is_checked_by_name(name)
                && environment.library.declaration("", name).is_some()
        };
        let shadowing = module.scope(ScopeId(0)).variables.iter().copied().filter(is_shadowing).collect();
        Ok(Callee { name: name.to_owned(), source, module, parameters, args, shadowing, outline, result })
    }
}

fn declare_args(module: &mut Module) -> VariableId {
    struct Binder(VariableId);

    impl<'a> Visitor<'a> for Binder {
        fn visit_name(&mut self, name: &'a mut Name) {
            if name.variable.is_none() && name.text == "args" {
                name.variable = Some(self.0);
            }
        }
    }

    let top_level = &mut module.scopes[0].variables;
    let own = top_level.iter().copied().find(|variable| module.variables[variable.0 as usize].name == "args");
    let args = own.unwrap_or_else(|| {
        top_level.push(VariableId(module.variables.len() as u32));
        module.variables.push(Variable { name: "args".into(), scope: ScopeId(0) });
        top_level[top_level.len() - 1]
    });
    Binder(args).visit_body(&mut module.body);
    args
}
