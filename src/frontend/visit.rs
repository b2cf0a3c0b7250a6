//! Walks over the syntax tree, in the order of evaluation.
//!
//! Override a `visit_` method and call its `walk_` function to go on below the node.

use super::ast::*;

/// One definition for both the shared and the mutable walk, so that they cannot drift apart.
macro_rules! define_visitor {
    ($($mutable:tt)?) => {
        pub trait Visitor<'a>: Sized {
            fn visit_body(&mut self, body: &'a $($mutable)? [Stmt]) {
                for stmt in body {
                    self.visit_stmt(stmt);
                }
            }

            fn visit_stmt(&mut self, stmt: &'a $($mutable)? Stmt) {
                walk_stmt(self, stmt);
            }

            /// An expression that is evaluated.
            fn visit_expr(&mut self, expr: &'a $($mutable)? Expr) {
                walk_expr(self, expr);
            }

            /// An expression that is assigned to or deleted.
            fn visit_target(&mut self, target: &'a $($mutable)? Expr) {
                walk_target(self, target);
            }

            fn visit_pattern(&mut self, pattern: &'a $($mutable)? Pattern) {
                walk_pattern(self, pattern);
            }

            /// A `def` or lambda. Its defaults belong to the enclosing scope; its decorators have been visited.
            fn visit_function(&mut self, function: &'a $($mutable)? Function) {
                walk_function(self, function);
            }

            /// A name that is read.
            fn visit_name(&mut self, _name: &'a $($mutable)? Name) {}

            /// A name that is bound or deleted, parameters included. `x += 1` comes here only.
            fn visit_binding(&mut self, _name: &'a $($mutable)? Name) {}

            /// What is visited from here to the matching `leave_scope` runs in this scope.
            fn enter_scope(&mut self, _scope: ScopeId) {}

            fn leave_scope(&mut self, _scope: ScopeId) {}
        }

        fn visit_all<'a>(visitor: &mut impl Visitor<'a>, exprs: impl IntoIterator<Item = &'a $($mutable)? Expr>) {
            for expr in exprs {
                visitor.visit_expr(expr);
            }
        }

        pub fn walk_stmt<'a>(visitor: &mut impl Visitor<'a>, stmt: &'a $($mutable)? Stmt) {
            match & $($mutable)? stmt.kind {
                StmtKind::Expr(value) => visitor.visit_expr(value),
                StmtKind::Assign { targets, value } => {
                    visitor.visit_expr(value);
                    for target in targets {
                        visitor.visit_target(target);
                    }
                }
                StmtKind::AugAssign { target, value, .. } => {
                    visitor.visit_target(target);
                    visitor.visit_expr(value);
                }
                StmtKind::Delete(targets) => {
                    for target in targets {
                        visitor.visit_target(target);
                    }
                }
                StmtKind::Def { name, decorators, function } => {
                    visit_all(visitor, decorators);
                    visitor.visit_function(function);
                    visitor.visit_binding(name);
                }
                StmtKind::Class(class) => {
                    let Class { name, decorators, base, body, scope } = & $($mutable)? **class;
                    visit_all(visitor, decorators);
                    visit_all(visitor, base);
                    visitor.enter_scope(*scope);
                    visitor.visit_body(body);
                    visitor.leave_scope(*scope);
                    visitor.visit_binding(name);
                }
                StmtKind::Return(value) => visit_all(visitor, value),
                StmtKind::If { branches, orelse } => {
                    for (test, body) in branches {
                        visitor.visit_expr(test);
                        visitor.visit_body(body);
                    }
                    visitor.visit_body(orelse);
                }
                StmtKind::While { test, body, orelse } => {
                    visitor.visit_expr(test);
                    visitor.visit_body(body);
                    visitor.visit_body(orelse);
                }
                StmtKind::For { target, iterable, body, orelse } => {
                    visitor.visit_expr(iterable);
                    visitor.visit_target(target);
                    visitor.visit_body(body);
                    visitor.visit_body(orelse);
                }
                StmtKind::Try { body, handlers, orelse, finally } => {
                    visitor.visit_body(body);
                    for Handler { class, name, body, .. } in handlers {
                        visit_all(visitor, class);
                        if let Some(name) = name {
                            visitor.visit_binding(name);
                        }
                        visitor.visit_body(body);
                    }
                    visitor.visit_body(orelse);
                    visitor.visit_body(finally);
                }
                StmtKind::Raise { exception, cause } => {
                    visit_all(visitor, exception);
                    visit_all(visitor, cause);
                }
                StmtKind::Assert { test, message } => {
                    visitor.visit_expr(test);
                    visit_all(visitor, message);
                }
                StmtKind::Match { subject, cases } => {
                    visitor.visit_expr(subject);
                    for Case { pattern, guard, body } in cases {
                        visitor.visit_pattern(pattern);
                        visit_all(visitor, guard);
                        visitor.visit_body(body);
                    }
                }
                StmtKind::Break | StmtKind::Continue | StmtKind::Pass => {}
            }
        }

        pub fn walk_function<'a>(visitor: &mut impl Visitor<'a>, function: &'a $($mutable)? Function) {
            let Function { parameters, body, scope, .. } = function;
            let mut names = Vec::with_capacity(parameters.len());
            for Parameter { name, default, .. } in parameters {
                visit_all(visitor, default);
                names.push(name);
            }
            visitor.enter_scope(*scope);
            for name in names {
                visitor.visit_binding(name);
            }
            visitor.visit_body(body);
            visitor.leave_scope(*scope);
        }

        pub fn walk_target<'a>(visitor: &mut impl Visitor<'a>, target: &'a $($mutable)? Expr) {
            match & $($mutable)? target.kind {
                ExprKind::Name(name) => visitor.visit_binding(name),
                ExprKind::List(items) | ExprKind::Tuple(items) => {
                    for item in items {
                        visitor.visit_target(item);
                    }
                }
                ExprKind::Starred(inner) => visitor.visit_target(inner),
                ExprKind::Attribute { value, .. } => visitor.visit_expr(value),
                ExprKind::Subscript { value, index } => {
                    visitor.visit_expr(value);
                    visitor.visit_expr(index);
                }
                _ => {}
            }
        }

        pub fn walk_expr<'a>(visitor: &mut impl Visitor<'a>, expr: &'a $($mutable)? Expr) {
            match & $($mutable)? expr.kind {
                ExprKind::Literal(_) | ExprKind::Yield(None) => {}
                ExprKind::FString(parts) => walk_fstring(visitor, parts),
                ExprKind::Name(name) => visitor.visit_name(name),
                ExprKind::List(items)
                | ExprKind::Tuple(items)
                | ExprKind::Set(items)
                | ExprKind::Boolean { operands: items, .. } => visit_all(visitor, items),
                ExprKind::Dict(entries) => {
                    for (key, value) in entries {
                        visit_all(visitor, key);
                        visitor.visit_expr(value);
                    }
                }
                ExprKind::Starred(value)
                | ExprKind::Attribute { value, .. }
                | ExprKind::Unary { operand: value, .. }
                | ExprKind::Await(value)
                | ExprKind::Yield(Some(value))
                | ExprKind::YieldFrom(value) => visitor.visit_expr(value),
                ExprKind::Subscript { value: left, index: right } | ExprKind::Binary { left, right, .. } => {
                    visitor.visit_expr(left);
                    visitor.visit_expr(right);
                }
                ExprKind::Slice { start, stop, step } => {
                    for part in [start, stop, step].into_iter().flatten() {
                        visitor.visit_expr(part);
                    }
                }
                ExprKind::Call { callee, arguments } => {
                    visitor.visit_expr(callee);
                    for Argument { value, .. } in arguments {
                        visitor.visit_expr(value);
                    }
                }
                ExprKind::Compare { first, rest } => {
                    visitor.visit_expr(first);
                    for (_, operand) in rest {
                        visitor.visit_expr(operand);
                    }
                }
                ExprKind::Conditional { test, then, orelse } => {
                    visitor.visit_expr(test);
                    visitor.visit_expr(then);
                    visitor.visit_expr(orelse);
                }
                ExprKind::Walrus { target, value } => {
                    visitor.visit_expr(value);
                    visitor.visit_binding(target);
                }
                ExprKind::Lambda(function) => visitor.visit_function(function),
                ExprKind::Comprehension(comprehension) => walk_comprehension(visitor, comprehension),
            }
        }

        fn walk_comprehension<'a>(visitor: &mut impl Visitor<'a>, comprehension: &'a $($mutable)? Comprehension) {
            let Comprehension { kind, element, clauses, scope } = comprehension;
            let mut entered = false;
            for Clause { target, iterable, conditions } in clauses {
                visitor.visit_expr(iterable);
                if !std::mem::replace(&mut entered, true) {
                    visitor.enter_scope(*scope);
                }
                visitor.visit_target(target);
                visit_all(visitor, conditions);
            }
            visitor.visit_expr(element);
            if let ComprehensionKind::Dict { value } = kind {
                visitor.visit_expr(value);
            }
            visitor.leave_scope(*scope);
        }

        fn walk_fstring<'a>(visitor: &mut impl Visitor<'a>, parts: &'a $($mutable)? [FStringPart]) {
            for part in parts {
                if let FStringPart::Field { value, spec, .. } = part {
                    visitor.visit_expr(value);
                    walk_fstring(visitor, spec);
                }
            }
        }

        pub fn walk_pattern<'a>(visitor: &mut impl Visitor<'a>, pattern: &'a $($mutable)? Pattern) {
            let captured = match & $($mutable)? pattern.kind {
                PatternKind::Value(value) => return visitor.visit_expr(value),
                PatternKind::Sequence(patterns) | PatternKind::Or(patterns) => {
                    for pattern in patterns {
                        visitor.visit_pattern(pattern);
                    }
                    return;
                }
                PatternKind::Class { class, positional, attributes } => {
                    visitor.visit_expr(class);
                    for pattern in positional {
                        visitor.visit_pattern(pattern);
                    }
                    for (_, pattern) in attributes {
                        visitor.visit_pattern(pattern);
                    }
                    return;
                }
                PatternKind::Star(name) => name,
                PatternKind::Mapping { entries, rest } => {
                    for (key, pattern) in entries {
                        visitor.visit_expr(key);
                        visitor.visit_pattern(pattern);
                    }
                    rest
                }
                PatternKind::As { pattern, name } => {
                    if let Some(pattern) = pattern {
                        visitor.visit_pattern(pattern);
                    }
                    name
                }
            };
            if let Some(name) = captured {
                visitor.visit_binding(name);
            }
        }
    };
}

define_visitor!();

pub(super) mod mutable {
    use super::super::ast::*;

    define_visitor!(mut);
}
