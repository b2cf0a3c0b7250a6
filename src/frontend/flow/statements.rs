//! Statements.

use super::{
    Atom, EXCEPTION, Expected, FactKind, Flow, Role, Text, Value,
    calls::Closure,
    control::{Exit, Exits, LoopKind, ONCE, cause, maybe, new_exit},
    objects::MemberKind,
    signature::Arguments,
    survey::Mentions,
    value::{Operand, Taint},
};
use crate::frontend::{
    Span,
    ast::*,
    outline::{Count, StepKind},
    visit::Visitor,
};

impl<'a> Flow<'a> {
    pub(super) fn body(&mut self, body: &'a [Stmt]) {
        let height = self.control.height();
        for stmt in body {
            if self.control.is_dead {
                break;
            }
            let before = self.control.exits;
            if self.spend(1) {
                self.deeper(|flow| flow.statement(stmt));
            }
            if self.fuel == 0 {
                // A helper's line would not say how far the script was checked.
                if self.calls.len() <= 1 {
                    self.facts.abandoned_at.get_or_insert(stmt.span);
                }
                break;
            }
            let now = self.control.exits;
            let jumps = [
                (before.breaks, now.breaks),
                (before.continues, now.continues),
                (before.returns, now.returns),
                self.control.survived_raises(before),
            ];
            if let Some(exit) = new_exit(jumps).filter(|_| !self.control.is_dead) {
                self.control.open_optional(height, exit.span, exit.taint);
            }
        }
        self.control.close_to(height);
    }

    fn statement(&mut self, stmt: &'a Stmt) {
        let span = stmt.span;
        match &stmt.kind {
            StmtKind::Expr(expr) => {
                let value = self.eval(expr);
                self.discard(expr, &value);
                if let Some((
                    method @ ("replace" | "strip" | "lower" | "upper" | "format" | "removeprefix"
                    | "removesuffix"),
                    span,
                )) = method_of(expr)
                    && value.all(Atom::is_str)
                    && !self.survey.attributes.contains(method)
                {
                    self.record(span, FactKind::DiscardedText { method });
                }
            }
            StmtKind::Assign { targets, value } => self.assignment(targets, value),
            StmtKind::AugAssign { target, op, value } => self.update_in_place(target, *op, value),
            StmtKind::Delete(targets) => targets.iter().for_each(|target| self.delete(target)),
            StmtKind::Def { name, decorators, function } => self.def(name, decorators, function, span),
            StmtKind::Class(class) => self.class(class),
            StmtKind::Return(value) => self.return_value(value.as_ref(), span),
            StmtKind::If { branches, orelse } => {
                let branches = branches.iter().map(|(test, body)| (test, &body[..]));
                self.choose(branches, &orelse[..], |flow, body| flow.body(body));
            }
            StmtKind::While { test, body, orelse } => self.while_loop(test, body, orelse),
            StmtKind::For { target, iterable, body, orelse } => {
                let iterable = self.operand(iterable);
                let exits = self.for_loop(LoopKind::For, target, &iterable, |flow| flow.body(body));
                self.loop_else(exits.breaks, orelse);
            }
            StmtKind::Try { body, handlers, orelse, finally } => {
                self.try_block(body, handlers, orelse, finally, span)
            }
            StmtKind::Raise { exception, cause } => {
                for part in exception.iter().chain(cause) {
                    let value = self.eval(part);
                    self.expect(&value, part.span, Expected::Exception);
                    self.escape(&value);
                }
                self.give_up();
                self.control.exits.raises = self.control.exit(self.control.exits.raises, span, 0);
                self.control.is_dead = true;
            }
            StmtKind::Assert { test, message } => {
                self.choose([(test, None)], Some(message), |flow, failure| {
                    if let Some(message) = failure {
                        message.iter().for_each(|message| drop(flow.eval(message)));
                        flow.give_up();
                        flow.control.exits.raises = flow.control.exit(flow.control.exits.raises, span, 0);
                        flow.control.is_dead = true;
                    }
                })
            }
            StmtKind::Match { subject, cases } => self.match_cases(subject, cases),
            StmtKind::Break => {
                self.control.exits.breaks = self.control.exit(self.control.exits.breaks, span, 0);
                self.control.is_dead = true;
            }
            StmtKind::Continue => {
                self.control.exits.continues = self.control.exit(self.control.exits.continues, span, 0);
                self.control.is_dead = true;
            }
            StmtKind::Pass => {}
        }
    }

    pub(super) fn discard(&mut self, expr: &Expr, value: &Value) {
        if !matches!(expr.kind, ExprKind::Await(_)) {
            return;
        }
        let branches =
            if let Some(Atom::List(..)) = value.only() { self.runs(value, expr.span) } else { Vec::new() };
        for run in value.answer.into_iter().chain(branches.iter().filter_map(|branch| branch.value.answer)) {
            self.record(expr.span, FactKind::Discarded { run });
        }
    }

    fn def(&mut self, name: &Name, decorators: &'a [Expr], function: &'a Function, span: Span) {
        let owner =
            name.variable.map(|variable| self.module.scope(self.module.variable(variable).scope).kind);
        let kind = decorators
            .first()
            .filter(|_| decorators.len() == 1 && owner == Some(ScopeKind::Class))
            .and_then(MemberKind::of_decorator);
        let decorators: Vec<_> =
            decorators.iter().filter(|_| kind.is_none()).map(|decorator| self.operand(decorator)).collect();
        let mut value = self.closure(function, span, kind.unwrap_or(MemberKind::Method));
        for decorator in decorators.iter().rev() {
            value = self.call(&decorator.value, &Arguments::of([value], span), decorator.span);
        }
        self.assign(name, value);
    }

    fn return_value(&mut self, expr: Option<&'a Expr>, span: Span) {
        let value = expr.map_or(Atom::None.into(), |expr| self.eval(expr));
        if self.control.is_dead {
            return;
        }
        if self.calls.last().is_some_and(|call| call.is_main) {
            let span = expr.map_or(span, |expr| expr.span);
            self.record_use(&value, span, Role::Operated);
            if value.all(Atom::is_result) {
                self.expect_json(&value, span, 0);
            }
            self.record(span, FactKind::MainResult(Some(value.clone())));
        }
        if let Some(mut call) = self.calls.pop() {
            call.returned = self.join(std::mem::take(&mut call.returned), &value);
            self.calls.push(call);
        }
        self.give_up();
        self.control.exits.returns = self.control.exit(self.control.exits.returns, span, 0);
        self.control.is_dead = true;
    }

    pub(super) fn for_loop(
        &mut self,
        kind: LoopKind,
        target: &'a Expr,
        Operand { value, span }: &Operand,
        mut body: impl FnMut(&mut Self),
    ) -> Exits {
        self.record_use(value, *span, Role::Operated);
        self.expect(value, *span, Expected::Iterable);
        let (calls, closures) = (self.pending.len(), self.closures.len());
        let turn = |flow: &mut Self| {
            let element = flow.element(value, *span);
            flow.bind(target, Operand { value: element, span: target.span });
            body(flow);
        };
        let exits = self.group(StepKind::Loop, *span, |flow| {
            flow.repeat(kind, *span, |flow| flow.length(value, *span), turn)
        });
        let makes_calls =
            self.pending.len() > calls || self.closures[closures..].iter().any(Closure::may_be_thunk);
        let is_input = value
            .any(|atom| atom.is_prose() || matches!(atom, Atom::Str(text) if text.pattern() == Text::SHARED));
        if value.is_computed_str() && (makes_calls || (is_input && is_word_name(target))) {
            self.record(*span, FactKind::LoopOverText);
        }
        self.use_up(value, *span);
        exits
    }

    fn while_loop(&mut self, test: &'a Expr, body: &'a [Stmt], orelse: &'a [Stmt]) {
        let is_endless = matches!(&test.kind, ExprKind::Literal(Literal::Bool(true) | Literal::Int(_)));
        let turn = |flow: &mut Self| {
            let (_, taint) = flow.test(test);
            if !is_endless {
                flow.control.exits.finishes = flow.control.exit(None, test.span, taint);
                flow.control.open(maybe(test.span, taint), taint, true);
            }
            flow.narrow(test, true);
            flow.body(body);
        };
        let answers_before = self.answers;
        let count = |flow: &mut Self| {
            // A turn's test may depend on what the turn before was told.
            let taint = if flow.answers > answers_before { flow.answers } else { flow.test_taint(test) };
            (Count::between(1, None, cause(test.span, taint)), taint)
        };
        let exits = self
            .group(StepKind::Loop, test.span, |flow| flow.repeat(LoopKind::While, test.span, count, turn));
        if exits.breaks.is_none() {
            self.control.is_dead = is_endless;
            self.narrow(test, false);
        }
        self.loop_else(exits.breaks, if is_endless { &[] } else { orelse });
    }

    /// Covers the variables that a test mentions, without running it again.
    fn test_taint(&self, test: &Expr) -> Taint {
        let mut mentions = Mentions::default();
        mentions.visit_expr(test);
        let slots = mentions.0.iter().filter_map(|(name, _)| self.slot(name));
        slots.map(|slot| self.deep_taint(&self.variables.slots[slot].value)).max().unwrap_or(0)
    }

    fn loop_else(&mut self, breaks: Option<Exit>, orelse: &'a [Stmt]) {
        let Some(exit) = breaks.filter(|_| !orelse.is_empty()) else { return self.body(orelse) };
        let mut arms = self.arms(exit.span, exit.taint);
        self.arm(&mut arms, exit.span, |_| {});
        self.arm(&mut arms, exit.span, |flow| flow.body(orelse));
        self.merge(arms);
    }

    fn try_block(
        &mut self,
        body: &'a [Stmt],
        handlers: &'a [Handler],
        orelse: &'a [Stmt],
        finally: &'a [Stmt],
        span: Span,
    ) {
        let (mark, height, was_caught) =
            (self.variables.mark(), self.control.height(), self.control.is_caught);
        let before = self.control.exits;
        let mut arms = self.arms(span, 0);
        self.control.is_caught |=
            handlers.iter().any(|handler| handler.class.as_ref().is_none_or(catches_wrong_types));
        let survived_raise = self.control.survives_raise;
        self.control.survives_raise |= !handlers.is_empty();
        self.control.open(ONCE, 0, false);
        // Anything may raise, so only a first statement of one step is sure to run.
        let is_one_step = |stmt: &&Stmt| {
            matches!(stmt.kind, StmtKind::Expr(_) | StmtKind::Assign { .. } | StmtKind::Return(_))
        };
        let (first, rest) = body.split_at(if handlers.is_empty() {
            body.len()
        } else {
            body.iter().take(1).filter(is_one_step).count()
        });
        self.body(first);
        self.control.open_optional(height + 1, span, self.answers.max(self.survey.has_await(span).into()));
        self.body(rest);
        (self.control.is_caught, self.control.survives_raise) = (was_caught, survived_raise);
        self.body(orelse);
        self.control.close_to(height);
        self.end_path(&mut arms, mark);
        arms.taint = self.answers;
        if !handlers.is_empty() {
            self.merge_history(mark, |value| value.clone().tainted(arms.taint));
            self.arm(&mut arms, span, |flow| flow.control.is_dead = true);
        }
        for handler in handlers {
            self.arm(&mut arms, handler.span, |flow| {
                handler.class.iter().for_each(|class| drop(flow.eval(class)));
                handler.name.iter().for_each(|name| flow.assign(name, Atom::Other(EXCEPTION).into()));
                flow.body(&handler.body);
            });
        }
        self.merge(arms);
        if !finally.is_empty() {
            let was_dead = std::mem::take(&mut self.control.is_dead);
            if self.control.exits != before || was_dead {
                self.merge_history(mark, Value::clone);
            }
            self.body(finally);
            self.control.is_dead |= was_dead;
        }
    }

    fn match_cases(&mut self, subject: &'a Expr, cases: &'a [Case]) {
        let value = self.eval(subject);
        self.record_use(&value, subject.span, Role::Tested);
        let mut arms = self.arms(subject.span, self.deep_taint(&value));
        let captured = self.escaped(&value);
        self.loosen(subject);
        for Case { pattern, guard, body } in cases {
            arms.taint = arms.taint.max(guard.as_ref().map_or(0, |guard| self.test_taint(guard)));
            self.arm(&mut arms, pattern.span, |flow| {
                let mut mentions = Mentions::default();
                mentions.visit_pattern(pattern);
                flow.spend((pattern.span.end - pattern.span.start) as usize / 8);
                let captures = mentions.0.into_iter().filter(|(_, is_bound)| *is_bound);
                captures.for_each(|(name, _)| flow.assign(name, captured.clone()));
                if let Some(guard) = guard {
                    flow.test(guard);
                    flow.narrow(guard, true);
                }
                flow.body(body);
            });
        }
        let takes_all = |case: &Case| {
            case.guard.is_none() && matches!(case.pattern.kind, PatternKind::As { pattern: None, .. })
        };
        if !cases.last().is_some_and(takes_all) {
            self.arm(&mut arms, subject.span, |_| {});
        }
        self.merge(arms);
    }
}

/// The method's name and its place, if this is a call of one.
pub fn method_of(expr: &Expr) -> Option<(&str, Span)> {
    let ExprKind::Call { callee, .. } = &expr.kind else { return None };
    let ExprKind::Attribute { name, name_span, .. } = &callee.kind else { return None };
    Some((name, *name_span))
}

/// Whether a loop's target is named for something longer than a character.
fn is_word_name(target: &Expr) -> bool {
    let ExprKind::Name(Name { text, .. }) = &target.kind else { return false };
    text.len() > 2
        && !["ch", "letter", "digit", "sym", "byte", "bit", "glyph"].iter().any(|part| text.contains(part))
}

fn catches_wrong_types(class: &Expr) -> bool {
    match &class.kind {
        ExprKind::Tuple(classes) => classes.iter().any(catches_wrong_types),
        _ => {
            matches!(class.as_builtin(), Some("BaseException" | "Exception" | "TypeError" | "AttributeError"))
        }
    }
}
