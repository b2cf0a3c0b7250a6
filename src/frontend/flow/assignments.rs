//! Assignment and `del`, and their targets.

use super::{Atom, Expected, FactKind, Flow, Role, Value, statements::method_of, value::Operand};
use crate::frontend::{Span, ast::*};

/// The target of `+=` or another such operator, whose parts are evaluated only once.
enum Place<'a> {
    Item(Operand, Operand),
    Attribute(Operand, &'a str),
    Variable,
}

impl<'a> Flow<'a> {
    pub(super) fn assignment(&mut self, targets: &'a [Expr], value: &'a Expr) {
        let content = self.operand(value);
        if let [Expr { kind: ExprKind::Name(Name { text, variable: Some(variable), .. }), .. }] = targets
            && !self.survey.read.contains(variable)
            && !text.starts_with('_')
        {
            self.discard(value, &content.value);
        }
        if let [Expr { kind: ExprKind::Name(name), .. }] = targets {
            self.check_named(&name.text, &content.value, value);
        }
        if let Some((method @ ("append" | "extend" | "insert" | "sort" | "reverse" | "add" | "update"), span)) =
            method_of(value)
            && content.value.only() == Some(&Atom::None)
        {
            self.record(span, FactKind::AssignedNone { method });
        }
        targets.iter().for_each(|target| self.bind(target, content.clone()));
    }

    pub(super) fn bind(&mut self, target: &'a Expr, content: Operand) {
        match &target.kind {
            ExprKind::Name(name) => self.assign(name, content.value),
            ExprKind::List(targets) | ExprKind::Tuple(targets) => {
                self.deeper(|flow| flow.unpack(targets, &content))
            }
            ExprKind::Subscript { value, index } => {
                let (container, key) = (self.operand(value), self.operand(index));
                self.record_use(&container.value, container.span, Role::Operated);
                if container.value.all(|atom| matches!(atom, Atom::Dict(..))) {
                    self.expect(&key.value, key.span, Expected::Key);
                }
                self.store(&container, &key, content);
            }
            ExprKind::Attribute { value, name, .. } => {
                let object = self.operand(value);
                self.record_use(&object.value, object.span, Role::Operated);
                self.store_attribute(&object, name, content);
            }
            _ => self.escape(&content.value),
        }
    }

    fn unpack(&mut self, targets: &'a [Expr], Operand { value, span }: &Operand) {
        let has_star = targets.iter().any(|target| matches!(target.kind, ExprKind::Starred(_)));
        self.check_unpacking(value, *span, targets.len() - usize::from(has_star), has_star);
        let items = self.positions(value, *span).filter(|items| items.len() == targets.len() && !has_star);
        let runs = self.iterate(value, *span);
        let mut element = self.union(&runs).or_unknown();
        let is_dict = value.without_none().all(|atom| matches!(atom, Atom::Dict(..)));
        let first = items.as_ref().and_then(|items| items.first()).unwrap_or(&element);
        let lacks_position = targets.len() == 2
            && is_position_name(&targets[0])
            && !is_position_name(&targets[1])
            && value.without_none().all(|atom| matches!(atom, Atom::List(..)))
            && first.misfit(Atom::is_number).is_some();
        if (is_dict || lacks_position) && targets.len() > 1 && !has_star {
            self.record(*span, FactKind::UnpackedWithoutPosition { is_dict });
        }
        if items.is_none() && runs.len() > 1 {
            // Which target gets the None is not known.
            element = element.vouched_for();
        }
        for (index, target) in targets.iter().enumerate() {
            let (target, value) = match (&target.kind, &items) {
                (ExprKind::Starred(rest), _) => {
                    let count = self.any_count(*span, self.deep_taint(value));
                    (&**rest, self.list_of("list", element.clone(), count, *span))
                }
                (_, Some(items)) => (target, items[index].clone()),
                (_, None) => (target, element.clone()),
            };
            self.bind(target, Operand { value, span: *span });
        }
    }

    /// `targets` leaves out the one with a star.
    fn check_unpacking(&mut self, value: &Value, span: Span, targets: usize, has_star: bool) {
        self.expect(value, span, Expected::Iterable);
        if !value.without_none().all(Atom::is_str) {
            let items = self.length(value, span).0;
            if items.max.is_some_and(|max| max < targets as u64) || (!has_star && items.min > targets as u64)
            {
                self.record(span, FactKind::UnpackedWrongly { targets, items });
            }
        } else if !has_star
            && targets > 1
            && value.texts().all(|text| text.exact().is_none_or(|text| text.chars().count() != targets))
        {
            self.record(
                span,
                FactKind::UnpackedText { is_known: value.texts().all(|text| text.exact().is_some()) },
            );
        }
    }

    fn store(&mut self, container: &Operand, key: &Operand, content: Operand) {
        self.for_each_atom(&container.value.without_none(), container.span, |flow, atom| {
            match atom {
                Atom::Dict(id, _) => flow.put(*id, key, content.clone(), true),
                Atom::List(id, _) if key.value.all(|atom| *atom != Atom::Other("slice")) => {
                    flow.overwrite(*id, content.value.clone(), key.value.taint);
                }
                _ => [&container.value, &key.value, &content.value]
                    .into_iter()
                    .for_each(|value| flow.escape(value)),
            }
            Value::default()
        });
    }

    pub(super) fn update_in_place(&mut self, target: &'a Expr, op: BinaryOp, value: &'a Expr) {
        let (place, old) = match &target.kind {
            ExprKind::Subscript { value, index } => {
                let (container, key) = (self.operand(value), self.operand(index));
                let old = self.item(&container, &key);
                (Place::Item(container, key), old)
            }
            ExprKind::Attribute { value, name, name_span } => {
                let object = self.receiver(value, name, *name_span);
                let old = self.attribute(&object, name);
                (Place::Attribute(object, name), old)
            }
            _ => (Place::Variable, self.eval(target)),
        };
        let (left, right) = (Operand { value: old, span: target.span }, self.operand(value));
        let value = match left.value.only() {
            Some(Atom::List(id, "list")) if op == BinaryOp::Add => {
                self.extend(*id, &right, right.span);
                left.value
            }
            _ if left.value.any(|atom| matches!(atom, Atom::List(_, "list" | "set") | Atom::Dict(..))) => {
                self.escape(&right.value);
                self.escaped(&left.value)
            }
            _ => self.binary(op, &left, &right),
        };
        let content = Operand { value, span: right.span };
        match place {
            Place::Item(container, key) => self.store(&container, &key, content),
            Place::Attribute(object, name) => self.store_attribute(&object, name, content),
            Place::Variable => self.bind(target, content),
        }
    }

    pub(super) fn delete(&mut self, target: &'a Expr) {
        match &target.kind {
            ExprKind::List(targets) | ExprKind::Tuple(targets) => {
                targets.iter().for_each(|target| self.delete(target))
            }
            ExprKind::Subscript { value, index } => {
                let (container, key) = (self.eval(value), self.eval(index));
                // What is deleted may be the failures.
                self.vouch_inside(&container, 1);
                for atom in &container.atoms {
                    match atom {
                        Atom::List(id, _) => self.shrink(*id, target.span, key.taint),
                        Atom::Dict(id, _) => self.remove_key(*id, &key, container.atoms.len() == 1),
                        _ => self.escape(&key),
                    }
                }
            }
            _ => self.bind(target, Operand { value: Value::unknown(), span: target.span }),
        }
    }
}

fn is_position_name(target: &Expr) -> bool {
    const NAMES: [&str; 7] = ["i", "j", "idx", "index", "number", "position", "rank"];
    matches!(&target.kind, ExprKind::Name(name) if NAMES.contains(&name.text.as_str()))
}
