//! Expressions, but for calls, comprehensions and conditions.

use foldhash::HashSet;

use super::{Lowering, assignment::is_starred};
use crate::{
    frontend::ast::{BinaryOp, BooleanOp, Expr, ExprKind, FStringPart, Literal, UnaryOp},
    ir::{Constant, Op, Operands, Piece, Reg, Shape, Spec, TemplateId},
};

/// Longer displays are built item by item, which keeps frames small.
const MAX_DISPLAY_OPERANDS: usize = 24;

pub(super) fn string_literal(expression: &Expr) -> Option<&str> {
    match &expression.kind {
        ExprKind::Literal(Literal::Str(text)) => Some(text),
        _ => None,
    }
}

/// An integer literal, with or without a minus, that fits in an instruction.
pub(super) fn int_literal(expression: &Expr) -> Option<i32> {
    let (sign, magnitude) = match &expression.kind {
        ExprKind::Unary { op: UnaryOp::Minus, operand } => (-1, &operand.kind),
        other => (1, other),
    };
    let ExprKind::Literal(Literal::Int(magnitude)) = magnitude else { return None };
    i32::try_from(magnitude).ok().map(|magnitude| sign * magnitude)
}

impl Lowering<'_> {
    /// A register that holds the expression's value. It may be a variable's own: do not write it.
    pub(super) fn value(&mut self, expression: &Expr) -> Reg {
        if let Some(constant) = self.tables.fold(expression) {
            return self.constant_register(constant);
        }
        match &expression.kind {
            ExprKind::Name(name) => self.read(name),
            _ => self.value_in_temporary(expression),
        }
    }

    pub(super) fn value_or_none(&mut self, expression: Option<&Expr>) -> Reg {
        match expression {
            Some(expression) => self.value(expression),
            None => self.none(),
        }
    }

    pub(super) fn value_in_temporary(&mut self, expression: &Expr) -> Reg {
        let to = self.temporary();
        self.value_into(expression, to);
        to
    }

    pub(super) fn value_into(&mut self, expression: &Expr, to: Reg) {
        self.node(expression.span, |this| match this.tables.fold(expression) {
            Some(constant) => this.emit(Op::Constant { to, constant }),
            None => this.compute(expression, to),
        });
    }

    fn compute(&mut self, expression: &Expr, to: Reg) {
        let op = match &expression.kind {
            ExprKind::Literal(_) | ExprKind::Starred(_) => {
                return self.refuse("this has no value of its own");
            }
            ExprKind::Name(name) => return self.read_into(name, to),
            ExprKind::FString(parts) => return self.f_string(parts, to),
            ExprKind::List(items) => return self.list(items, to),
            ExprKind::Tuple(items) => return self.tuple(items, to),
            ExprKind::Set(items) => {
                return self.in_steps(to, |this, to| {
                    this.emit(Op::MakeSet { to });
                    this.add_items(items, to);
                });
            }
            ExprKind::Dict(entries) => return self.dict(entries, to),
            ExprKind::Call { callee, arguments } => return self.call(expression, callee, arguments, to),
            ExprKind::Lambda(function) => return self.function(function, to),
            ExprKind::Comprehension(comprehension) => return self.comprehension(comprehension, to),
            ExprKind::Boolean { op, operands } => return self.boolean(*op, operands, to),
            ExprKind::Conditional { test, then, orelse } => return self.conditional(test, then, orelse, to),
            ExprKind::Binary { op, left, right } => {
                let left = self.value(left);
                return self.binary(*op, to, left, right, false);
            }
            ExprKind::Compare { first, rest } => match &rest[..] {
                [(op, right)] => Op::Compare {
                    op: *op,
                    to,
                    left: self.value(first),
                    right: self.right_operand(*op, right),
                },
                _ => return self.truth_into(expression, to),
            },
            ExprKind::Walrus { target, value } => {
                let from = self.value_in_temporary(value);
                // Whether it runs may depend on `and`, `or` or a loop, so it proves nothing.
                self.path(|this| this.write(target, from));
                Op::Move { to, from }
            }
            ExprKind::Unary { op, operand } => Op::Unary { op: *op, to, operand: self.value(operand) },
            ExprKind::Attribute { value, name, .. } => {
                Op::GetAttribute { to, from: self.value(value), name: self.tables.name(name) }
            }
            ExprKind::Subscript { value, index } => self.subscript(value, index, to),
            ExprKind::Slice { start, stop, step } => {
                let [start, stop, step] =
                    [start, stop, step].map(|bound| self.value_or_none(bound.as_deref()));
                Op::MakeSlice { to, start, stop, step }
            }
            ExprKind::Await(value) => Op::Await {
                to,
                value: self.value(value),
                is_of_call: matches!(value.kind, ExprKind::Call { .. }),
            },
            ExprKind::Yield(value) => Op::Yield { to, value: self.value_or_none(value.as_deref()) },
            ExprKind::YieldFrom(iterable) => {
                let over = self.value(iterable);
                let (source, cursor) = self.iterate(over);
                return self.in_steps(to, |this, to| {
                    this.load(to, Constant::None);
                    this.emit(Op::YieldFrom { to, source, cursor });
                });
            }
        };
        self.emit(op);
    }

    pub(super) fn binary(&mut self, op: BinaryOp, to: Reg, left: Reg, right: &Expr, in_place: bool) {
        if let (BinaryOp::Add | BinaryOp::Subtract, Some(amount)) = (op, int_literal(right)) {
            let subtracts = op == BinaryOp::Subtract;
            let amount = if subtracts { -amount } else { amount };
            return self.emit(Op::AddInt { to, left, amount, subtracts, in_place });
        }
        let right = self.value(right);
        self.emit(match op {
            BinaryOp::Add => Op::Add { to, left, right, in_place },
            BinaryOp::Subtract => Op::Subtract { to, left, right, in_place },
            _ => Op::Binary { op, to, left, right, in_place },
        });
    }

    fn subscript(&mut self, value: &Expr, index: &Expr, to: Reg) -> Op {
        let from = self.value(value);
        match &index.kind {
            ExprKind::Literal(Literal::Str(key)) => Op::GetKey { to, from, key: self.tables.text(key) },
            ExprKind::Slice { start, stop, step } => {
                let [start, stop, step] =
                    [start, stop, step].map(|bound| self.value_or_none(bound.as_deref()));
                Op::GetSlice { to, from, start, stop, step }
            }
            ExprKind::Binary { op: op @ (BinaryOp::Add | BinaryOp::Subtract), left, right }
                if let Some(amount @ 1..) = int_literal(right) =>
            {
                Op::GetOffset {
                    to,
                    from,
                    key: self.value(left),
                    offset: if *op == BinaryOp::Add { amount } else { -amount },
                }
            }
            _ if let Some(index) = int_literal(index) => Op::GetIndex { to, from, index },
            _ => Op::GetItem { to, from, key: self.value(index) },
        }
    }

    fn boolean(&mut self, op: BooleanOp, operands: &[Expr], to: Reg) {
        self.in_steps(to, |this, value| {
            let done = this.label();
            for (index, operand) in operands.iter().enumerate() {
                if index > 0 {
                    this.emit(Op::JumpIf { value, when: op == BooleanOp::Or, target: done });
                }
                this.value_into(operand, value);
            }
            this.place(done);
        });
    }

    fn conditional(&mut self, test: &Expr, then: &Expr, orelse: &Expr, to: Reg) {
        let (otherwise, done) = (self.label(), self.label());
        self.jump_if(test, false, otherwise);
        self.value_into(then, to);
        self.emit(Op::Jump { target: done });
        self.place(otherwise);
        self.value_into(orelse, to);
        self.place(done);
    }

    fn short_display(&mut self, items: &[Expr]) -> Option<Operands> {
        (items.len() <= MAX_DISPLAY_OPERANDS && !items.iter().any(is_starred)).then(|| {
            let registers: Vec<Reg> = items.iter().map(|item| self.value(item)).collect();
            self.operands(&registers)
        })
    }

    fn list(&mut self, items: &[Expr], to: Reg) {
        match self.short_display(items) {
            Some(items) => self.emit(Op::MakeList { to, items }),
            None => self.in_steps(to, |this, to| {
                this.emit(Op::MakeList { to, items: Operands::default() });
                this.add_items(items, to);
            }),
        }
    }

    fn tuple(&mut self, items: &[Expr], to: Reg) {
        match self.short_display(items) {
            Some(items) => self.emit(Op::MakeTuple { to, items }),
            None => {
                let list = self.temporary();
                self.list(items, list);
                self.call_builtin(to, "tuple", &[list]);
            }
        }
    }

    fn add_items(&mut self, items: &[Expr], collection: Reg) {
        for item in items {
            match &item.kind {
                ExprKind::Starred(items) => self.add_item(collection, items, true),
                _ => self.add_item(collection, item, false),
            }
        }
    }

    pub(super) fn add_item(&mut self, collection: Reg, item: &Expr, unpacked: bool) {
        self.node(item.span, |this| {
            let item = this.value(item);
            this.emit(if unpacked {
                Op::Extend { collection, items: item }
            } else {
                Op::Append { collection, item }
            });
        });
    }

    fn dict(&mut self, entries: &[(Option<Expr>, Expr)], to: Reg) {
        let mut seen = HashSet::default();
        let fixed_keys: Vec<&str> = (entries.iter().take(MAX_DISPLAY_OPERANDS))
            .map_while(|(key, _)| key.as_ref().and_then(string_literal).filter(|key| seen.insert(*key)))
            .collect();
        let (fixed, rest) = entries.split_at(fixed_keys.len());
        let keys = if fixed.is_empty() { Shape::EMPTY } else { self.shape(fixed_keys) };
        let values: Vec<Reg> = fixed.iter().map(|(_, value)| self.value(value)).collect();
        let values = self.operands(&values);
        if rest.is_empty() {
            return self.emit(Op::MakeDict { to, keys, values });
        }
        self.in_steps(to, |this, of| {
            this.emit(Op::MakeDict { to: of, keys, values });
            for (key, value) in rest {
                match key {
                    Some(key) => this.node(key.span, |this| {
                        let op = Op::SetItem { of, key: this.value(key), value: this.value(value) };
                        this.emit(op);
                    }),
                    None => this.add_item(of, value, true),
                }
            }
        });
    }

    fn f_string(&mut self, parts: &[FStringPart], to: Reg) {
        let last_with_effects = parts.iter().rposition(|part| !is_inert_part(part)).unwrap_or(0);
        let pieces = parts.iter().enumerate().map(|(index, part)| match part {
            FStringPart::Text(text) => Piece::Text(self.tables.text(text)),
            FStringPart::Field { value, conversion, spec } => {
                let mut from = self.value(value);
                if conversion.is_some() || (index < last_with_effects && spec.is_empty()) {
                    let to = self.temporary();
                    self.emit(conversion.map_or(Op::Freeze { to, from }, |conversion| Op::Convert {
                        to,
                        from,
                        conversion,
                    }));
                    from = to;
                }
                Piece::Field(from, self.format_spec(spec))
            }
        });
        let pieces = pieces.collect();
        self.tables.templates.push(pieces);
        self.emit(Op::Format { to, template: TemplateId(self.tables.templates.len() as u32 - 1) });
    }

    fn format_spec(&mut self, spec: &[FStringPart]) -> Spec {
        match spec {
            [] => Spec::None,
            [FStringPart::Text(text)] => Spec::Fixed(self.tables.text(text)),
            _ => {
                let computed = self.temporary();
                self.f_string(spec, computed);
                Spec::Computed(computed)
            }
        }
    }
}

fn is_inert_part(part: &FStringPart) -> bool {
    match part {
        FStringPart::Text(_) => true,
        FStringPart::Field { value, spec, .. } => is_inert(value, 4) && spec.iter().all(is_inert_part),
    }
}

/// Whether it is plain, within `depth` levels, that evaluating this changes no other value.
fn is_inert(expression: &Expr, depth: u8) -> bool {
    match &expression.kind {
        ExprKind::Literal(_) | ExprKind::Name(_) => true,
        _ if depth == 0 => false,
        ExprKind::Subscript { value: left, index: right } | ExprKind::Binary { left, right, .. } => {
            is_inert(left, depth - 1) && is_inert(right, depth - 1)
        }
        _ => false,
    }
}
