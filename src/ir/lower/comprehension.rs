//! Comprehensions run in the frame around them, and so does a generator expression that a
//! builtin consumes at once. Only one that may outlive its expression gets a frame of its own.

use super::{
    Lowering,
    loops::{Adapter, Iteration},
    tables::bound_name,
};
use crate::{
    frontend::ast::{Argument, ArgumentKind, Clause, Comprehension, ComprehensionKind, Expr, ExprKind},
    ir::{Constant, Function, FunctionKind, Label, Op, Operands, Parameters, Reg, Shape},
};

/// What gives items one at a time, and can do so in the frame around it.
#[derive(Clone, Copy)]
pub(super) enum Items<'e> {
    Comprehension(&'e Comprehension),
    Adapter(Adapter<'e>),
}

/// What a call does with the generator expression, `map` or `filter` that is its first argument.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Consumer {
    List,
    Set,
    Sum,
    Extreme {
        greatest: bool,
    },
    /// `any` stops at the first true item, `all` at the first false one.
    Search {
        stop_at: bool,
    },
    First,
    Extend,
    /// It reads every item before it does anything else, so a list serves as well.
    Eager,
}

pub(super) fn consumer<'e>(
    callee: &Expr,
    arguments: &'e [Argument],
    has_own_attributes: bool,
) -> Option<(Consumer, Items<'e>)> {
    let (first, rest) = arguments.split_first()?;
    let generator = match &first.value.kind {
        _ if first.kind != ArgumentKind::Positional => return None,
        ExprKind::Comprehension(generator) if matches!(generator.kind, ComprehensionKind::Generator) => {
            Items::Comprehension(generator)
        }
        _ => Items::Adapter(Adapter::of(&first.value)?),
    };
    let only_keywords = rest.iter().all(|argument| matches!(argument.kind, ArgumentKind::Keyword(_)));
    let consumer = match (bound_name(callee), rest) {
        (Some(("", "list")), []) => Consumer::List,
        (Some(("", "set")), []) => Consumer::Set,
        (Some(("", "sum")), []) => Consumer::Sum,
        (Some(("", name @ ("min" | "max"))), []) => Consumer::Extreme { greatest: name == "max" },
        (Some(("", name @ ("min" | "max"))), [default])
            if matches!(&default.kind, ArgumentKind::Keyword(keyword) if keyword == "default")
                && matches!(default.value.kind, ExprKind::Literal(_)) =>
        {
            Consumer::Extreme { greatest: name == "max" }
        }
        (Some(("", name @ ("any" | "all"))), []) => Consumer::Search { stop_at: name == "any" },
        (Some(("", "next")), [default])
            if default.kind == ArgumentKind::Positional
                && matches!(default.value.kind, ExprKind::Literal(_)) =>
        {
            Consumer::First
        }
        (Some(("", "tuple" | "sorted" | "frozenset" | "dict" | "Counter")), _) if only_keywords => {
            Consumer::Eager
        }
        (None, []) => match &callee.kind {
            ExprKind::Attribute { value, name, .. }
                if name == "join" && (!has_own_attributes || matches!(value.kind, ExprKind::Literal(_))) =>
            {
                Consumer::Eager
            }
            ExprKind::Attribute { name, .. } if name == "extend" && !has_own_attributes => Consumer::Extend,
            _ => return None,
        },
        _ => return None,
    };
    Some((consumer, generator))
}

impl Lowering<'_> {
    pub(super) fn comprehension(&mut self, comprehension: &Comprehension, to: Reg) {
        match &comprehension.kind {
            ComprehensionKind::List => self.collect(Items::Comprehension(comprehension), to, false),
            ComprehensionKind::Set => self.collect(Items::Comprehension(comprehension), to, true),
            ComprehensionKind::Dict { value } => self.in_steps(to, |this, of| {
                this.emit(Op::MakeDict { to: of, keys: Shape::EMPTY, values: Operands::default() });
                this.inline(comprehension, &mut |this| {
                    let op =
                        Op::SetItem { of, key: this.value(&comprehension.element), value: this.value(value) };
                    this.emit(op);
                });
            }),
            ComprehensionKind::Generator => self.generator_expression(comprehension, to),
        }
    }

    pub(super) fn collect(&mut self, items: Items<'_>, to: Reg, as_set: bool) {
        self.in_steps(to, |this, to| {
            this.emit(if as_set {
                Op::MakeSet { to }
            } else {
                Op::MakeList { to, items: Operands::default() }
            });
            this.each_item(items, |this, item| this.emit(Op::Append { collection: to, item }));
        });
    }

    pub(super) fn sum(&mut self, generator: Items<'_>, to: Reg) {
        let (total, error) = (self.temporary(), self.temporary());
        self.load(total, Constant::Int(0.into()));
        self.emit(Op::Unbind { variable: error });
        self.each_item(generator, |this, item| this.emit(Op::Accumulate { total, error, item }));
        self.emit(Op::Total { to, total, error });
    }

    pub(super) fn extreme(&mut self, generator: Items<'_>, default: Option<&Expr>, to: Reg, greatest: bool) {
        self.in_steps(to, |this, best| {
            let done = this.label();
            this.emit(Op::Unbind { variable: best });
            this.each_item(generator, |this, item| this.emit(Op::Extreme { to: best, best, item, greatest }));
            this.emit(Op::JumpIfBound { value: best, target: done });
            if let Some(default) = default {
                this.value_into(default, best);
            } else {
                // The builtin knows what to say about no items.
                this.load(best, Constant::Tuple(Vec::new()));
                this.call_builtin(best, if greatest { "max" } else { "min" }, &[best]);
            }
            this.place(done);
        });
    }

    /// Jumps to `found` at the first item whose truth is `stop_at`.
    pub(super) fn search(&mut self, generator: Items<'_>, stop_at: bool, found: Label) {
        match generator {
            Items::Comprehension(generator) => {
                self.inline(generator, &mut |this| this.jump_if(&generator.element, stop_at, found))
            }
            Items::Adapter(adapter) => self.each_adapted(adapter, |this, value| {
                this.emit(Op::JumpIf { value, when: stop_at, target: found })
            }),
        }
    }

    pub(super) fn first(&mut self, generator: Items<'_>, default: &Expr, to: Reg) {
        let done = self.label();
        self.each_item(generator, |this, item| {
            this.copy(to, item);
            this.emit(Op::Jump { target: done });
        });
        self.value_into(default, to);
        self.place(done);
    }

    fn each_item(&mut self, items: Items<'_>, mut take: impl FnMut(&mut Self, Reg)) {
        match items {
            Items::Comprehension(comprehension) => self.inline(comprehension, &mut |this| {
                let item = this.value(&comprehension.element);
                take(this, item);
            }),
            Items::Adapter(adapter) => self.each_adapted(adapter, take),
        }
    }

    /// `receiver.extend(items)`. Each item is added as it comes, since the next may depend on the list.
    pub(super) fn extend(&mut self, receiver: &Expr, items: Items<'_>, to: Reg) {
        let (collection, nothing, name) =
            (self.value_in_temporary(receiver), self.temporary(), self.tables.name("extend"));
        // This raises unless the receiver is a list.
        self.load(nothing, Constant::Tuple(Vec::new()));
        let arguments = self.operands(&[collection, nothing]);
        self.emit(Op::CallMethod { to: nothing, name, arguments, keywords: Shape::EMPTY });
        self.each_item(items, |this, item| this.emit(Op::Append { collection, item }));
        self.copy(to, nothing);
    }

    fn inline(&mut self, comprehension: &Comprehension, body: &mut dyn FnMut(&mut Self)) {
        let Some(first) = comprehension.clauses.first() else { return };
        self.declare_scope(comprehension.scope);
        self.node(first.iterable.span, |this| {
            let begun = this.begin_iteration(&first.target, &first.iterable);
            let start = this.here();
            this.clauses(&comprehension.clauses, Some(begun), body);
            if matches!(comprehension.kind, ComprehensionKind::Generator) {
                let end = this.here();
                this.builder.function.inlined_generators.push(start..end);
            }
        });
    }

    fn clauses(&mut self, clauses: &[Clause], begun: Option<Iteration<'_>>, body: &mut dyn FnMut(&mut Self)) {
        let Some((clause, inner)) = clauses.split_first() else { return body(self) };
        self.node(clause.iterable.span, |this| {
            let iteration = begun.unwrap_or_else(|| this.begin_iteration(&clause.target, &clause.iterable));
            this.repeat(&iteration, |this, next| {
                clause.conditions.iter().for_each(|condition| this.jump_if(condition, false, next));
                this.clauses(inner, None, body);
            });
        });
    }

    fn generator_expression(&mut self, generator: &Comprehension, to: Reg) {
        let Some(clause) = generator.clauses.first() else { return };
        // The outermost iterable is evaluated here and now; the rest waits for the first `next`.
        let (iterable, iterator, callee) = (self.value(&clause.iterable), self.temporary(), self.temporary());
        self.call_builtin(iterator, "iter", &[iterable]);
        let header = Function {
            name: "<genexpr>".into(),
            kind: FunctionKind::Generator,
            parameters: Parameters { names: vec![".0".into()], positional: 1, ..Parameters::default() },
            ..Function::default()
        };
        self.closure(header, generator.scope, &[], Vec::new(), callee, |this| {
            let (source, cursor) = this.iterate(Reg(0));
            let begun = Iteration::Plain { target: &clause.target, source, cursor };
            this.clauses(&generator.clauses, Some(begun), &mut |this| {
                let op = Op::Yield { value: this.value(&generator.element), to: this.temporary() };
                this.emit(op);
            });
        });
        let arguments = self.operands(&[iterator]);
        self.emit(Op::Call { to, callee, arguments, keywords: Shape::EMPTY });
    }
}
