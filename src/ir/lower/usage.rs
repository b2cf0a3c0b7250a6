//! One pass that learns how each variable is used, before any code is written.

use std::ops::Index;

use foldhash::{HashMap, HashSet};

use super::comprehension::{Items, consumer};
use crate::{
    frontend::{
        ast::{
            ComprehensionKind, Expr, ExprKind, Module, Name, ScopeId, ScopeKind, Stmt, StmtKind, VariableId,
        },
        visit::{Visitor, walk_expr, walk_stmt, walk_target},
    },
    ir::GlobalId,
};

#[derive(Clone, Default)]
pub(super) struct VariableUsage {
    pub global: Option<GlobalId>,
    /// Used by a function other than the one whose frame holds it.
    pub captured: bool,
    /// A target of `:=`, so it can change while an expression is half evaluated.
    pub set_in_expression: bool,
    pub deleted: bool,
}

pub(super) struct Usage {
    variables: Vec<VariableUsage>,
    /// For each scope with a frame of its own, the outer variables that it needs.
    captures: HashMap<ScopeId, Vec<VariableId>>,
    /// The script has a class or sets an attribute, so `x.join(...)` need not be the method of a string.
    pub has_own_attributes: bool,
}

impl Usage {
    /// Without `has_globals`, the top-level variables live in the frame of the top-level code.
    pub fn of(module: &Module, has_globals: bool) -> Self {
        let mut search = SetsAttribute(false);
        search.visit_body(&module.body);
        let has_own_attributes = search.0 || module.scopes.iter().any(|scope| scope.kind == ScopeKind::Class);
        let mut variables = vec![VariableUsage::default(); module.variables.len()];
        for (index, variable) in module.scopes[0].variables.iter().enumerate().filter(|_| has_globals) {
            variables[variable.0 as usize].global = Some(GlobalId(index as u32));
        }
        let mut pass = Pass {
            module,
            usage: Self { variables, captures: HashMap::default(), has_own_attributes },
            has_frame: module.scopes.iter().map(|scope| scope.kind == ScopeKind::Function).collect(),
            inlined: HashSet::default(),
            frames: Vec::new(),
            frames_around: vec![0; module.scopes.len()],
            known_captures: HashSet::default(),
        };
        pass.visit_body(&module.body);
        pass.usage
    }

    pub fn captures(&self, scope: ScopeId) -> &[VariableId] {
        self.captures.get(&scope).map_or(&[], Vec::as_slice)
    }
}

impl Index<VariableId> for Usage {
    type Output = VariableUsage;

    fn index(&self, variable: VariableId) -> &VariableUsage {
        &self.variables[variable.0 as usize]
    }
}

struct SetsAttribute(bool);

impl<'a> Visitor<'a> for SetsAttribute {
    fn visit_target(&mut self, target: &'a Expr) {
        self.0 |= matches!(target.kind, ExprKind::Attribute { .. });
        walk_target(self, target);
    }
}

struct Pass<'m> {
    module: &'m Module,
    usage: Usage,
    has_frame: Vec<bool>,
    /// Generator expressions that are consumed at once.
    inlined: HashSet<ScopeId>,
    /// The scopes with frames that enclose the current point, outermost first.
    frames: Vec<ScopeId>,
    /// For each scope, the length of `frames` inside it.
    frames_around: Vec<usize>,
    known_captures: HashSet<(ScopeId, VariableId)>,
}

impl Pass<'_> {
    fn mark(&mut self, name: &Name, mark: impl FnOnce(&mut VariableUsage)) {
        if let Some(variable) = name.variable {
            mark(&mut self.usage.variables[variable.0 as usize]);
        }
    }

    fn mark_deleted(&mut self, target: &Expr) {
        match &target.kind {
            ExprKind::Name(name) => self.mark(name, |usage| usage.deleted = true),
            ExprKind::Tuple(parts) | ExprKind::List(parts) => {
                parts.iter().for_each(|part| self.mark_deleted(part))
            }
            _ => {}
        }
    }
}

impl<'a> Visitor<'a> for Pass<'_> {
    fn visit_stmt(&mut self, statement: &'a Stmt) {
        match &statement.kind {
            StmtKind::Delete(targets) => targets.iter().for_each(|target| self.mark_deleted(target)),
            StmtKind::Try { handlers, .. } => {
                for name in handlers.iter().flat_map(|handler| &handler.name) {
                    self.mark(name, |usage| usage.deleted = true);
                }
            }
            _ => {}
        }
        walk_stmt(self, statement);
    }

    fn visit_expr(&mut self, expression: &'a Expr) {
        match &expression.kind {
            ExprKind::Walrus { target, .. } => self.mark(target, |usage| usage.set_in_expression = true),
            ExprKind::Call { callee, arguments } => {
                if let Some((_, Items::Comprehension(generator))) =
                    consumer(callee, arguments, self.usage.has_own_attributes)
                {
                    self.inlined.insert(generator.scope);
                }
            }
            ExprKind::Comprehension(generator) if matches!(generator.kind, ComprehensionKind::Generator) => {
                self.has_frame[generator.scope.0 as usize] = !self.inlined.contains(&generator.scope);
            }
            _ => {}
        }
        walk_expr(self, expression);
    }

    fn visit_name(&mut self, name: &'a Name) {
        let Some(variable) = name.variable.filter(|&variable| self.usage[variable].global.is_none()) else {
            return;
        };
        let owner = self.module.variables[variable.0 as usize].scope;
        for &frame in self.frames.iter().skip(self.frames_around[owner.0 as usize]) {
            self.usage.variables[variable.0 as usize].captured = true;
            if self.known_captures.insert((frame, variable)) {
                self.usage.captures.entry(frame).or_default().push(variable);
            }
        }
    }

    fn visit_binding(&mut self, name: &'a Name) {
        self.visit_name(name);
    }

    fn enter_scope(&mut self, scope: ScopeId) {
        if self.has_frame[scope.0 as usize] {
            self.frames.push(scope);
        }
        self.frames_around[scope.0 as usize] = self.frames.len();
    }

    fn leave_scope(&mut self, scope: ScopeId) {
        self.frames.pop_if(|frame| *frame == scope);
    }
}
