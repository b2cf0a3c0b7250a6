//! The places in the text that a value can come from unchanged: through variables, displays, loops
//! and helpers, in any order of execution.

use std::cell::Cell;

use foldhash::{HashMap, HashSet};

use crate::frontend::{
    ast::*,
    call_sites::{argument, is_spread},
    parameters,
    visit::{self, Visitor},
};

/// Steps for all the questions about one script, which keeps the time linear.
const BUDGET: usize = 2_000_000;
/// How many containers deep a value is followed.
const MAX_PATH: usize = 4;

#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// A literal, a display, or an expression that computes something.
    Written(&'a Expr),
    /// One of `main`'s, as the run gave it.
    Parameter(&'a Parameter),
    Unknown,
}

/// What may have happened to a value since its origin. Each includes the ones before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Change {
    Nothing,
    /// It was in a variable, where a list can grow.
    Held,
    /// Something was added with `+` or `+=`.
    Extended,
    /// Items were inserted, removed or replaced.
    Rearranged,
}

/// One step from a container to what is in it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Step<'a> {
    /// As a loop gets them.
    Each,
    /// What unpacking gives the target at this position.
    At(usize),
    /// A subscript, with its key if that is a string literal.
    Item(Option<&'a str>),
}

/// The first step comes last.
type Path<'a> = Vec<Step<'a>>;

enum Binding<'a> {
    Value(&'a Expr, Path<'a>),
    /// The parameter at this position of the function that this variable holds.
    Argument(VariableId, usize, &'a Parameter),
    Given(&'a Parameter),
    Unknown,
}

#[derive(Default)]
pub struct Origins<'a> {
    bindings: HashMap<VariableId, Vec<Binding<'a>>>,
    changes: HashMap<VariableId, Change>,
    /// Containers that get items which their display does not show.
    filled: HashSet<VariableId>,
    /// For a variable that holds a function, the arguments of each call by that name, and what it returns.
    calls: HashMap<VariableId, Vec<&'a [Argument]>>,
    returns: HashMap<VariableId, Vec<&'a Expr>>,
    /// Read other than to be called, so a function in it has callers that cannot be seen.
    handed_on: HashSet<VariableId>,
    open_function: Option<VariableId>,
    spent: Cell<usize>,
}

/// The work that is left of one question.
struct Search<'a> {
    unvisited: Vec<(&'a Expr, Path<'a>, Change)>,
    seen: HashSet<(VariableId, Path<'a>, Change)>,
    found: Vec<(Origin<'a>, Change)>,
}

impl<'a> Origins<'a> {
    pub fn of(module: &'a Module) -> Self {
        let mut origins = Self::default();
        origins.visit_body(&module.body);
        parameters::of_main(module)
            .for_each(|parameter| origins.bind(&parameter.name, Binding::Given(parameter)));
        origins
    }

    pub fn find(&self, expr: &'a Expr) -> Vec<(Origin<'a>, Change)> {
        let unvisited = vec![(expr, Path::new(), Change::Nothing)];
        let mut search = Search { unvisited, seen: HashSet::default(), found: Vec::new() };
        while let Some((next, path, change)) = search.unvisited.pop() {
            let before = search.unvisited.len() + search.found.len();
            if self.spent.get() > BUDGET || path.len() > MAX_PATH {
                return vec![(Origin::Unknown, change)];
            }
            self.follow(next, path, change, &mut search);
            self.spent.set(self.spent.get() + 1 + search.unvisited.len() + search.found.len() - before);
        }
        search.found.reverse();
        search.found
    }

    fn follow(&self, expr: &'a Expr, mut path: Path<'a>, change: Change, search: &mut Search<'a>) {
        let mut go = |next: &'a Expr, path: Path<'a>| search.unvisited.push((next, path, change));
        match (&expr.kind, path.last().copied()) {
            (ExprKind::Name(Name { variable: Some(variable), .. }), _) => {
                self.follow_variable(*variable, path, change, search)
            }
            (ExprKind::Conditional { then, orelse, .. }, _) => {
                [then, orelse].into_iter().for_each(|choice| go(choice, path.clone()))
            }
            (ExprKind::Boolean { op: BooleanOp::Or, operands }, _) => {
                operands.iter().for_each(|choice| go(choice, path.clone()))
            }
            (ExprKind::Walrus { value, .. }, _) => go(value, path),
            (ExprKind::Subscript { value, index }, _) if !matches!(index.kind, ExprKind::Slice { .. }) => {
                path.push(Step::Item(index.as_str()));
                go(value, path)
            }
            (ExprKind::Binary { op: BinaryOp::Add, left, .. }, None) => {
                search.unvisited.push((left, path, change.max(Change::Extended)))
            }
            (ExprKind::Call { callee, .. }, _)
                if let Some(returns) =
                    callee.as_variable().and_then(|function| self.returns.get(&function)) =>
            {
                returns.iter().for_each(|returned| go(returned, path.clone()))
            }
            (_, None) => search.found.push((Origin::Written(expr), change)),
            (_, Some(step)) => {
                path.pop();
                match contents(expr, step, path) {
                    Some(inner) => inner.into_iter().for_each(|(item, path)| go(item, path)),
                    None => search.found.push((Origin::Unknown, change)),
                }
            }
        }
    }

    fn follow_variable(&self, variable: VariableId, path: Path<'a>, change: Change, search: &mut Search<'a>) {
        let own = self.changes.get(&variable).copied();
        if !path.is_empty() && (self.filled.contains(&variable) || own == Some(Change::Extended)) {
            return search.found.push((Origin::Unknown, change));
        }
        let change = change.max(own.filter(|_| path.is_empty()).unwrap_or(Change::Held));
        if !search.seen.insert((variable, path.clone(), change)) {
            return;
        }
        for binding in self.bindings.get(&variable).into_iter().flatten() {
            let mut go = |next: &'a Expr, more: &[Step<'a>]| {
                search.unvisited.push((next, [&path, more].concat(), change))
            };
            match *binding {
                Binding::Value(value, ref more) => go(value, more),
                Binding::Given(parameter) if path.is_empty() => {
                    search.found.push((Origin::Parameter(parameter), change))
                }
                Binding::Given(_) | Binding::Unknown => search.found.push((Origin::Unknown, change)),
                Binding::Argument(function, position, parameter) => {
                    let position = Some(position).filter(|_| parameter.kind <= ParameterKind::Positional);
                    let calls = self.calls.get(&function).into_iter().flatten().map(|arguments| {
                        let default = parameter.default.as_ref().filter(|_| !arguments.iter().any(is_spread));
                        argument(arguments, position, &parameter.name.text).or(default)
                    });
                    for given in
                        calls.chain(self.handed_on.contains(&function).then_some(parameter.default.as_ref()))
                    {
                        match given {
                            Some(value) => go(value, &[]),
                            None => search.found.push((Origin::Unknown, change)),
                        }
                    }
                }
            }
        }
    }

    fn bind(&mut self, name: &Name, binding: Binding<'a>) {
        if let Some(variable) = name.variable {
            self.bindings.entry(variable).or_default().push(binding);
        }
    }

    fn bind_target(&mut self, target: &'a Expr, value: &'a Expr, path: Path<'a>) {
        match &target.kind {
            ExprKind::Name(name) => self.bind(name, Binding::Value(value, path)),
            ExprKind::List(parts) | ExprKind::Tuple(parts) if !parts.iter().any(is_starred) => {
                for (position, part) in parts.iter().enumerate() {
                    self.bind_target(part, value, [&[Step::At(position)], &path[..]].concat());
                }
            }
            _ => self.visit_target(target),
        }
    }

    fn note_change(&mut self, container: &Expr, change: Change) {
        if let Some(variable) = container.as_variable() {
            let known = self.changes.entry(variable).or_insert(change);
            *known = change.max(*known);
        }
    }

    /// `name` holds a function that is defined by `def` outside a class. `first` is what a lambda's
    /// first parameter gets, as the first stage of a pipeline.
    fn function(&mut self, function: &'a Function, name: Option<VariableId>, first: Option<&'a Expr>) {
        for (position, parameter) in function.parameters.iter().enumerate() {
            parameter.default.iter().for_each(|default| self.visit_expr(default));
            let binding = match (name, first, &parameter.default) {
                _ if parameter.kind.is_extra() => Binding::Unknown,
                (Some(name), ..) => Binding::Argument(name, position, parameter),
                (_, Some(items), _) if position == 0 => Binding::Value(items, vec![Step::Each]),
                (.., Some(default)) => Binding::Value(default, Path::new()),
                _ => Binding::Unknown,
            };
            self.bind(&parameter.name, binding);
        }
        let outer = std::mem::replace(&mut self.open_function, name.filter(|_| !function.is_async));
        self.visit_body(&function.body);
        self.open_function = outer;
    }
}

fn is_starred(item: &Expr) -> bool {
    matches!(item.kind, ExprKind::Starred(_))
}

/// What one step into a display, or into a view of one, reaches. `rest` is the path after it.
fn contents<'a>(container: &'a Expr, step: Step<'a>, rest: Path<'a>) -> Option<Vec<(&'a Expr, Path<'a>)>> {
    let with = |item: &'a Expr, more: &[Step<'a>]| (item, [&rest, more].concat());
    let after_pair = |item, step| Some(vec![(item, [&rest[..rest.len() - 1], &[step]].concat())]);
    match (&container.kind, step) {
        (ExprKind::List(items) | ExprKind::Tuple(items), Step::At(position))
            if !items.iter().any(is_starred) =>
        {
            Some(vec![with(items.get(position)?, &[])])
        }
        (ExprKind::List(items) | ExprKind::Tuple(items) | ExprKind::Set(items), _) => {
            let item = |item: &'a Expr| match &item.kind {
                ExprKind::Starred(inner) => with(inner, &[Step::Each]),
                _ => with(item, &[]),
            };
            Some(items.iter().map(item).collect())
        }
        (ExprKind::Dict(entries), Step::Item(wanted)) => {
            let may_match = |key: &Expr| wanted.zip(key.as_str()).is_none_or(|(wanted, key)| wanted == key);
            let values = entries.iter().filter(|(key, _)| key.as_ref().is_none_or(may_match));
            Some(
                values
                    .map(|(key, value)| if key.is_some() { with(value, &[]) } else { with(value, &[step]) })
                    .collect(),
            )
        }
        (ExprKind::Call { callee, arguments }, Step::Each) => {
            match (&callee.kind, &arguments[..], rest.last()) {
                (ExprKind::Attribute { value, name, .. }, [], _) if name == "values" => {
                    Some(vec![with(value, &[Step::Item(None)])])
                }
                (ExprKind::Attribute { value, name, .. }, [], Some(Step::At(1))) if name == "items" => {
                    after_pair(&**value, Step::Item(None))
                }
                (_, [items, ..], Some(Step::At(1))) if callee.as_builtin() == Some("enumerate") => {
                    after_pair(&items.value, Step::Each)
                }
                _ => None,
            }
        }
        _ => None,
    }
}

impl<'a> Visitor<'a> for Origins<'a> {
    fn visit_stmt(&mut self, stmt: &'a Stmt) {
        match &stmt.kind {
            StmtKind::Assign { targets, value } => {
                self.visit_expr(value);
                targets.iter().for_each(|target| self.bind_target(target, value, Path::new()));
            }
            StmtKind::AugAssign { target, value, .. } if target.as_variable().is_some() => {
                self.note_change(target, Change::Extended);
                self.visit_expr(value);
            }
            StmtKind::For { target, iterable, body, orelse } => {
                self.visit_expr(iterable);
                self.bind_target(target, iterable, vec![Step::Each]);
                [body, orelse].into_iter().for_each(|block| self.visit_body(block));
            }
            StmtKind::Def { name, decorators, function } => {
                decorators.iter().for_each(|decorator| self.visit_expr(decorator));
                self.handed_on.extend(name.variable.filter(|_| !decorators.is_empty()));
                self.function(function, name.variable, None);
                self.visit_binding(name);
            }
            // A method is called through its instance, and not by its name.
            StmtKind::Class(class) => {
                let methods = class.body.iter().filter_map(|member| match &member.kind {
                    StmtKind::Def { name, .. } => name.variable,
                    _ => None,
                });
                self.handed_on.extend(methods);
                visit::walk_stmt(self, stmt);
            }
            StmtKind::Return(Some(value)) if let Some(function) = self.open_function => {
                self.returns.entry(function).or_default().push(value);
                self.visit_expr(value);
            }
            _ => visit::walk_stmt(self, stmt),
        }
    }

    fn visit_expr(&mut self, expr: &'a Expr) {
        match &expr.kind {
            ExprKind::Walrus { target, value } => {
                self.bind(target, Binding::Value(value, Path::new()));
                self.visit_expr(value);
            }
            ExprKind::Comprehension(comprehension) => {
                for Clause { target, iterable, conditions } in &comprehension.clauses {
                    self.bind_target(target, iterable, vec![Step::Each]);
                    conditions.iter().chain([iterable]).for_each(|part| self.visit_expr(part));
                }
                self.visit_expr(&comprehension.element);
                if let ComprehensionKind::Dict { value } = &comprehension.kind {
                    self.visit_expr(value);
                }
            }
            ExprKind::Call { callee, arguments } => {
                match (&callee.kind, callee.as_variable()) {
                    (_, Some(function)) => self.calls.entry(function).or_default().push(arguments),
                    (ExprKind::Attribute { value, name, .. }, _) => {
                        if matches!(name.as_str(), "insert" | "pop" | "remove" | "reverse" | "sort" | "clear")
                        {
                            self.note_change(value, Change::Rearranged);
                        }
                        if matches!(
                            name.as_str(),
                            "append" | "extend" | "insert" | "add" | "update" | "setdefault"
                        ) {
                            self.filled.extend(value.as_variable());
                        }
                        self.visit_expr(value);
                    }
                    _ => self.visit_expr(callee),
                }
                for (position, argument) in arguments.iter().enumerate() {
                    match &argument.value.kind {
                        ExprKind::Lambda(stage)
                            if position == 1 && callee.as_builtin() == Some("pipeline") =>
                        {
                            self.function(stage, None, Some(&arguments[0].value))
                        }
                        _ => self.visit_expr(&argument.value),
                    }
                }
            }
            _ => visit::walk_expr(self, expr),
        }
    }

    fn visit_target(&mut self, target: &'a Expr) {
        if let ExprKind::Subscript { value, .. } = &target.kind {
            self.note_change(value, Change::Rearranged);
            self.filled.extend(value.as_variable());
        }
        visit::walk_target(self, target);
    }

    fn visit_function(&mut self, function: &'a Function) {
        self.function(function, None, None);
    }

    fn visit_name(&mut self, name: &'a Name) {
        self.handed_on.extend(name.variable);
    }

    fn visit_binding(&mut self, name: &'a Name) {
        self.bind(name, Binding::Unknown);
    }
}
