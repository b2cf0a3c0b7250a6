//! Calls: of the primitives, of builtins, of methods, and of any other value.

use super::{
    Lowering,
    comprehension::{Consumer, Items, consumer},
    expression::string_literal,
    tables::bound_name,
};
use crate::{
    frontend::ast::{Argument, ArgumentKind, Expr, ExprKind},
    ir::{Op, Operands, Primitive, Reg, Shape},
};

/// The name and arguments of a call of a global builtin that has only positional arguments.
pub(super) fn builtin_call(expression: &Expr) -> Option<(&str, Vec<&Expr>)> {
    let ExprKind::Call { callee, arguments } = &expression.kind else { return None };
    let ("", name) = bound_name(callee)? else { return None };
    let values = arguments
        .iter()
        .map(|argument| (argument.kind == ArgumentKind::Positional).then_some(&argument.value));
    Some((name, values.collect::<Option<_>>()?))
}

impl Lowering<'_> {
    pub(super) fn call(&mut self, call: &Expr, callee: &Expr, arguments: &[Argument], to: Reg) {
        let mut as_list = None;
        match consumer(callee, arguments, self.usage.has_own_attributes) {
            Some((Consumer::List, generator)) => return self.collect(generator, to, false),
            Some((Consumer::Set, generator)) => return self.collect(generator, to, true),
            Some((Consumer::Sum, generator)) => return self.sum(generator, to),
            Some((Consumer::Extreme { greatest }, generator)) => {
                return self.extreme(generator, arguments.get(1).map(|default| &default.value), to, greatest);
            }
            Some((Consumer::Search { .. }, _)) => return self.truth_into(call, to),
            Some((Consumer::First, generator)) => return self.first(generator, &arguments[1].value, to),
            Some((Consumer::Extend, items)) if let ExprKind::Attribute { value, .. } = &callee.kind => {
                return self.extend(value, items, to);
            }
            Some((Consumer::Eager, generator)) => as_list = Some(generator),
            _ => {}
        }
        match builtin_call(call) {
            Some(("len", values)) if values.len() == 1 => {
                let of = self.value(values[0]);
                return self.emit(Op::Length { to, of });
            }
            Some((name @ ("min" | "max"), values)) if values.len() > 1 => {
                return self.extreme_of(&values, to, name == "max");
            }
            Some(("dict", values))
                if let [pairs] = values[..]
                    && let Some(("zip", zipped)) = builtin_call(pairs)
                    && let [keys, values] = zipped[..] =>
            {
                return self.zipped_dict(keys, values, to);
            }
            Some(("phase", values)) => {
                let title = values.first().and_then(|title| string_literal(title));
                self.phases.extend(title.map(|title| (call.span, title.to_owned())));
            }
            _ => {}
        }
        let is_spread = |argument: &Argument| {
            matches!(argument.kind, ArgumentKind::Unpacked | ArgumentKind::UnpackedKeywords)
        };
        if as_list.is_none() && (arguments.len() >= Operands::MAX || arguments.iter().any(is_spread)) {
            return self.spread_call(callee, arguments, to);
        }
        let op = match (bound_name(callee), &callee.kind) {
            (Some(("", "dict")), _)
                if arguments.iter().all(|argument| matches!(argument.kind, ArgumentKind::Keyword(_))) =>
            {
                let (values, keys) = self.arguments(None, arguments, None);
                Op::MakeDict { to, keys, values }
            }
            (Some(("", name)), _) if let Some(primitive) = Primitive::named(name) => {
                self.primitive(primitive, arguments, to)
            }
            (Some((owner, name)), _) => {
                let (arguments, keywords) = self.arguments(None, arguments, as_list);
                Op::CallBound { to, callee: self.tables.bound(owner, name), arguments, keywords }
            }
            (None, ExprKind::Attribute { value, name, name_span }) if !is_super(value) => {
                let (receiver, first) = (self.value(value), arguments.first());
                let (arguments, keywords) = self.arguments(Some(receiver), arguments, as_list);
                // In a chain that runs over several lines, a traceback should name the method's own.
                self.span = *name_span;
                match (name.as_str(), arguments.count(), keywords, self.tables.name(name)) {
                    ("append", 2, Shape::EMPTY, name) => Op::CallAppend { to, name, arguments },
                    ("get", 2 | 3, Shape::EMPTY, name) => {
                        let literal = self.shape(first.and_then(|key| string_literal(&key.value)));
                        Op::CallGet { to, name, arguments, literal }
                    }
                    (.., name) => Op::CallMethod { to, name, arguments, keywords },
                }
            }
            _ => {
                let callee = self.callee(callee);
                let (arguments, keywords) = self.arguments(None, arguments, None);
                Op::Call { to, callee, arguments, keywords }
            }
        };
        self.emit(op);
    }

    pub(super) fn call_builtin(&mut self, to: Reg, name: &str, arguments: &[Reg]) {
        let (callee, arguments) = (self.tables.bound("", name), self.operands(arguments));
        self.emit(Op::CallBound { to, callee, arguments, keywords: Shape::EMPTY });
    }

    fn callee(&mut self, callee: &Expr) -> Reg {
        match &callee.kind {
            ExprKind::Attribute { value, .. } if is_super(value) => {
                let to = self.temporary();
                self.emit(Op::Super { to, instance: Reg(0) });
                to
            }
            _ => self.value(callee),
        }
    }

    fn primitive(&mut self, primitive: Primitive, arguments: &[Argument], to: Reg) -> Op {
        let here = self.builder.function.path.as_deref().unwrap_or("…/");
        let has_branches = matches!(primitive, Primitive::Parallel | Primitive::Pipeline);
        let inner = has_branches.then(|| format!("{here}{}/", primitive.path_step()));
        let outer = std::mem::replace(&mut self.builder.lambda_path, inner);
        let (arguments, keywords) = self.arguments(None, arguments, None);
        self.builder.lambda_path = outer;
        Op::Primitive { primitive, to, arguments, keywords }
    }

    /// `as_list` is the first argument, where its items are to be fetched at once.
    fn arguments(
        &mut self,
        receiver: Option<Reg>,
        arguments: &[Argument],
        mut as_list: Option<Items<'_>>,
    ) -> (Operands, Shape) {
        let mut registers = Vec::from_iter(receiver);
        let mut keywords = Vec::new();
        for argument in arguments {
            if let ArgumentKind::Keyword(name) = &argument.kind {
                keywords.push(name.as_str());
            }
            registers.push(match as_list.take() {
                Some(generator) => {
                    let list = self.temporary();
                    self.collect(generator, list, false);
                    list
                }
                None => self.value(&argument.value),
            });
        }
        (self.operands(&registers), self.shape(keywords))
    }

    fn spread_call(&mut self, callee: &Expr, arguments: &[Argument], to: Reg) {
        let callee = self.callee(callee);
        let (positional, named): (Vec<_>, Vec<_>) = arguments
            .iter()
            .partition(|argument| matches!(argument.kind, ArgumentKind::Positional | ArgumentKind::Unpacked));
        let arguments = match positional[..] {
            [Argument { kind: ArgumentKind::Unpacked, value, .. }] => self.value(value),
            _ => {
                let list = self.temporary();
                self.emit(Op::MakeList { to: list, items: Operands::default() });
                for argument in positional {
                    self.add_item(list, &argument.value, argument.kind == ArgumentKind::Unpacked);
                }
                list
            }
        };
        let keywords = (!named.is_empty()).then(|| self.keyword_dict(&named));
        self.emit(Op::CallSpread { to, callee, arguments, keywords });
    }

    fn keyword_dict(&mut self, arguments: &[&Argument]) -> Reg {
        let keywords = self.temporary();
        self.emit(Op::MakeDict { to: keywords, keys: Shape::EMPTY, values: Operands::default() });
        for argument in arguments {
            self.node(argument.span, |this| {
                let items = match &argument.kind {
                    ArgumentKind::Keyword(name) => {
                        let (value, to) = (this.value(&argument.value), this.temporary());
                        let op = Op::MakeDict {
                            to,
                            keys: this.shape([name.as_str()]),
                            values: this.operands(&[value]),
                        };
                        this.emit(op);
                        to
                    }
                    _ => this.value(&argument.value),
                };
                this.emit(Op::MergeKeywords { keywords, items });
            });
        }
        keywords
    }

    fn extreme_of(&mut self, values: &[&Expr], to: Reg, greatest: bool) {
        let items: Vec<Reg> = values.iter().map(|value| self.value(value)).collect();
        let (mut best, so_far) = (items[0], self.temporary());
        for (index, &item) in items.iter().enumerate().skip(1) {
            let to = if index + 1 == items.len() { to } else { so_far };
            self.emit(Op::Extreme { to, best, item, greatest });
            best = to;
        }
    }
}

fn is_super(expression: &Expr) -> bool {
    matches!(&expression.kind, ExprKind::Call { callee, .. } if bound_name(callee) == Some(("", "super")))
}
