//! The syntax tree of a script, with every name resolved.
//!
//! It can express only what the filter lets in. Annotations never run, and only those of parameters are kept.

use num_bigint::BigInt;

use super::{ParameterType, Span};

#[derive(Clone, Debug)]
pub struct Module {
    pub body: Vec<Stmt>,
    /// Indexed by [`ScopeId`]; the first is the module's own.
    pub scopes: Vec<Scope>,
    /// Indexed by [`VariableId`].
    pub variables: Vec<Variable>,
    /// How many levels the tree has. See [`with_stack_for`](super::with_stack_for).
    pub depth: u32,
}

impl Module {
    pub fn scope(&self, id: ScopeId) -> &Scope {
        &self.scopes[id.0 as usize]
    }

    pub fn variable(&self, id: VariableId) -> &Variable {
        &self.variables[id.0 as usize]
    }

    /// The last `def main` at the top level.
    pub fn main(&self) -> Option<(&Name, &Function)> {
        self.body.iter().rev().find_map(|statement| match &statement.kind {
            StmtKind::Def { name, function, .. } if name.text == "main" => Some((name, &**function)),
            _ => None,
        })
    }

    /// The names that class bodies bind.
    pub fn class_members(&self) -> impl Iterator<Item = &str> {
        let classes = self.scopes.iter().filter(|scope| scope.kind == ScopeKind::Class);
        classes.flat_map(|class| &class.variables).map(|&id| self.variable(id).name.as_str())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ScopeId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VariableId(pub u32);

#[derive(Clone, Debug)]
pub struct Scope {
    pub kind: ScopeKind,
    pub parent: Option<ScopeId>,
    /// The variables that this scope owns, in order of first binding.
    pub variables: Vec<VariableId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScopeKind {
    Module,
    Function,
    Class,
    Comprehension,
}

#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    pub scope: ScopeId,
}

/// A name where it is read or bound.
#[derive(Clone, Debug)]
pub struct Name {
    pub text: String,
    pub span: Span,
    /// None for a name that the environment binds, such as `len` or `agent`. `global`,
    /// `nonlocal` and `:=` inside a comprehension are already accounted for.
    pub variable: Option<VariableId>,
}

#[derive(Clone, Debug)]
pub struct Stmt {
    pub kind: StmtKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum StmtKind {
    Expr(Expr),
    /// `a = b = value`, and `a: T = value`.
    Assign {
        targets: Vec<Expr>,
        value: Expr,
    },
    AugAssign {
        target: Expr,
        op: BinaryOp,
        value: Expr,
    },
    Delete(Vec<Expr>),
    Def {
        name: Name,
        decorators: Vec<Expr>,
        function: Box<Function>,
    },
    Class(Box<Class>),
    Return(Option<Expr>),
    /// `if` and each `elif`, flat, so that a long chain is not a deep tree.
    If {
        branches: Vec<(Expr, Vec<Stmt>)>,
        orelse: Vec<Stmt>,
    },
    While {
        test: Expr,
        body: Vec<Stmt>,
        orelse: Vec<Stmt>,
    },
    For {
        target: Expr,
        iterable: Expr,
        body: Vec<Stmt>,
        orelse: Vec<Stmt>,
    },
    Try {
        body: Vec<Stmt>,
        handlers: Vec<Handler>,
        orelse: Vec<Stmt>,
        finally: Vec<Stmt>,
    },
    Raise {
        exception: Option<Expr>,
        cause: Option<Expr>,
    },
    Assert {
        test: Expr,
        message: Option<Expr>,
    },
    Match {
        subject: Expr,
        cases: Vec<Case>,
    },
    Break,
    Continue,
    /// Also `global`, `nonlocal` and a bare annotation, which leave nothing to run.
    Pass,
}

/// A `def`, or a lambda, whose body is one `return`.
#[derive(Clone, Debug)]
pub struct Function {
    /// `<lambda>` for a lambda.
    pub name: String,
    pub parameters: Vec<Parameter>,
    pub body: Vec<Stmt>,
    pub is_async: bool,
    pub is_generator: bool,
    pub scope: ScopeId,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: Name,
    pub kind: ParameterKind,
    pub default: Option<Expr>,
    /// The type that its annotation names, if a workflow's parameter can have it.
    pub annotation: Option<ParameterType>,
}

/// In the order that parameters are declared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ParameterKind {
    PositionalOnly,
    Positional,
    ExtraPositional,
    KeywordOnly,
    ExtraKeywords,
}

impl ParameterKind {
    /// `*args` or `**kwargs`.
    pub fn is_extra(self) -> bool {
        matches!(self, Self::ExtraPositional | Self::ExtraKeywords)
    }
}

#[derive(Clone, Debug)]
pub struct Class {
    pub name: Name,
    pub decorators: Vec<Expr>,
    pub base: Option<Expr>,
    pub body: Vec<Stmt>,
    pub scope: ScopeId,
}

#[derive(Clone, Debug)]
pub struct Handler {
    pub class: Option<Expr>,
    pub name: Option<Name>,
    pub body: Vec<Stmt>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub pattern: Pattern,
    pub guard: Option<Expr>,
    pub body: Vec<Stmt>,
}

#[derive(Clone, Debug)]
pub struct Pattern {
    pub kind: PatternKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum PatternKind {
    /// A literal or a dotted name. None, True and False compare by identity.
    Value(Expr),
    Sequence(Vec<Pattern>),
    /// `*name` or `*_` in a sequence.
    Star(Option<Name>),
    Mapping {
        entries: Vec<(Expr, Pattern)>,
        rest: Option<Name>,
    },
    Class {
        class: Expr,
        positional: Vec<Pattern>,
        attributes: Vec<(String, Pattern)>,
    },
    /// `_`, `name`, or `pattern as name`.
    As {
        pattern: Option<Box<Pattern>>,
        name: Option<Name>,
    },
    Or(Vec<Pattern>),
}

#[derive(Clone, Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

impl Expr {
    /// The name, if this is one that the environment binds.
    pub fn as_builtin(&self) -> Option<&str> {
        match &self.kind {
            ExprKind::Name(Name { text, variable: None, .. }) => Some(text),
            _ => None,
        }
    }

    pub fn as_variable(&self) -> Option<VariableId> {
        if let ExprKind::Name(name) = &self.kind { name.variable } else { None }
    }

    /// The text, if this is a string literal.
    pub fn as_str(&self) -> Option<&str> {
        if let ExprKind::Literal(Literal::Str(text)) = &self.kind { Some(text) } else { None }
    }
}

#[derive(Clone, Debug)]
pub enum ExprKind {
    Literal(Literal),
    FString(Vec<FStringPart>),
    Name(Name),
    List(Vec<Expr>),
    Tuple(Vec<Expr>),
    Set(Vec<Expr>),
    /// An entry with no key is `**value`.
    Dict(Vec<(Option<Expr>, Expr)>),
    /// `*value` in a display or a target.
    Starred(Box<Expr>),
    Attribute {
        value: Box<Expr>,
        name: String,
        name_span: Span,
    },
    Subscript {
        value: Box<Expr>,
        index: Box<Expr>,
    },
    Slice {
        start: Option<Box<Expr>>,
        stop: Option<Box<Expr>>,
        step: Option<Box<Expr>>,
    },
    Call {
        callee: Box<Expr>,
        arguments: Vec<Argument>,
    },
    Unary {
        op: UnaryOp,
        operand: Box<Expr>,
    },
    Binary {
        op: BinaryOp,
        left: Box<Expr>,
        right: Box<Expr>,
    },
    Boolean {
        op: BooleanOp,
        operands: Vec<Expr>,
    },
    Compare {
        first: Box<Expr>,
        rest: Vec<(CompareOp, Expr)>,
    },
    Conditional {
        test: Box<Expr>,
        then: Box<Expr>,
        orelse: Box<Expr>,
    },
    Walrus {
        target: Name,
        value: Box<Expr>,
    },
    Lambda(Box<Function>),
    Comprehension(Box<Comprehension>),
    Await(Box<Expr>),
    Yield(Option<Box<Expr>>),
    YieldFrom(Box<Expr>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    None,
    Ellipsis,
    Bool(bool),
    Int(BigInt),
    Float(f64),
    Str(String),
    Bytes(Vec<u8>),
}

#[derive(Clone, Debug)]
pub enum FStringPart {
    /// Also the text that `{x=}` stands for.
    Text(String),
    Field {
        value: Expr,
        conversion: Option<Conversion>,
        spec: Vec<FStringPart>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conversion {
    Str,
    Repr,
    Ascii,
}

#[derive(Clone, Debug)]
pub struct Argument {
    pub kind: ArgumentKind,
    pub value: Expr,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ArgumentKind {
    Positional,
    /// `*value`
    Unpacked,
    Keyword(String),
    /// `**value`
    UnpackedKeywords,
}

#[derive(Clone, Debug)]
pub struct Comprehension {
    pub kind: ComprehensionKind,
    /// The key, in a dict comprehension.
    pub element: Expr,
    /// The first clause's iterable belongs to the enclosing scope.
    pub clauses: Vec<Clause>,
    pub scope: ScopeId,
}

#[derive(Clone, Debug)]
pub enum ComprehensionKind {
    List,
    Set,
    Dict { value: Expr },
    Generator,
}

#[derive(Clone, Debug)]
pub struct Clause {
    pub target: Expr,
    pub iterable: Expr,
    pub conditions: Vec<Expr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryOp {
    Not,
    Minus,
    Plus,
    Invert,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryOp {
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Modulo,
    Power,
    ShiftLeft,
    ShiftRight,
    And,
    Or,
    Xor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BooleanOp {
    And,
    Or,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CompareOp {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Is,
    IsNot,
    In,
    NotIn,
}

impl UnaryOp {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Not => "not",
            Self::Minus => "-",
            Self::Plus => "+",
            Self::Invert => "~",
        }
    }
}

impl BinaryOp {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::FloorDivide => "//",
            Self::Modulo => "%",
            Self::Power => "**",
            Self::ShiftLeft => "<<",
            Self::ShiftRight => ">>",
            Self::And => "&",
            Self::Or => "|",
            Self::Xor => "^",
        }
    }
}

impl CompareOp {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Equal => "==",
            Self::NotEqual => "!=",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
            Self::Is => "is",
            Self::IsNot => "is not",
            Self::In => "in",
            Self::NotIn => "not in",
        }
    }
}
