//! What one look over the text tells, before any value is followed.

use foldhash::HashSet;

use super::statements::method_of;
use crate::frontend::{
    ParameterType, Span,
    ast::*,
    parameters,
    visit::{self, Visitor},
};

#[derive(Default)]
pub struct Survey<'a> {
    pub read: HashSet<VariableId>,
    /// The targets of `+=` and its kind.
    pub updated: HashSet<VariableId>,
    /// Bound in a class body or assigned to as attributes.
    pub attributes: HashSet<&'a str>,
    pub assigned_attributes: HashSet<&'a str>,
    /// The targets of `for`, and what is computed from them or awaited in a loop.
    pub per_turn: HashSet<VariableId>,
    /// For each variable, whether its only binding is to a literal. None until it is bound.
    pub is_constant: Vec<Option<bool>>,
    pub main: Option<&'a Name>,
    /// Whether anything in the text can take a key out of a dict.
    pub removes_keys: bool,
    /// The strings and keywords in the text, but for those that only look a key up.
    pub written_texts: HashSet<&'a str>,
    /// Whether it has dicts whose keys the text does not show.
    pub has_outside_data: bool,
    /// Where each `await` starts, in order.
    awaits: Vec<u32>,
    open_loops: u32,
}

impl<'a> Survey<'a> {
    pub fn of(module: &'a Module) -> Self {
        let mut survey = Self {
            attributes: module.class_members().collect(),
            is_constant: vec![None; module.variables.len()],
            main: module.main().map(|(name, _)| name),
            ..Self::default()
        };
        let comprehensions = module.scopes.iter().filter(|scope| scope.kind == ScopeKind::Comprehension);
        survey.per_turn.extend(comprehensions.flat_map(|scope| &scope.variables));
        survey.visit_body(&module.body);
        let is_data = |parameter| {
            matches!(parameters::type_of(parameter, module), ParameterType::List | ParameterType::Dict)
        };
        survey.has_outside_data |= parameters::of_main(module).any(is_data);
        survey.awaits.sort_unstable();
        survey
    }

    pub fn has_await(&self, code: Span) -> bool {
        self.awaits
            .get(self.awaits.partition_point(|&start| start < code.start))
            .is_some_and(|&start| start < code.end)
    }

    pub fn main_span(&self) -> Span {
        self.main.map_or(Span::default(), |name| name.span)
    }

    fn note_per_turn(&mut self, target: &Expr) {
        let mut mentions = Mentions::default();
        mentions.visit_target(target);
        self.per_turn
            .extend(mentions.0.iter().filter_map(|(name, is_bound)| name.variable.filter(|_| *is_bound)));
    }

    fn assignment_in_loop(&mut self, targets: &'a [Expr], value: &'a Expr) {
        let (awaits, mut mentions) = (self.awaits.len(), Mentions::default());
        self.visit_expr(value);
        mentions.visit_expr(value);
        let mut variables = mentions.0.iter().filter_map(|(name, _)| name.variable);
        let is_constant = variables.clone().next().is_none()
            && matches!(value.kind, ExprKind::Literal(_) | ExprKind::FString(_));
        let is_per_turn =
            self.awaits.len() > awaits || variables.any(|variable| self.per_turn.contains(&variable));
        for target in targets {
            let first =
                target.as_variable().filter(|variable| self.is_constant[variable.0 as usize].is_none());
            self.visit_target(target);
            if is_per_turn {
                self.note_per_turn(target);
            } else if let Some(variable) = first {
                self.is_constant[variable.0 as usize] = Some(is_constant);
            }
        }
    }
}

impl<'a> Visitor<'a> for Survey<'a> {
    fn visit_stmt(&mut self, stmt: &'a Stmt) {
        match &stmt.kind {
            StmtKind::AugAssign { target, .. } => {
                self.read.extend(target.as_variable());
                self.updated.extend(target.as_variable());
            }
            StmtKind::Delete(_) => self.removes_keys = true,
            StmtKind::Assign { targets, value } if self.open_loops > 0 => {
                return self.assignment_in_loop(targets, value);
            }
            StmtKind::For { target, .. } => self.note_per_turn(target),
            _ => {}
        }
        let is_loop = matches!(stmt.kind, StmtKind::For { .. } | StmtKind::While { .. });
        self.open_loops += u32::from(is_loop);
        visit::walk_stmt(self, stmt);
        self.open_loops -= u32::from(is_loop);
    }

    fn visit_expr(&mut self, expr: &'a Expr) {
        match &expr.kind {
            ExprKind::Await(_) => self.awaits.push(expr.span.start),
            ExprKind::Attribute { name, .. } => {
                self.removes_keys |= matches!(&**name, "pop" | "popitem" | "clear");
                self.has_outside_data |= matches!(&**name, "loads" | "groupdict");
            }
            ExprKind::Literal(Literal::Str(text)) => {
                self.written_texts.insert(text);
                self.has_outside_data |= text.contains("(?P<");
            }
            ExprKind::Subscript { value, index } if index.as_str().is_some() => {
                return self.visit_expr(value);
            }
            ExprKind::Call { callee, arguments } => {
                self.written_texts.extend(arguments.iter().filter_map(|argument| match &argument.kind {
                    ArgumentKind::Keyword(name) => Some(name.as_str()),
                    _ => None,
                }));
                if let (Some(("get", _)), [key, rest @ ..]) = (method_of(expr), &arguments[..])
                    && key.value.as_str().is_some()
                {
                    self.visit_expr(callee);
                    return rest.iter().for_each(|argument| self.visit_expr(&argument.value));
                }
            }
            _ => {}
        }
        visit::walk_expr(self, expr);
    }

    fn visit_target(&mut self, target: &'a Expr) {
        if let ExprKind::Attribute { name, .. } = &target.kind {
            self.attributes.insert(name);
            self.assigned_attributes.insert(name);
        }
        visit::walk_target(self, target);
    }

    fn visit_name(&mut self, name: &'a Name) {
        self.read.extend(name.variable);
    }

    fn visit_binding(&mut self, name: &'a Name) {
        if let Some(variable) = name.variable {
            self.is_constant[variable.0 as usize] = Some(false);
        }
    }
}

/// Every name in a piece of code, with whether it is bound there.
#[derive(Default)]
pub struct Mentions<'a>(pub Vec<(&'a Name, bool)>);

impl<'a> Visitor<'a> for Mentions<'a> {
    fn visit_name(&mut self, name: &'a Name) {
        self.0.push((name, false));
    }

    fn visit_binding(&mut self, name: &'a Name) {
        self.0.push((name, true));
    }
}
