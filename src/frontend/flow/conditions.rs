//! Tests, and what passing or failing one tells of the variables in it.

use foldhash::HashSet;

use super::{
    Atom, Expected, FactKind, Flow, Role, Text, Value,
    dicts::MAX_ENTRIES,
    survey::Mentions,
    value::{Operand, Taint},
};
use crate::frontend::{Span, ast::*, visit::Visitor};

/// How far into a container a test vouches for the Nones in it.
const VOUCH_DEPTH: u32 = 2;

/// A script may count or list its failed branches, and give up if there are any. Each `parallel`
/// or `pipeline` stands here as its span.
#[derive(Default)]
pub struct Failures {
    /// A loop has looked for their Nones.
    sought: Vec<Span>,
    /// After that, the script may have given up.
    pub handled: HashSet<Span>,
}

impl<'a> Flow<'a> {
    /// Notes `value is None` or `not value`.
    pub(super) fn seek_failure(&mut self, value: &Value) {
        if !self.control.is_silent && self.control.frame().in_loop.is_some() {
            self.failures.sought.extend(
                value
                    .atoms
                    .iter()
                    .filter_map(|atom| if let Atom::Dropped(origin) = atom { Some(origin) } else { None }),
            );
        }
    }

    /// Notes a `return` or a `raise`.
    pub(super) fn give_up(&mut self) {
        if !self.control.is_silent
            && !self.control.frame().is_certain
            && self.calls.last().is_some_and(|call| call.can_await)
        {
            self.failures.handled.extend(self.failures.sought.drain(..));
        }
    }

    /// The outcome, if every run has the same, and the taint of what decides it.
    pub(super) fn test(&mut self, test: &'a Expr) -> (Option<bool>, Taint) {
        let value = self.eval(test);
        self.truth(&value, test.span)
    }

    pub(super) fn truth(&mut self, value: &Value, span: Span) -> (Option<bool>, Taint) {
        self.record_use(value, span, Role::Tested);
        let mut taint = value.taint;
        let mut outcomes = Vec::with_capacity(value.atoms.len());
        for atom in &value.atoms {
            outcomes.push(match atom {
                Atom::None => Some(false),
                Atom::Bool(truth) => *truth,
                Atom::Int(number) => number.map(|number| number != 0),
                Atom::Str(text) => text.exact().map(|text| !text.is_empty()),
                Atom::List(_, "list" | "tuple") | Atom::Dict(..) => {
                    let (length, decided_by) = self.length(&atom.clone().into(), span);
                    taint = taint.max(decided_by);
                    (length.min > 0 || length.max == Some(0)).then_some(length.min > 0)
                }
                _ => {
                    taint = taint.max(self.deep_taint(&atom.clone().into()));
                    None
                }
            });
        }
        // A silent pass must see all that any turn may do, not only the first.
        let is_decided = !self.control.is_silent && outcomes.windows(2).all(|pair| pair[0] == pair[1]);
        (outcomes.first().copied().flatten().filter(|_| is_decided), taint)
    }

    /// `if`, each `elif`, and `else`, for statements and expressions alike.
    pub(super) fn choose<T>(
        &mut self,
        branches: impl IntoIterator<Item = (&'a Expr, T)>,
        orelse: T,
        mut run: impl FnMut(&mut Self, T),
    ) {
        let height = self.control.height();
        let (mut undecided, mut last) = (None, orelse);
        for (test, body) in branches {
            let (truth, taint) = self.test(test);
            if self.control.is_dead && undecided.is_none() {
                return;
            }
            if truth == Some(true) {
                self.narrow(test, true);
                last = body;
                break;
            }
            if truth.is_none() {
                let (arms, span) = undecided.get_or_insert_with(|| (self.arms(test.span, taint), test.span));
                (arms.taint, *span) = (arms.taint.max(taint), test.span);
                self.arm(arms, test.span, |flow| {
                    flow.narrow(test, true);
                    run(flow, body);
                });
                self.control.open_optional(height, test.span, arms.taint);
            }
            self.narrow(test, false);
        }
        let Some((mut arms, span)) = undecided else { return run(self, last) };
        self.arm(&mut arms, span, |flow| run(flow, last));
        self.control.close_to(height);
        self.merge(arms);
    }

    pub(super) fn boolean(&mut self, op: BooleanOp, operands: &'a [Expr]) -> Value {
        let goes_on = op == BooleanOp::And;
        let height = self.control.height();
        let (mut result, mut mark) = (Value::default(), None);
        for (index, operand) in operands.iter().enumerate() {
            let value = self.eval(operand);
            let (truth, taint) =
                if index + 1 < operands.len() { self.truth(&value, operand.span) } else { (None, 0) };
            result = result.tainted(taint);
            if index + 1 == operands.len() || truth == Some(!goes_on) {
                result = self.join(result, &value);
                break;
            }
            if truth.is_none() {
                // `and` stops at a false value, which is rarely used for more than its falseness.
                let kept = if goes_on { value.vouched_for() } else { value.without_none() };
                result = self.join(result, &kept);
                mark.get_or_insert(self.variables.mark());
                self.control.open_optional(height, operand.span, taint);
            }
            self.narrow(operand, goes_on);
        }
        self.control.close_to(height);
        if let Some(mark) = mark {
            self.control.is_dead = false;
            self.variables.rewind(mark);
            self.merge_history(mark, Value::clone);
        }
        result.or_unknown()
    }

    pub(super) fn compare(&mut self, first: &'a Expr, rest: &'a [(CompareOp, Expr)]) -> Value {
        let mut left = self.operand(first);
        let (mut outcome, mut taint) = (None, self.deep_taint(&left.value));
        for (index, (op, right)) in rest.iter().enumerate() {
            let right = self.operand(right);
            taint = taint.max(self.deep_taint(&right.value));
            let (left_role, right_role) = match op {
                CompareOp::Is | CompareOp::IsNot => (None, None),
                CompareOp::Equal | CompareOp::NotEqual => (Some(Role::Tested), Some(Role::Tested)),
                CompareOp::In | CompareOp::NotIn => (None, Some(Role::Operated)),
                _ => (Some(Role::Operated), Some(Role::Operated)),
            };
            left_role.into_iter().for_each(|role| self.record_use(&left.value, left.span, role));
            right_role.into_iter().for_each(|role| self.record_use(&right.value, right.span, role));
            if matches!(op, CompareOp::In | CompareOp::NotIn) {
                self.admit_key(&right.value, &left);
            }
            if matches!(op, CompareOp::Is | CompareOp::Equal) && right.value.only() == Some(&Atom::None) {
                self.seek_failure(&left.value);
            }
            // The later comparisons of a chain may not be reached.
            if index == 0 {
                self.check_comparison(*op, &left, &right);
            }
            outcome = compared(*op, &left.value, &right.value).filter(|_| rest.len() == 1);
            left = right;
        }
        Value::from(Atom::Bool(outcome)).tainted(taint)
    }

    fn check_comparison(&mut self, op: CompareOp, left: &Operand, right: &Operand) {
        match op {
            CompareOp::Is | CompareOp::IsNot => {}
            CompareOp::Equal | CompareOp::NotEqual => {
                self.check_choice(&left.value, right);
                self.check_choice(&right.value, left);
                for (one, other) in [(left, right), (right, left)] {
                    let is_collection =
                        |atom: &Atom| matches!(atom, Atom::List(..) | Atom::Dict(..) | Atom::Str(_));
                    if one.value.all(|atom| matches!(atom, Atom::Int(_) | Atom::Other("float")))
                        && let Some(found) =
                            other.value.misfit(|atom| !atom.is_none() && !is_collection(atom))
                        && found != "None"
                    {
                        self.record(other.span, FactKind::EqualToNumber { found });
                    }
                }
            }
            CompareOp::In | CompareOp::NotIn
                if left.value.texts().any(|text| matches!(text, Text::OneOf(_))) =>
            {
                for value in self.positions(&right.value, right.span).unwrap_or_default() {
                    self.check_choice(&left.value, &Operand { value, span: right.span });
                }
            }
            CompareOp::In | CompareOp::NotIn if right.value.all(Atom::is_str) => {
                self.expect(&left.value, left.span, Expected::SoughtInText)
            }
            CompareOp::In | CompareOp::NotIn => self.expect(&right.value, right.span, Expected::Container),
            _ if left.value.all(Atom::is_number) => {
                self.expect(&right.value, right.span, Expected::ComparedToNumber)
            }
            _ if right.value.all(Atom::is_number) => {
                self.expect(&left.value, left.span, Expected::ComparedToNumber)
            }
            _ => {}
        }
    }

    fn check_choice(&mut self, answer: &Value, compared: &Operand) {
        let Some(text) = compared.value.exact_str() else { return };
        let choices = match answer.without_none().only() {
            Some(Atom::Str(Text::OneOf(choices))) if !choices.iter().any(|choice| **choice == *text) => {
                Some(choices.clone())
            }
            Some(Atom::Bool(None)) if answer.taint > 0 => None,
            _ => return,
        };
        self.record(compared.span, FactKind::UnknownChoice { text: text.to_owned(), choices });
    }

    /// A script that asks whether a key is there knows that it may not be.
    pub(super) fn admit_key(&mut self, container: &Value, key: &Operand) {
        for atom in &container.atoms {
            if let Atom::Dict(id, _) = atom
                && !self.control.is_silent
                && key.value.exact_str().is_some()
                && self.dicts[*id].admitted.len() < MAX_ENTRIES
                && self.value_at(*id, &key.value).atoms.is_empty()
            {
                self.dicts[*id].admitted.extend(key.value.exact_str().map(Into::into));
            }
        }
    }

    pub(super) fn narrow(&mut self, test: &'a Expr, truth: bool) {
        if !self.spend(1) {
            return;
        }
        match &test.kind {
            ExprKind::Unary { op: UnaryOp::Not, operand } => self.deeper(|flow| flow.narrow(operand, !truth)),
            ExprKind::Boolean { op, operands } if (*op == BooleanOp::And) == truth => {
                operands.iter().for_each(|operand| self.deeper(|flow| flow.narrow(operand, truth)));
            }
            ExprKind::Boolean { operands, .. } => self.narrow_one_of(operands),
            ExprKind::Name(_) | ExprKind::Walrus { .. } if truth => self.refine(test, Value::without_none),
            ExprKind::Name(_) | ExprKind::Walrus { .. } | ExprKind::Literal(_) => {}
            ExprKind::Compare { first, rest } => match &rest[..] {
                [(op, Expr { kind: ExprKind::Literal(literal), .. })] if is_variable(first) => {
                    let is_equal = match op {
                        CompareOp::Is | CompareOp::Equal => truth,
                        CompareOp::IsNot | CompareOp::NotEqual => !truth,
                        _ => return,
                    };
                    if is_equal != (*literal == Literal::None) {
                        self.refine(first, Value::without_none);
                    }
                }
                [(_, other)] if let Some((a, b)) = call_of(first, "len").zip(call_of(other, "len")) => {
                    [a, b].into_iter().for_each(|list| self.vouch(list))
                }
                [(CompareOp::In | CompareOp::NotIn, _)] if first.as_str().is_some() => {}
                _ => std::iter::once(&**first)
                    .chain(rest.iter().map(|(_, e)| e))
                    .for_each(|part| self.vouch(part)),
            },
            ExprKind::Call { callee, arguments } if callee.as_builtin() == Some("isinstance") => {
                match &arguments[..] {
                    [subject, classes] if is_variable(&subject.value) => {
                        self.refine(&subject.value, |value| instances(value, &classes.value, truth))
                    }
                    _ => self.vouch(test),
                }
            }
            _ => self.vouch(test),
        }
    }

    /// One of these tests went a known way, and later tests may tell which.
    fn narrow_one_of(&mut self, tests: &'a [Expr]) {
        let subjects = tests.iter().map(|test| match &test.kind {
            ExprKind::Unary { operand: subject, .. } | ExprKind::Compare { first: subject, .. } => &**subject,
            _ => test,
        });
        let is_between_variables = subjects.clone().all(is_variable);
        for subject in subjects {
            match call_of(subject, "isinstance") {
                Some(tested) => self.refine(tested, |value| value.clone().or(Atom::Unknown)),
                None if is_between_variables => self.refine(subject, Value::vouched_for),
                None => {}
            }
        }
    }

    fn refine(&mut self, variable: &Expr, change: impl FnOnce(&Value) -> Value) {
        if let ExprKind::Name(name) | ExprKind::Walrus { target: name, .. } = &variable.kind
            && let Some(slot) = self.slot(name)
        {
            let old = &self.variables.slots[slot].value;
            self.variables.set(slot, change(old).or_unknown());
        }
    }

    /// After a test of a variable's type that the analysis cannot read.
    pub(super) fn loosen(&mut self, variable: &Expr) {
        self.refine(variable, |value| value.vouched_for().or(Atom::Unknown));
    }

    /// A test that the analysis cannot read is taken to deal with the Nones in what it looks at.
    fn vouch(&mut self, test: &'a Expr) {
        if let ExprKind::Call { callee, arguments } = &test.kind {
            match (&callee.kind, callee.as_builtin()) {
                (_, Some("len")) => return,
                (ExprKind::Attribute { value, .. }, _) if let Some(shown) = call_of(value, "str") => {
                    self.loosen(shown)
                }
                (ExprKind::Attribute { value, name, .. }, _) if name != "count" && is_variable(value) => {
                    return;
                }
                (ExprKind::Name(_), None | Some("type" | "callable")) => {
                    arguments.iter().for_each(|argument| self.loosen(&argument.value));
                }
                _ => {}
            }
        }
        let mut mentions = Mentions::default();
        mentions.visit_expr(test);
        self.spend(mentions.0.len());
        for (name, _) in mentions.0 {
            if let Some(slot) = self.slot(name) {
                let value = self.variables.slots[slot].value.vouched_for();
                self.vouch_inside(&value, VOUCH_DEPTH);
                self.variables.set(slot, value);
            }
        }
    }

    pub(super) fn vouch_inside(&mut self, container: &Value, depth: u32) {
        for atom in &container.atoms {
            let held: Vec<&mut Value> = match atom {
                Atom::List(id, _) => self.lists[*id].runs.iter_mut().map(|run| &mut run.value).collect(),
                Atom::Dict(id, _) | Atom::Instance { attributes: id, .. } => {
                    let dict = &mut self.dicts[*id];
                    let named = dict.entries.iter_mut().map(|entry| &mut entry.content.value);
                    named.chain(dict.rest.iter_mut().map(|(_, values)| values)).collect()
                }
                _ => continue,
            };
            // The second pass over a loop must meet the test before it may rely on it.
            if self.control.is_silent {
                return;
            }
            let vouched = held.into_iter().map(|value| {
                *value = value.vouched_for();
                value.clone()
            });
            let inner: Vec<_> = vouched.collect();
            if self.spend(inner.len() / 4) && depth > 1 {
                inner.iter().for_each(|value| self.vouch_inside(value, depth - 1));
            }
        }
    }
}

fn is_variable(expr: &Expr) -> bool {
    matches!(expr.kind, ExprKind::Name(_) | ExprKind::Walrus { .. })
}

/// The first argument, if this is a call of that builtin.
fn call_of<'e>(expr: &'e Expr, builtin: &str) -> Option<&'e Expr> {
    let ExprKind::Call { callee, arguments } = &expr.kind else { return None };
    arguments.first().filter(|_| callee.as_builtin() == Some(builtin)).map(|first| &first.value)
}

fn compared(op: CompareOp, left: &Value, right: &Value) -> Option<bool> {
    if let (CompareOp::Is | CompareOp::IsNot, Some(Atom::None)) = (op, right.only()) {
        let is_none = left.only() == Some(&Atom::None);
        let may_be_none = left.any(|atom| atom.is_none() || *atom == Atom::Unknown);
        return (is_none == may_be_none).then_some(is_none == (op == CompareOp::Is));
    }
    let numbers = left.exact_int().zip(right.exact_int()).map(|(a, b)| a.cmp(&b));
    let order = numbers.or_else(|| Some(left.exact_str()?.cmp(right.exact_str()?)))?;
    Some(match op {
        CompareOp::Equal => order.is_eq(),
        CompareOp::NotEqual => order.is_ne(),
        CompareOp::Less => order.is_lt(),
        CompareOp::LessOrEqual => order.is_le(),
        CompareOp::Greater => order.is_gt(),
        CompareOp::GreaterOrEqual => order.is_ge(),
        _ => return None,
    })
}

/// What the value may be when `isinstance(value, classes)` is `truth`.
fn instances(value: &Value, classes: &Expr, truth: bool) -> Value {
    let classes = if let ExprKind::Tuple(classes) = &classes.kind {
        &classes[..]
    } else {
        std::slice::from_ref(classes)
    };
    let plain = ["str", "dict", "list", "tuple", "set", "float", "int", "bool"];
    let Some(names) = classes
        .iter()
        .map(|class| class.as_builtin().filter(|name| plain.contains(name)))
        .collect::<Option<Vec<_>>>()
    else {
        return value.vouched_for().or(Atom::Unknown);
    };
    let is_instance = |name| match name {
        "bool" => names.contains(&"bool") || names.contains(&"int"),
        "defaultdict" | "Counter" => names.contains(&"dict"),
        _ => names.contains(&name),
    };
    value.map(|atom| atom.type_name().is_none_or(|name| is_instance(name) == truth).then(|| atom.clone()))
}
