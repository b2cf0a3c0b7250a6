//! Gives every name its variable, by Python's rules.

use foldhash::{HashMap, HashMapExt, HashSet};

use super::{
    Diagnostic, Span,
    ast::*,
    parse::syntax,
    visit::{self, Visitor, mutable},
};

/// What a statement that leaves nothing to run says about a name.
pub(super) struct Declaration {
    pub kind: DeclarationKind,
    pub name: Name,
    pub scope: ScopeId,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum DeclarationKind {
    Global,
    Nonlocal,
    Local,
}

#[derive(Clone, Copy)]
enum Entry {
    Owned(VariableId),
    Global(Span),
    Nonlocal(Span),
}

const MODULE: ScopeId = ScopeId(0);

pub(super) fn resolve(module: &mut Module, declarations: &[Declaration], diagnostics: &mut Vec<Diagnostic>) {
    let mut resolver = Resolver {
        tables: vec![HashMap::new(); module.scopes.len()],
        scopes: &mut module.scopes,
        variables: &mut module.variables,
        scope: MODULE,
        bound_in_class: HashSet::default(),
        diagnostics,
    };
    declarations.iter().for_each(|declaration| resolver.declare_outer(declaration));
    Visitor::visit_body(&mut resolver, &module.body);
    declarations.iter().for_each(|declaration| resolver.finish(declaration));
    mutable::Visitor::visit_body(&mut resolver, &mut module.body);
}

struct Resolver<'m> {
    scopes: &'m mut [Scope],
    variables: &'m mut Vec<Variable>,
    tables: Vec<HashMap<String, Entry>>,
    scope: ScopeId,
    bound_in_class: HashSet<VariableId>,
    diagnostics: &'m mut Vec<Diagnostic>,
}

impl Resolver<'_> {
    fn kind(&self, scope: ScopeId) -> ScopeKind {
        self.scopes[scope.0 as usize].kind
    }

    fn parent(&self, scope: ScopeId) -> ScopeId {
        self.scopes[scope.0 as usize].parent.unwrap_or(MODULE)
    }

    fn entry(&self, scope: ScopeId, name: &str) -> Option<Entry> {
        self.tables[scope.0 as usize].get(name).copied()
    }

    fn declare_outer(&mut self, Declaration { kind, name, scope }: &Declaration) {
        let entry = match kind {
            DeclarationKind::Global if *scope != MODULE => Entry::Global(name.span),
            DeclarationKind::Nonlocal if *scope != MODULE => Entry::Nonlocal(name.span),
            _ => return,
        };
        let first = *self.tables[scope.0 as usize].entry(name.text.clone()).or_insert(entry);
        if std::mem::discriminant(&first) != std::mem::discriminant(&entry) {
            let message = format!("`{}` is both global and nonlocal", name.text);
            self.diagnostics.push(syntax(name.span, &message, "keep one of the two declarations"));
        }
    }

    fn finish(&mut self, Declaration { kind, name, scope }: &Declaration) {
        match kind {
            DeclarationKind::Local => self.bind(*scope, name),
            DeclarationKind::Nonlocal => {
                let found = self.look_up(*scope, &name.text);
                if found.is_none_or(|variable| self.variables[variable.0 as usize].scope == MODULE) {
                    let message = format!("no enclosing function binds the nonlocal `{}`", name.text);
                    let help =
                        "assign it in the enclosing function, or write `global` for a top-level variable";
                    self.diagnostics.push(syntax(name.span, &message, help));
                }
            }
            DeclarationKind::Global => {}
        }
    }

    fn check_order(&mut self, scope: ScopeId, name: &Name) {
        if let Some(Entry::Global(declared) | Entry::Nonlocal(declared)) = self.entry(scope, &name.text)
            && name.span.start < declared.start
        {
            let message = format!("`{}` is used before it is declared global or nonlocal", name.text);
            self.diagnostics.push(syntax(
                declared,
                &message,
                "declare it on the function's first line, and not as a parameter",
            ));
        }
    }

    fn bind(&mut self, scope: ScopeId, name: &Name) {
        match self.entry(scope, &name.text) {
            Some(Entry::Owned(_)) => {}
            Some(Entry::Nonlocal(_)) => self.check_order(scope, name),
            Some(Entry::Global(_)) => {
                self.check_order(scope, name);
                self.bind(MODULE, name);
            }
            None => {
                let variable = VariableId(self.variables.len() as u32);
                self.variables.push(Variable { name: name.text.clone(), scope });
                self.scopes[scope.0 as usize].variables.push(variable);
                self.tables[scope.0 as usize].insert(name.text.clone(), Entry::Owned(variable));
            }
        }
    }

    /// The variables of a class are seen only from its own body.
    fn look_up(&self, from: ScopeId, name: &str) -> Option<VariableId> {
        let mut scope = from;
        loop {
            let is_visible = scope == from || self.kind(scope) != ScopeKind::Class;
            scope = match self.entry(scope, name).filter(|_| is_visible) {
                Some(Entry::Owned(variable)) => return Some(variable),
                Some(Entry::Global(_)) => MODULE,
                _ if scope == MODULE => return None,
                _ => self.parent(scope),
            };
        }
    }
}

/// The first walk finds each scope's variables.
impl<'a> Visitor<'a> for Resolver<'_> {
    fn visit_expr(&mut self, expr: &'a Expr) {
        let ExprKind::Walrus { target, value } = &expr.kind else {
            return visit::walk_expr(self, expr);
        };
        Visitor::visit_expr(self, value);
        let mut scope = self.scope;
        while self.kind(scope) == ScopeKind::Comprehension {
            scope = self.parent(scope);
        }
        self.bind(scope, target);
    }

    fn visit_name(&mut self, name: &'a Name) {
        self.check_order(self.scope, name);
    }

    fn visit_binding(&mut self, name: &'a Name) {
        self.bind(self.scope, name);
    }

    fn enter_scope(&mut self, scope: ScopeId) {
        self.scope = scope;
    }

    fn leave_scope(&mut self, scope: ScopeId) {
        self.scope = self.parent(scope);
    }
}

/// The second writes them into the names.
impl<'a> mutable::Visitor<'a> for Resolver<'_> {
    fn visit_name(&mut self, name: &'a mut Name) {
        name.variable = self.look_up(self.scope, &name.text);
        // As in CPython, a class's own name that is not bound yet skips any enclosing function.
        if self.kind(self.scope) == ScopeKind::Class
            && matches!(self.entry(self.scope, &name.text), Some(Entry::Owned(own)) if !self.bound_in_class.contains(&own))
        {
            name.variable = self.look_up(MODULE, &name.text);
        }
    }

    fn visit_binding(&mut self, name: &'a mut Name) {
        name.variable = self.look_up(self.scope, &name.text);
        if self.kind(self.scope) == ScopeKind::Class {
            self.bound_in_class.extend(name.variable);
        }
    }

    fn enter_scope(&mut self, scope: ScopeId) {
        Visitor::enter_scope(self, scope);
    }

    fn leave_scope(&mut self, scope: ScopeId) {
        Visitor::leave_scope(self, scope);
    }
}
