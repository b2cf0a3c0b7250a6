//! Reads of a variable that no assignment can come before.

use foldhash::HashSet;

use crate::frontend::{
    Library, Span,
    ast::*,
    visit::{self, Visitor},
};

/// The places of the reads that raise whenever they are reached.
pub fn reads(module: &Module, library: &dyn Library) -> HashSet<Span> {
    let mut finder = Finder {
        module,
        scope: ScopeId(0),
        in_loop: None,
        variables: vec![Bindings::default(); module.variables.len()],
        early_reads: Vec::new(),
    };
    finder.visit_body(&module.body);
    let is_unbound = |read: &&EarlyRead| {
        let (Variable { name, scope }, bindings) =
            (module.variable(read.variable), finder.variables[read.variable.0 as usize]);
        let is_set_by_earlier_turn =
            read.in_loop.zip(bindings.first).is_some_and(|(around, first)| around.contains(first));
        let has_fallback = match module.scope(*scope).kind {
            ScopeKind::Module => library.declaration("", name).is_some(),
            ScopeKind::Function => false,
            ScopeKind::Class | ScopeKind::Comprehension => true,
        };
        !bindings.is_shared && !is_set_by_earlier_turn && !has_fallback
    };
    finder.early_reads.iter().filter(is_unbound).map(|read| read.span).collect()
}

struct Finder<'a> {
    module: &'a Module,
    scope: ScopeId,
    /// The outermost loop around the code.
    in_loop: Option<Span>,
    variables: Vec<Bindings>,
    early_reads: Vec<EarlyRead>,
}

#[derive(Clone, Copy, Default)]
struct Bindings {
    /// In the order of evaluation. `+=` is none, since it needs one before it.
    first: Option<Span>,
    /// Another scope binds it, at a time that the text does not tell.
    is_shared: bool,
}

struct EarlyRead {
    variable: VariableId,
    span: Span,
    in_loop: Option<Span>,
}

impl<'a> Visitor<'a> for Finder<'a> {
    fn visit_stmt(&mut self, stmt: &'a Stmt) {
        let outer = self.in_loop;
        match &stmt.kind {
            StmtKind::AugAssign { target, value, .. } if target.as_variable().is_some() => {
                self.visit_expr(target);
                return self.visit_expr(value);
            }
            StmtKind::For { .. } | StmtKind::While { .. } => self.in_loop = outer.or(Some(stmt.span)),
            _ => {}
        }
        visit::walk_stmt(self, stmt);
        self.in_loop = outer;
    }

    fn visit_name(&mut self, name: &'a Name) {
        if let Some(variable) = name.variable
            && self.variables[variable.0 as usize].first.is_none()
            && self.module.variable(variable).scope == self.scope
        {
            self.early_reads.push(EarlyRead { variable, span: name.span, in_loop: self.in_loop });
        }
    }

    fn visit_binding(&mut self, name: &'a Name) {
        let Some(variable) = name.variable else { return };
        let bindings = &mut self.variables[variable.0 as usize];
        bindings.first.get_or_insert(name.span);
        bindings.is_shared |= self.module.variable(variable).scope != self.scope;
    }

    fn enter_scope(&mut self, scope: ScopeId) {
        self.scope = scope;
    }

    fn leave_scope(&mut self, scope: ScopeId) {
        self.scope = self.module.scope(scope).parent.unwrap_or_default();
    }
}
