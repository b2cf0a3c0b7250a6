//! Expressions other than calls and tests.

use num_traits::ToPrimitive;

use super::{
    Atom, DictOrigin, Expected, FactKind, Flow, ITERATOR, Role, Text, Value,
    control::{LoopKind, ONCE, cause},
    lists::{Run, total},
    numbers::calculated,
    objects::MemberKind,
    value::Operand,
};
use crate::frontend::{Span, ast::*, outline::Count};

impl<'a> Flow<'a> {
    pub(super) fn operand(&mut self, expr: &'a Expr) -> Operand {
        Operand { value: self.eval(expr), span: expr.span }
    }

    pub(super) fn eval(&mut self, expr: &'a Expr) -> Value {
        if !self.spend(1) {
            return Value::unknown();
        }
        self.deeper(|flow| flow.expression(expr))
    }

    fn expression(&mut self, expr: &'a Expr) -> Value {
        let span = expr.span;
        match &expr.kind {
            ExprKind::Literal(literal) => self.literal(literal).into(),
            ExprKind::FString(parts) => self.fstring(parts),
            ExprKind::Name(name) => self.read(name),
            ExprKind::List(items) => self.sequence("list", items, span),
            ExprKind::Tuple(items) => self.sequence("tuple", items, span),
            ExprKind::Set(items) => self.sequence("set", items, span),
            ExprKind::Dict(entries) => self.dict_display(entries),
            ExprKind::Attribute { value, name, name_span } => {
                let receiver = self.receiver(value, name, *name_span);
                self.attribute(&receiver, name)
            }
            ExprKind::Subscript { value, index } => self.subscript(value, index, span),
            ExprKind::Slice { start, stop, step } => {
                let bounds = [start, stop, step].into_iter().flatten();
                let taint = bounds.map(|bound| self.eval(bound).taint).max();
                Value::from(Atom::Other("slice")).tainted(taint.unwrap_or(0))
            }
            ExprKind::Call { callee, arguments } => self.call_expr(callee, arguments, span),
            ExprKind::Unary { op, operand } => self.unary(*op, operand),
            ExprKind::Binary { op, left, right } => {
                let operands = (self.operand(left), self.operand(right));
                if *op == BinaryOp::Add {
                    self.check_concatenation(left, right);
                }
                self.binary(*op, &operands.0, &operands.1)
            }
            ExprKind::Boolean { op, operands } => self.boolean(*op, operands),
            ExprKind::Compare { first, rest } => self.compare(first, rest),
            ExprKind::Conditional { test, then, orelse } => self.conditional(test, then, orelse),
            ExprKind::Walrus { target, value } => {
                let value = self.eval(value);
                self.assign(target, value.clone());
                value
            }
            ExprKind::Lambda(function) => self.closure(function, span, MemberKind::Method),
            ExprKind::Comprehension(comprehension) => self.comprehension(comprehension, span),
            ExprKind::Await(operand) => self.await_expr(operand),
            ExprKind::Yield(item) => {
                let item = item.as_ref().map_or(Atom::None.into(), |item| self.eval(item));
                self.yield_item(&item)
            }
            ExprKind::YieldFrom(items) => {
                let items = self.operand(items);
                let runs = self.iterate(&items.value, items.span);
                let item = self.union(&runs);
                self.yield_item(&item)
            }
            ExprKind::Starred(value) => {
                let value = self.eval(value);
                self.escaped(&value)
            }
        }
    }

    fn literal(&mut self, literal: &Literal) -> Atom {
        match literal {
            Literal::None => Atom::None,
            Literal::Ellipsis => Atom::Unknown,
            Literal::Bool(truth) => Atom::Bool(Some(*truth)),
            Literal::Int(number) => Atom::Int(number.to_i64()),
            Literal::Float(_) => Atom::Other("float"),
            Literal::Str(text) => self.text(text),
            Literal::Bytes(_) => Atom::Other("bytes"),
        }
    }

    fn conditional(&mut self, test: &'a Expr, then: &'a Expr, orelse: &'a Expr) -> Value {
        let mut result = Value::default();
        self.choose([(test, then)], orelse, |flow, chosen| {
            let value = flow.eval(chosen).tainted(flow.control.frame().taint);
            result = flow.join(std::mem::take(&mut result), &value);
        });
        result.or_unknown()
    }

    fn sequence(&mut self, kind: &'static str, items: &'a [Expr], span: Span) -> Value {
        let (mut runs, mut is_written_out) = (Vec::with_capacity(items.len()), kind != "set");
        for item in items {
            if let ExprKind::Starred(inner) = &item.kind {
                let value = self.eval(inner);
                runs.extend(self.iterate(&value, inner.span));
                is_written_out = false;
            } else {
                runs.push(Run::new(self.eval(item), ONCE));
            }
        }
        if is_written_out { self.allocate(kind, runs, true) } else { self.new_list(kind, runs, span) }
    }

    fn dict_display(&mut self, entries: &'a [(Option<Expr>, Expr)]) -> Value {
        let entries: Vec<_> = entries
            .iter()
            .map(|(key, value)| {
                let entry = (key.as_ref().map(|key| self.operand(key)), self.operand(value));
                self.check_named(
                    key.as_ref().and_then(Expr::as_str).unwrap_or_default(),
                    &entry.1.value,
                    value,
                );
                entry
            })
            .collect();
        let id = self.new_dict(DictOrigin::Script);
        for (key, content) in entries {
            match key {
                Some(key) => self.put(id, &key, content, true),
                None => {
                    self.record_use(&content.value, content.span, Role::Operated);
                    self.expect(&content.value, content.span, Expected::Mapping);
                    self.update(id, &content);
                    self.inherit_origin(id, &content.value);
                }
            }
        }
        Atom::Dict(id, "dict").into()
    }

    /// A copy of an answer may hold the keys that the answer may.
    pub(super) fn inherit_origin(&mut self, id: usize, source: &Value) {
        let is_answer =
            |atom: &Atom| matches!(atom, Atom::Dict(id, _) if self.dicts[*id].origin != DictOrigin::Script);
        if source.any(is_answer) {
            self.dicts[id].origin = DictOrigin::Answer { is_closed: false };
        }
    }

    fn subscript(&mut self, value: &'a Expr, index: &'a Expr, span: Span) -> Value {
        let container = self.operand(value);
        let ExprKind::Slice { start, stop, step } = &index.kind else {
            let key = self.operand(index);
            return self.item(&container, &key);
        };
        let bounds = [start, stop, step].map(|bound| {
            let Operand { value, span } = self.operand(bound.as_ref()?);
            if !container.value.any(|atom| matches!(atom, Atom::Dict(..) | Atom::Unknown)) {
                self.expect(&value, span, Expected::SliceBound);
            }
            Some(value)
        });
        self.record_use(&container.value, container.span, Role::Operated);
        // A slice can be a dict's key.
        let may_have_key = |atom: &Atom| matches!(atom, Atom::Dict(id, _) if self.dicts[*id].origin == DictOrigin::Script && self.dicts[*id].rest.is_some());
        if !container.value.any(may_have_key) {
            self.expect(&container.value, container.span, Expected::Sliceable);
        }
        let taint = bounds.iter().flatten().map(|bound| self.deep_taint(bound)).max().unwrap_or(0);
        let sliced =
            self.for_each_atom(&container.value.without_none().widened(), span, |flow, atom| match atom {
                // Part of a literal, as in `"ABC"[:n]`, is not to be taken for prose.
                Atom::Str(_) if container.value.exact_str().is_some() => Value::unknown(),
                Atom::Str(_) => Value::any_str(),
                Atom::List(_, kind) => {
                    let runs = flow.runs(&atom.clone().into(), span);
                    let count = sliced_length(total(&runs), &bounds)
                        .unwrap_or(total(&runs).or_fewer(cause(span, taint)));
                    let element = flow.union(&runs);
                    flow.list_of(kind, element, count, span)
                }
                _ => flow.escaped(&atom.clone().into()),
            });
        sliced.tainted(taint)
    }

    pub(super) fn item(&mut self, container: &Operand, key: &Operand) -> Value {
        let Operand { value: whole, span } = container;
        self.record_use(whole, *span, Role::Operated);
        self.look_up(whole, key, true);
        let is_always = whole.without_none().all(Atom::is_str);
        if key.value.all(Atom::is_str) && (is_always || whole.may_be_prose()) {
            self.record(key.span, FactKind::KeyOfString { of: *span, is_always });
        }
        self.expect(whole, *span, Expected::Indexable);
        if whole.without_none().all(|atom| matches!(atom, Atom::List(_, "list" | "tuple"))) {
            self.expect(&key.value, key.span, Expected::Position);
        }
        let is_index = key.value.all(|atom| matches!(atom, Atom::Int(_) | Atom::Bool(_)));
        let mut result = Value::default();
        for atom in whole.atoms.iter().filter(|atom| !atom.is_none()) {
            let one = Value::from(atom.clone());
            let found = match atom {
                Atom::Dict(id, _) => self.value_at(*id, &key.value).or_unknown(),
                Atom::List(..) if !is_index => self.element(&one, *span).or(Atom::Unknown),
                Atom::List(..) => {
                    let at =
                        key.value.exact_int().and_then(|index| Some((index, self.positions(&one, *span)?)));
                    let item = at.and_then(|(index, items)| {
                        items
                            .get(
                                usize::try_from(if index < 0 { index + items.len() as i64 } else { index })
                                    .ok()?,
                            )
                            .cloned()
                    });
                    item.unwrap_or_else(|| self.element(&one, *span))
                }
                Atom::Str(_) if is_index => Value::any_str(),
                Atom::Other("Counter") => Value::any_number().tainted(self.escaped_taint),
                _ => Value::unknown().tainted(self.escaped_taint),
            };
            result = self.join(result, &found);
        }
        Value { answer: None, ..result }.or_unknown().tainted(whole.taint.max(self.deep_taint(&key.value)))
    }

    fn unary(&mut self, op: UnaryOp, operand: &'a Expr) -> Value {
        if op == UnaryOp::Not {
            let value = self.eval(operand);
            self.seek_failure(&value);
            let (truth, taint) = self.truth(&value, operand.span);
            return Value::from(Atom::Bool(truth.map(|truth| !truth))).tainted(taint);
        }
        let value = self.eval(operand);
        self.record_use(&value, operand.span, Role::Operated);
        self.expect(&value, operand.span, Expected::Calculated);
        let result = value.map(|atom| match atom {
            Atom::Int(number) => {
                Some(Atom::Int(number.filter(|_| op == UnaryOp::Minus).and_then(i64::checked_neg)))
            }
            Atom::Other("float") => Some(atom.clone()),
            _ => Some(Atom::Unknown),
        });
        result.tainted(self.deep_taint(&value))
    }

    pub(super) fn binary(&mut self, op: BinaryOp, left: &Operand, right: &Operand) -> Value {
        let is_str = |value: &Value| value.all(|atom| matches!(atom, Atom::Str(_)));
        let (mut a, mut b) = (left.value.without_none(), right.value.without_none());
        if op == BinaryOp::Multiply && a.all(Atom::is_number) {
            std::mem::swap(&mut a, &mut b);
        }
        if let (BinaryOp::Modulo, Some(template)) = (op, a.exact_str()) {
            let values = match b.only() {
                Some(Atom::List(_, "tuple")) => self.positions(&b, right.span),
                _ => b
                    .all(|atom| atom.is_str() || atom.is_number() || matches!(atom, Atom::List(_, "list")))
                    .then(|| vec![b.clone()]),
            };
            if let Some(values) = values.filter(|_| self.spend(template.len() / 16)) {
                self.record(right.span, FactKind::Percent { template: Text::new(template), values });
            }
        }
        let formats = op == BinaryOp::Modulo && is_str(&a);
        self.record_use(&left.value, left.span, Role::Operated);
        self.record_use(&right.value, right.span, if formats { Role::Shown } else { Role::Operated });
        for (one, other) in [(&a, right), (&b, left)] {
            if op == BinaryOp::Add && is_str(one) {
                self.expect(&other.value, other.span, Expected::AddedToText);
            }
        }
        self.expect_numbers(op, left, right);
        for (one, other) in [(&a, right), (&b, left)] {
            if op == BinaryOp::Or
                && one.all(|atom| matches!(atom, Atom::Dict(..)))
                && other.value.may_be_prose()
            {
                self.expect(&other.value, other.span, Expected::Mapping);
            }
        }
        if op == BinaryOp::Add && a.all(|atom| matches!(atom, Atom::Dict(..))) {
            self.expect(&right.value, right.span, Expected::AddedToDict);
        }
        let span = Span { end: right.span.end.max(left.span.end), ..left.span };
        let is_sequence =
            |value: &Value, kind| value.all(|atom| matches!(atom, Atom::List(_, name) if *name == kind));
        let kind = ["list", "tuple"].into_iter().find(|kind| is_sequence(&a, *kind));
        let result = match (op, kind, a.only(), b.only()) {
            _ if !is_str(&a)
                && !is_str(&b)
                && let Some(number) = calculated(op, &a, &b) =>
            {
                number
            }
            (BinaryOp::Add, _, Some(Atom::Str(x)), Some(Atom::Str(y))) => {
                self.text(&[x.pattern(), y.pattern()].concat()).into()
            }
            (BinaryOp::Add, ..) if is_str(&a) || is_str(&b) => Value::any_str(),
            (BinaryOp::Multiply, _, Some(Atom::Str(text)), Some(Atom::Int(Some(times @ 1..))))
                if text.exact().is_some() =>
            {
                let enough = Text::LONGEST / text.pattern().len().max(1) + 1;
                self.text(&text.pattern().repeat(enough.min(*times as usize))).into()
            }
            (BinaryOp::Multiply | BinaryOp::Modulo, ..) if is_str(&a) => Value::any_str(),
            (BinaryOp::Add, Some(kind), ..) => {
                let runs = [self.runs(&a, span), self.runs(&b, span)].concat();
                return self.new_list(kind, runs, span);
            }
            (BinaryOp::Multiply, Some(kind), ..) => {
                let times = b
                    .exact_int()
                    .map_or(self.any_count(span, self.deep_taint(&b)), |n| Count::exactly(n.max(0) as u64));
                let runs =
                    self.runs(&a, span).into_iter().map(|run| Run::new(run.value, run.count.times(times)));
                return self.new_list(kind, runs.collect(), span);
            }
            (BinaryOp::Or, _, Some(Atom::Dict(_, "dict")), Some(Atom::Dict(_, "dict"))) => {
                let id = self.new_dict(DictOrigin::Script);
                for part in [left, right] {
                    self.update(id, part);
                    self.inherit_origin(id, &part.value);
                }
                return Atom::Dict(id, "dict").into();
            }
            _ => {
                let shares =
                    |value: &Value| value.any(|atom| matches!(atom, Atom::List(..) | Atom::Dict(..)));
                [&a, &b].into_iter().filter(|value| shares(value)).for_each(|value| self.escape(value));
                Value::unknown()
            }
        };
        result.tainted(self.deep_taint(&a).max(self.deep_taint(&b)))
    }

    fn comprehension(&mut self, comprehension: &'a Comprehension, span: Span) -> Value {
        let Some(first) = comprehension.clauses.first() else { return Value::unknown() };
        let iterable = self.operand(&first.iterable);
        let outer = self.activate(comprehension.scope, None);
        let is_lazy = matches!(comprehension.kind, ComprehensionKind::Generator);
        let can_await = self.calls.last().is_some_and(|call| call.can_await);
        self.calls.last_mut().into_iter().for_each(|call| call.can_await &= !is_lazy);
        let mut made =
            Made { comprehension, since: self.control.height(), runs: Vec::new(), values: Value::default() };
        self.clause(&mut made, 0, &iterable);
        self.calls.last_mut().into_iter().for_each(|call| call.can_await = can_await);
        self.variables.current = outer;
        let kind = match comprehension.kind {
            ComprehensionKind::List => "list",
            ComprehensionKind::Set => {
                self.expect_items(&made.runs, comprehension.element.span, Expected::SetItem);
                "set"
            }
            ComprehensionKind::Generator => ITERATOR,
            ComprehensionKind::Dict { .. } => {
                let (id, keys) = (self.new_dict(DictOrigin::Script), self.union(&made.runs));
                let is_by_answer = total(&made.runs).cause.is_some_and(|cause| cause.by_answer);
                let values = self.stored(made.values);
                self.put_rest(id, &keys.tainted(if is_by_answer { self.answers } else { 0 }), &values);
                return Atom::Dict(id, "dict").into();
            }
        };
        self.new_list(kind, made.runs, span)
    }

    fn clause(&mut self, made: &mut Made<'a>, index: usize, iterable: &Operand) {
        let Comprehension { kind, element, clauses, .. } = made.comprehension;
        let loop_kind =
            if matches!(kind, ComprehensionKind::Generator) { LoopKind::Lazy } else { LoopKind::For };
        self.for_loop(loop_kind, &clauses[index].target, iterable, |flow| {
            let height = flow.control.height();
            // Only the last pass counts.
            (made.runs, made.values) = Default::default();
            for condition in &clauses[index].conditions {
                let (truth, taint) = flow.test(condition);
                if truth != Some(true) {
                    flow.control.open_optional(height, condition.span, taint);
                }
                flow.narrow(condition, true);
            }
            if let Some(next) = clauses.get(index + 1) {
                let iterable = flow.operand(&next.iterable);
                return flow.deeper(|flow| flow.clause(made, index + 1, &iterable));
            }
            let value = flow.eval(element).tainted(flow.control.frame().taint);
            if let ComprehensionKind::Dict { value } = kind {
                made.values = flow.eval(value);
            }
            made.runs.push(Run::new(value, flow.control.times_above(made.since)));
        });
    }
}

/// What a comprehension has produced.
struct Made<'a> {
    comprehension: &'a Comprehension,
    /// The height of the frames outside it.
    since: usize,
    runs: Vec<Run>,
    values: Value,
}

/// The length of `[start:stop]` with bounds that are known and not negative.
fn sliced_length(length: Count, [start, stop, step]: &[Option<Value>; 3]) -> Option<Count> {
    let known = |bound: &Option<Value>, absent| {
        bound.as_ref().map_or(Some(absent), |bound| u64::try_from(bound.exact_int()?).ok())
    };
    let (start, stop) = (known(start, 0)?, known(stop, u64::MAX).filter(|_| step.is_none())?);
    let cut = |length: u64| length.min(stop).saturating_sub(start);
    let max = length.max.or((stop < u64::MAX).then_some(stop)).map(cut);
    Some(
        length
            .cause
            .map_or(Count::exactly(cut(length.min)), |cause| Count::between(cut(length.min), max, cause)),
    )
}
