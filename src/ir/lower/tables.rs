//! The program-wide tables, each entry stored once.

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::{Lowering, expression::int_literal};
use crate::{
    frontend::ast::{BinaryOp, Expr, ExprKind, Literal, UnaryOp},
    ir::{Code, Constant, ConstantId, NameId, Piece, Shape},
};

#[derive(Default)]
pub(super) struct Tables {
    pub code: Code,
    pub constants: IndexSet<Constant, RandomState>,
    pub names: IndexSet<String, RandomState>,
    pub key_lists: IndexSet<Vec<ConstantId>, RandomState>,
    pub templates: Vec<Vec<Piece>>,
}

impl Tables {
    pub fn new() -> Self {
        Self { key_lists: IndexSet::from_iter([Vec::new()]), ..Self::default() }
    }

    pub fn constant(&mut self, constant: Constant) -> ConstantId {
        ConstantId(self.constants.insert_full(constant).0 as u32)
    }

    pub fn text(&mut self, text: &str) -> ConstantId {
        self.constant(Constant::Str(text.into()))
    }

    pub fn bound(&mut self, owner: &str, name: &str) -> ConstantId {
        self.constant(Constant::Bound { owner: owner.into(), name: name.into() })
    }

    pub fn name(&mut self, name: &str) -> NameId {
        NameId(self.names.insert_full(name.into()).0 as u32)
    }

    /// The constant that an expression always evaluates to, if that is plain to see.
    pub fn fold(&mut self, expression: &Expr) -> Option<ConstantId> {
        let constant = match &expression.kind {
            ExprKind::Literal(literal) => match literal {
                Literal::None => Constant::None,
                Literal::Ellipsis => Constant::Ellipsis,
                Literal::Bool(value) => Constant::Bool(*value),
                Literal::Int(value) => Constant::Int(value.clone()),
                Literal::Float(value) => Constant::Float(value.to_bits()),
                Literal::Str(value) => Constant::Str(value.clone()),
                Literal::Bytes(value) => Constant::Bytes(value.clone()),
            },
            ExprKind::Unary { op: UnaryOp::Minus, operand } => match &operand.kind {
                ExprKind::Literal(Literal::Int(value)) => Constant::Int(-value),
                ExprKind::Literal(Literal::Float(value)) => Constant::Float((-value).to_bits()),
                _ => return None,
            },
            ExprKind::Binary { op: BinaryOp::Multiply, left, right }
                if let (Some(text), Some(count @ 0..)) = (left.as_str(), int_literal(right))
                    && text.len().saturating_mul(count as usize) <= MAX_FOLDED_TEXT =>
            {
                Constant::Str(text.repeat(count as usize))
            }
            ExprKind::Binary { .. } => Constant::Int(int_value(expression, FOLDED_LEVELS)?.into()),
            ExprKind::Tuple(items) => Constant::Tuple(self.fold_items(items)?),
            _ => {
                let (owner, name) = bound_name(expression)?;
                return Some(self.bound(owner, name));
            }
        };
        Some(self.constant(constant))
    }

    pub fn fold_items(&mut self, items: &[Expr]) -> Option<Vec<ConstantId>> {
        let is_flat = items.iter().all(|item| !matches!(item.kind, ExprKind::Tuple(_)));
        is_flat.then(|| items.iter().map(|item| self.fold(item)).collect())?
    }
}

/// Enough for a rule under a heading, as in `"-" * 80`.
const MAX_FOLDED_TEXT: usize = 256;

/// Each node of an expression is tried in turn, so a deeper look would be quadratic.
const FOLDED_LEVELS: u8 = 3;

/// The value of arithmetic such as `10**9 + 7` or `32 * 1024`, if it fits a word.
fn int_value(expression: &Expr, levels: u8) -> Option<i64> {
    let ExprKind::Binary { op, left, right } = &expression.kind else {
        return int_literal(expression).map(i64::from);
    };
    let levels = levels.checked_sub(1)?;
    let (right, left) = (int_value(right, levels)?, int_value(left, levels)?);
    match op {
        BinaryOp::Add => left.checked_add(right),
        BinaryOp::Subtract => left.checked_sub(right),
        BinaryOp::Multiply => left.checked_mul(right),
        BinaryOp::Power => left.checked_pow(right.try_into().ok()?),
        _ => None,
    }
}

/// The owner and name of `len` or `json.loads`, unless the script has rebound it.
pub(super) fn bound_name(expression: &Expr) -> Option<(&str, &str)> {
    match &expression.kind {
        ExprKind::Name(name) if name.variable.is_none() => Some(("", &name.text)),
        ExprKind::Attribute { value, name, .. } => match &value.kind {
            ExprKind::Name(owner)
                if owner.variable.is_none() && ["json", "re", "math", "package"].contains(&&*owner.text) =>
            {
                Some((&owner.text, name))
            }
            _ => None,
        },
        _ => None,
    }
}

impl Lowering<'_> {
    pub(super) fn shape<'a>(&mut self, keys: impl IntoIterator<Item = &'a str>) -> Shape {
        let keys = keys.into_iter().map(|key| self.tables.text(key)).collect();
        let index = self.tables.key_lists.insert_full(keys).0;
        Shape(u16::try_from(index).unwrap_or_else(|_| {
            self.refuse("the script has more than 65,535 different sets of keys or keywords");
            0
        }))
    }
}
