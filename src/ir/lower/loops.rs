//! Loops. `range`, `enumerate`, `zip`, `map` and `filter` in a loop's head become register code, not objects.

use super::{
    Lowering, assignment::plain_items, builder::Enclosing, call::builtin_call, expression::int_literal,
    tables::bound_name,
};
use crate::{
    frontend::ast::{Argument, ArgumentKind, Expr, ExprKind, Name, Stmt},
    ir::{AdapterCall, Constant, Label, Op, Operands, Reg, Shape},
};

/// A loop whose iterable has been evaluated.
pub(super) enum Iteration<'e> {
    Plain { target: &'e Expr, source: Reg, cursor: Reg },
    Range { target: &'e Expr, source: Reg, cursor: Reg, step: i32 },
    Enumerate { target: &'e Expr, counter: Reg, inner: Box<Iteration<'e>> },
    Zip { targets: &'e [Expr], states: Vec<(Reg, Reg)> },
    Adapted { target: &'e Expr, adapted: Adapted },
}

/// A call of `map` with one iterable, or of `filter` with a function that is plainly not None.
#[derive(Clone, Copy)]
pub(super) struct Adapter<'e> {
    is_filter: bool,
    function: &'e Expr,
    iterable: &'e Expr,
}

impl<'e> Adapter<'e> {
    pub fn of(expression: &'e Expr) -> Option<Self> {
        let (name, arguments) = builtin_call(expression)?;
        let [function, iterable] = arguments[..] else { return None };
        let is_filter = name == "filter" && matches!(function.kind, ExprKind::Lambda(_));
        (is_filter || name == "map").then_some(Self { is_filter, function, iterable })
    }
}

/// An [`Adapter`] whose arguments have been evaluated.
#[derive(Clone, Copy)]
pub(super) struct Adapted {
    is_filter: bool,
    function: Reg,
    source: Reg,
    cursor: Reg,
}

#[derive(Clone, Copy)]
struct Labels {
    top: Label,
    /// The test for another item.
    next: Label,
    ended: Label,
}

impl Lowering<'_> {
    pub(super) fn while_loop(&mut self, test: &Expr, body: &[Stmt], orelse: &[Stmt]) {
        let (top, next, ended, exit) = (self.here(), self.label(), self.label(), self.label());
        self.builder.loop_depth += 1;
        self.jump_if(test, false, ended);
        self.path(|this| this.loop_body(body, next, exit));
        self.place(next);
        self.emit(Op::Loop { target: top });
        self.builder.loop_depth -= 1;
        self.place(ended);
        self.path(|this| this.block(orelse));
        self.place(exit);
    }

    pub(super) fn for_loop(&mut self, target: &Expr, iterable: &Expr, body: &[Stmt], orelse: &[Stmt]) {
        let exit = self.label();
        let iteration = self.begin_iteration(target, iterable);
        self.repeat(&iteration, |this, next| this.loop_body(body, next, exit));
        self.path(|this| this.block(orelse));
        self.place(exit);
    }

    fn loop_body(&mut self, body: &[Stmt], next: Label, exit: Label) {
        self.builder.enclosing.push(Enclosing::Loop { next, exit });
        self.block(body);
        self.builder.enclosing.pop();
    }

    pub(super) fn begin_iteration<'e>(&mut self, target: &'e Expr, iterable: &Expr) -> Iteration<'e> {
        match (builtin_call(iterable), plain_items(target)) {
            _ if let Some(adapter) = Adapter::of(iterable) => {
                Iteration::Adapted { target, adapted: self.begin_adapter(adapter) }
            }
            (_, Some([count, item]))
                if let ExprKind::Name(count_name) = &count.kind
                    && binds_only_other_names(item, count_name)
                    && let Some((inner, start)) = enumerated(iterable) =>
            {
                let counter = self.temporary();
                let inner = Box::new(self.begin_iteration(item, inner));
                self.load(counter, Constant::Int(start.into()));
                Iteration::Enumerate { target: count, counter, inner }
            }
            (Some(("zip", arguments)), Some(targets))
                if targets.len() == arguments.len() && targets.len() > 1 =>
            {
                let values: Vec<Reg> = arguments.iter().map(|argument| self.value(argument)).collect();
                Iteration::Zip {
                    targets,
                    states: values.into_iter().map(|over| self.iterate(over)).collect(),
                }
            }
            (Some(("range", arguments)), _) if let Some((start, stop, step)) = range_parts(&arguments) => {
                let (source, cursor) = (self.temporary(), self.temporary());
                match start {
                    Some(start) => self.value_into(start, cursor),
                    None => self.load(cursor, Constant::Int(0.into())),
                }
                self.value_into(stop, source);
                self.emit(Op::IterateRange { source, cursor });
                Iteration::Range { target, source, cursor, step }
            }
            _ => {
                let over = self.value(iterable);
                let (source, cursor) = self.iterate(over);
                Iteration::Plain { target, source, cursor }
            }
        }
    }

    pub(super) fn iterate(&mut self, over: Reg) -> (Reg, Reg) {
        let (source, cursor) = (self.temporary(), self.temporary());
        self.emit(Op::Iterate { source, cursor, over });
        (source, cursor)
    }

    /// Writes the loop with its test at the bottom, so that a round costs one jump. `body` is
    /// given the label of that test.
    pub(super) fn repeat(&mut self, iteration: &Iteration<'_>, body: impl FnOnce(&mut Self, Label)) {
        self.write_loop(|this, labels| {
            let advance = this.bind_item(iteration, labels);
            body(this, labels.next);
            advance
        });
    }

    pub(super) fn each_adapted(&mut self, adapter: Adapter<'_>, mut take: impl FnMut(&mut Self, Reg)) {
        let adapted = self.begin_adapter(adapter);
        self.write_loop(|this, labels| {
            let (item, advance) = this.adapt(adapted, labels);
            take(this, item);
            advance
        });
    }

    /// `round` writes the body, and returns the instruction that fetches an item for it.
    fn write_loop(&mut self, round: impl FnOnce(&mut Self, Labels) -> Op) {
        let (next, ended) = (self.label(), self.label());
        self.emit(Op::Jump { target: next });
        let top = self.here();
        self.builder.loop_depth += 1;
        let mut advance = None;
        self.path(|this| advance = Some(round(this, Labels { top, next, ended })));
        self.builder.loop_depth -= 1;
        self.place(next);
        advance.into_iter().for_each(|op| self.emit(op));
        self.place(ended);
    }

    fn begin_adapter(&mut self, Adapter { is_filter, function, iterable }: Adapter<'_>) -> Adapted {
        let (function, over) = (self.value_in_temporary(function), self.value(iterable));
        let (source, cursor) = self.iterate(over);
        Adapted { is_filter, function, source, cursor }
    }

    /// Applies the function, and returns the item and the instruction that fetches its input.
    fn adapt(
        &mut self,
        Adapted { is_filter, function, source, cursor }: Adapted,
        labels: Labels,
    ) -> (Reg, Op) {
        let (input, result, call) = (self.temporary(), self.temporary(), self.here());
        self.builder.function.adapter_calls.push(AdapterCall { call, ended: labels.ended });
        let arguments = self.operands(&[input]);
        self.emit(Op::Call { to: result, callee: function, arguments, keywords: Shape::EMPTY });
        if is_filter {
            self.emit(Op::JumpIf { value: result, when: false, target: labels.next });
        }
        (if is_filter { input } else { result }, Op::Next { to: input, source, cursor, target: labels.top })
    }

    /// `dict(zip(keys, values))`, without the pairs.
    pub(super) fn zipped_dict(&mut self, keys: &Expr, values: &Expr, to: Reg) {
        let iterables = [keys, values].map(|iterable| self.value(iterable));
        let states = iterables.map(|over| self.iterate(over));
        self.in_steps(to, |this, of| {
            this.emit(Op::MakeDict { to: of, keys: Shape::EMPTY, values: Operands::default() });
            let (top, ended) = (this.here(), this.label());
            let [key, value] = states.map(|state| this.next_or_leave(state, ended));
            this.emit(Op::SetItem { of, key, value });
            this.emit(Op::Jump { target: top });
            this.place(ended);
        });
    }

    /// Fetches an item into a new temporary, or jumps to `ended`.
    fn next_or_leave(&mut self, (source, cursor): (Reg, Reg), ended: Label) -> Reg {
        let (to, found) = (self.temporary(), self.label());
        self.emit(Op::Next { to, source, cursor, target: found });
        self.emit(Op::Jump { target: ended });
        self.place(found);
        to
    }

    /// Assigns the loop's targets, and returns the instruction that fetches an item for them.
    fn bind_item(&mut self, iteration: &Iteration<'_>, labels: Labels) -> Op {
        let Labels { top, ended, .. } = labels;
        match *iteration {
            Iteration::Adapted { target, adapted } => {
                let (item, advance) = self.adapt(adapted, labels);
                self.assign(target, item);
                advance
            }
            Iteration::Plain { target, source, cursor } => {
                let pair = plain_items(target).filter(|parts| parts.len() == 2);
                let targets = pair.unwrap_or(std::slice::from_ref(target));
                let places = self.landing_places(targets);
                self.assign_each(targets, &places);
                match places[..] {
                    [first, second] => Op::NextPair { first, second, source, cursor, target: top },
                    _ => Op::Next { to: places[0], source, cursor, target: top },
                }
            }
            Iteration::Range { target, source, cursor, step } => {
                let to = self.landing_places(std::slice::from_ref(target))[0];
                self.assign(target, to);
                Op::NextInRange { to, source, cursor, step, target: top }
            }
            Iteration::Enumerate { target, counter, ref inner } => {
                let advance = self.bind_item(inner, labels);
                let to = self.landing_places(std::slice::from_ref(target))[0];
                self.emit(Op::Count { to, counter });
                self.assign(target, to);
                advance
            }
            Iteration::Zip { targets, ref states } => {
                // No target may change in the round in which a later iterable runs out.
                let mut items = vec![self.temporary()];
                items.extend(states[1..].iter().map(|&state| self.next_or_leave(state, ended)));
                self.assign_each(targets, &items);
                Op::Next { to: items[0], source: states[0].0, cursor: states[0].1, target: top }
            }
        }
    }
}

/// If so, it does not matter that the item is assigned before the count.
fn binds_only_other_names(target: &Expr, count: &Name) -> bool {
    match &target.kind {
        ExprKind::Name(name) => name.variable != count.variable,
        _ => plain_items(target)
            .is_some_and(|parts| parts.iter().all(|part| binds_only_other_names(part, count))),
    }
}

/// The iterable of a call of `enumerate`, and where it starts counting, if the call says so literally.
fn enumerated(call: &Expr) -> Option<(&Expr, i32)> {
    let ExprKind::Call { callee, arguments } = &call.kind else { return None };
    let (first, rest) = arguments.split_first()?;
    let start = match rest {
        _ if bound_name(callee) != Some(("", "enumerate")) || first.kind != ArgumentKind::Positional => {
            return None;
        }
        [] => 0,
        [Argument { kind: ArgumentKind::Positional, value, .. }] => int_literal(value)?,
        [Argument { kind: ArgumentKind::Keyword(name), value, .. }] if name == "start" => int_literal(value)?,
        _ => return None,
    };
    Some((&first.value, start))
}

/// The start, stop and step among the arguments of `range`, if the step is a literal.
fn range_parts<'e>(arguments: &[&'e Expr]) -> Option<(Option<&'e Expr>, &'e Expr, i32)> {
    match *arguments {
        [stop] => Some((None, stop, 1)),
        [start, stop] => Some((Some(start), stop, 1)),
        [start, stop, step] => {
            int_literal(step).filter(|&step| step != 0).map(|step| (Some(start), stop, step))
        }
        _ => None,
    }
}
