//! The parser's expressions to ours.

use rustpython_parser::ast as py;

use super::{Converter, span_of, statements::NO_ASYNC_ITERATION};
use crate::frontend::{Span, ast::*};

/// Stands in for a refused expression: a name that is no name, whose value nothing is known of.
pub(super) fn refused(span: Span) -> Expr {
    Expr { kind: ExprKind::Name(Name { text: String::new(), span, variable: None }), span }
}

impl Converter<'_> {
    pub(super) fn expr(&mut self, expr: &py::Expr) -> Expr {
        self.nested(expr, 1)
    }

    pub(super) fn exprs(&mut self, exprs: &[py::Expr]) -> Vec<Expr> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    pub(super) fn optional(&mut self, expr: &Option<Box<py::Expr>>) -> Option<Expr> {
        expr.as_deref().map(|expr| self.expr(expr))
    }

    fn boxed(&mut self, expr: &py::Expr) -> Box<Expr> {
        Box::new(self.expr(expr))
    }

    /// The left side of an operator, call, attribute or subscript.
    fn link(&mut self, expr: &py::Expr) -> Box<Expr> {
        Box::new(self.nested(expr, 0))
    }

    fn nested(&mut self, expr: &py::Expr, nests: u32) -> Expr {
        let span = span_of(expr);
        match self.descend(span, nests, |this| this.expression(expr, span)) {
            Some(kind) => Expr { kind, span },
            None => refused(span),
        }
    }

    fn expression(&mut self, expr: &py::Expr, span: Span) -> ExprKind {
        match expr {
            py::Expr::Constant(e) => self.constant(&e.value, span),
            py::Expr::Name(e) => ExprKind::Name(Name { text: e.id.to_string(), span, variable: None }),
            py::Expr::List(e) => ExprKind::List(self.exprs(&e.elts)),
            py::Expr::Tuple(e) => ExprKind::Tuple(self.exprs(&e.elts)),
            py::Expr::Set(e) if self.text[span.start as usize..].starts_with('{') => {
                ExprKind::Set(self.exprs(&e.elts))
            }
            py::Expr::Set(e) => ExprKind::FString(self.fstring_parts(&e.elts)),
            py::Expr::Dict(e) => {
                let entries = e.keys.iter().zip(&e.values);
                ExprKind::Dict(
                    entries
                        .map(|(key, value)| (key.as_ref().map(|key| self.expr(key)), self.expr(value)))
                        .collect(),
                )
            }
            py::Expr::Starred(e) => ExprKind::Starred(self.boxed(&e.value)),
            py::Expr::Attribute(e) => ExprKind::Attribute {
                value: self.link(&e.value),
                name: e.attr.to_string(),
                name_span: self.last_word(&e.attr, span),
            },
            py::Expr::Subscript(e) => self.subscript(e),
            py::Expr::Slice(e) => ExprKind::Slice {
                start: self.optional(&e.lower).map(Box::new),
                stop: self.optional(&e.upper).map(Box::new),
                step: self.optional(&e.step).map(Box::new),
            },
            py::Expr::Call(e) => self.call(e),
            py::Expr::UnaryOp(e) => ExprKind::Unary { op: unary_op(e.op), operand: self.boxed(&e.operand) },
            py::Expr::BinOp(e) => ExprKind::Binary {
                op: self.binary_op(e.op, span),
                left: self.link(&e.left),
                right: self.boxed(&e.right),
            },
            py::Expr::BoolOp(e) => ExprKind::Boolean {
                op: if e.op == py::BoolOp::And { BooleanOp::And } else { BooleanOp::Or },
                operands: self.exprs(&e.values),
            },
            py::Expr::Compare(e) => ExprKind::Compare {
                first: self.boxed(&e.left),
                rest: e.ops.iter().map(compare_op).zip(self.exprs(&e.comparators)).collect(),
            },
            py::Expr::IfExp(e) => ExprKind::Conditional {
                test: self.boxed(&e.test),
                then: self.boxed(&e.body),
                orelse: self.boxed(&e.orelse),
            },
            py::Expr::NamedExpr(e) => match self.expr(&e.target).kind {
                ExprKind::Name(target) => ExprKind::Walrus { target, value: self.boxed(&e.value) },
                other => other,
            },
            py::Expr::Lambda(e) => ExprKind::Lambda(self.function("<lambda>", &e.args, false, |this| {
                vec![Stmt { kind: StmtKind::Return(Some(this.expr(&e.body))), span: span_of(&*e.body) }]
            })),
            py::Expr::ListComp(e) => self.comprehension(&e.elt, &e.generators, |_| ComprehensionKind::List),
            py::Expr::SetComp(e) => self.comprehension(&e.elt, &e.generators, |_| ComprehensionKind::Set),
            py::Expr::GeneratorExp(e) => {
                self.comprehension(&e.elt, &e.generators, |_| ComprehensionKind::Generator)
            }
            py::Expr::DictComp(e) => self.comprehension(&e.key, &e.generators, |this| {
                ComprehensionKind::Dict { value: this.expr(&e.value) }
            }),
            py::Expr::Await(e) => ExprKind::Await(self.boxed(&e.value)),
            py::Expr::Yield(e) => {
                self.yields = true;
                ExprKind::Yield(self.optional(&e.value).map(Box::new))
            }
            py::Expr::YieldFrom(e) => {
                self.yields = true;
                ExprKind::YieldFrom(self.boxed(&e.value))
            }
            py::Expr::JoinedStr(_) | py::Expr::FormattedValue(_) => {
                unreachable!("the lexer makes no f-string token")
            }
        }
    }

    pub(super) fn constant(&mut self, constant: &py::Constant, span: Span) -> ExprKind {
        ExprKind::Literal(match constant {
            py::Constant::None => Literal::None,
            py::Constant::Ellipsis => Literal::Ellipsis,
            py::Constant::Bool(value) => Literal::Bool(*value),
            py::Constant::Int(value) => Literal::Int(value.clone()),
            py::Constant::Float(value) => Literal::Float(*value),
            py::Constant::Str(value) => Literal::Str(value.clone()),
            py::Constant::Bytes(value) => Literal::Bytes(value.clone()),
            py::Constant::Complex { .. } | py::Constant::Tuple(_) => {
                self.refuse(
                    span,
                    "complex numbers are not supported",
                    "keep the two parts in a pair of floats",
                );
                return refused(span).kind;
            }
        })
    }

    /// See `strings` for the form in which these arrive.
    fn fstring_parts(&mut self, items: &[py::Expr]) -> Vec<FStringPart> {
        fn text_of(item: &py::Expr) -> Option<&str> {
            item.as_constant_expr()?.value.as_str().map(String::as_str)
        }
        fn add_text(parts: &mut Vec<FStringPart>, text: &str) {
            match parts.last_mut() {
                Some(FStringPart::Text(last)) => last.push_str(text),
                _ if text.is_empty() => {}
                _ => parts.push(FStringPart::Text(text.to_owned())),
            }
        }
        let mut parts = Vec::new();
        for item in items {
            if let Some(text) = text_of(item) {
                add_text(&mut parts, text);
            } else if let py::Expr::List(field) = item
                && let [value, shown, conversion, spec @ ..] = &field.elts[..]
            {
                add_text(&mut parts, text_of(shown).unwrap_or(""));
                let conversion = match text_of(conversion) {
                    Some("s") => Some(Conversion::Str),
                    Some("r") => Some(Conversion::Repr),
                    Some("a") => Some(Conversion::Ascii),
                    _ => None,
                };
                parts.push(FStringPart::Field {
                    value: self.expr(value),
                    conversion,
                    spec: self.fstring_parts(spec),
                });
            } else {
                self.reject(span_of(item), "bytes cannot be joined to an f-string", "drop the `b`");
            }
        }
        parts
    }

    fn subscript(&mut self, subscript: &py::ExprSubscript) -> ExprKind {
        let value = self.link(&subscript.value);
        let mut index = self.expr(&subscript.slice);
        if matches!(index.kind, ExprKind::Starred(_)) {
            index = Expr { span: index.span, kind: ExprKind::Tuple(vec![index]) };
        }
        ExprKind::Subscript { value, index: Box::new(index) }
    }

    /// Positional arguments come first, as Python evaluates them.
    fn call(&mut self, call: &py::ExprCall) -> ExprKind {
        let callee = self.link(&call.func);
        let count = call.args.len() + call.keywords.len();
        let mut arguments = Vec::with_capacity(count);
        for argument in &call.args {
            let span = span_of(argument);
            let text = &self.text[span.start as usize..span.end as usize];
            if argument.is_generator_exp_expr()
                && count > 1
                && !(text.starts_with('(') && text.ends_with(')'))
            {
                let message = "a generator expression beside other arguments needs parentheses";
                self.reject(span, message, "write `f((x for x in items), other)`");
            }
            arguments.push(match argument {
                py::Expr::Starred(starred) => {
                    Argument { kind: ArgumentKind::Unpacked, value: self.expr(&starred.value), span }
                }
                _ => Argument { kind: ArgumentKind::Positional, value: self.expr(argument), span },
            });
        }
        for keyword in &call.keywords {
            let name = keyword.arg.as_ref();
            let kind =
                name.map_or(ArgumentKind::UnpackedKeywords, |name| ArgumentKind::Keyword(name.to_string()));
            arguments.push(Argument { kind, value: self.expr(&keyword.value), span: span_of(keyword) });
        }
        ExprKind::Call { callee, arguments }
    }

    fn comprehension(
        &mut self,
        element: &py::Expr,
        generators: &[py::Comprehension],
        kind: impl FnOnce(&mut Self) -> ComprehensionKind,
    ) -> ExprKind {
        let mut outermost = generators.first().map(|first| self.expr(&first.iter));
        self.in_scope(ScopeKind::Comprehension, |this| {
            let outer = (this.nesting, this.depth);
            let mut clauses = Vec::with_capacity(generators.len());
            for generator in generators {
                if generator.is_async {
                    this.refuse(span_of(generator), "`async for` is not supported", NO_ASYNC_ITERATION);
                }
                let iterable = outermost.take().unwrap_or_else(|| this.expr(&generator.iter));
                let (target, conditions) = (this.expr(&generator.target), this.exprs(&generator.ifs));
                clauses.push(Clause { target, iterable, conditions });
                // Each clause is a loop inside the one before.
                (this.nesting, this.depth) = (this.nesting + 1, this.depth + 1);
            }
            let (element, kind) = (this.expr(element), kind(this));
            (this.nesting, this.depth) = outer;
            ExprKind::Comprehension(Box::new(Comprehension { kind, element, clauses, scope: this.scope }))
        })
    }

    pub(super) fn binary_op(&mut self, op: py::Operator, span: Span) -> BinaryOp {
        match op {
            py::Operator::Add => BinaryOp::Add,
            py::Operator::Sub => BinaryOp::Subtract,
            py::Operator::Mult => BinaryOp::Multiply,
            py::Operator::Div => BinaryOp::Divide,
            py::Operator::FloorDiv => BinaryOp::FloorDivide,
            py::Operator::Mod => BinaryOp::Modulo,
            py::Operator::Pow => BinaryOp::Power,
            py::Operator::LShift => BinaryOp::ShiftLeft,
            py::Operator::RShift => BinaryOp::ShiftRight,
            py::Operator::BitAnd => BinaryOp::And,
            py::Operator::BitOr => BinaryOp::Or,
            py::Operator::BitXor => BinaryOp::Xor,
            py::Operator::MatMult => {
                self.refuse(
                    span,
                    "the `@` operator is not supported",
                    "write `sum(x * y for x, y in zip(a, b))`",
                );
                BinaryOp::Multiply
            }
        }
    }
}

fn unary_op(op: py::UnaryOp) -> UnaryOp {
    match op {
        py::UnaryOp::Not => UnaryOp::Not,
        py::UnaryOp::USub => UnaryOp::Minus,
        py::UnaryOp::UAdd => UnaryOp::Plus,
        py::UnaryOp::Invert => UnaryOp::Invert,
    }
}

fn compare_op(op: &py::CmpOp) -> CompareOp {
    match op {
        py::CmpOp::Eq => CompareOp::Equal,
        py::CmpOp::NotEq => CompareOp::NotEqual,
        py::CmpOp::Lt => CompareOp::Less,
        py::CmpOp::LtE => CompareOp::LessOrEqual,
        py::CmpOp::Gt => CompareOp::Greater,
        py::CmpOp::GtE => CompareOp::GreaterOrEqual,
        py::CmpOp::Is => CompareOp::Is,
        py::CmpOp::IsNot => CompareOp::IsNot,
        py::CmpOp::In => CompareOp::In,
        py::CmpOp::NotIn => CompareOp::NotIn,
    }
}
