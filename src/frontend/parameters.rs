//! A workflow's parameters, which are those of its `main`, and the values that a run gives them.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::{Value, value::RawValue};

use super::{
    Source,
    ast::{BinaryOp, Expr, ExprKind, Literal, Module, Parameter, ParameterKind, Stmt, StmtKind},
    parse, printable, suggestion,
};

/// How much of a wrong value its error shows.
const SHOWN_BYTES: usize = 60;

/// One parameter of a workflow. `Display` shows it as `depth: int = 2`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WorkflowParameter {
    /// As `--param NAME=VALUE` names it.
    pub name: String,
    /// From its annotation, or else its default. A string if neither tells.
    pub kind: ParameterType,
    /// The default as the script writes it. None if a value is required.
    pub default: Option<String>,
}

/// What a parameter's value is converted to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterType {
    /// The text as it is given.
    Str,
    /// A whole number.
    Int,
    /// A finite number.
    Float,
    /// `true` or `false`.
    Bool,
    /// A JSON array.
    List,
    /// A JSON object.
    Dict,
}

/// A value for a parameter, before it is checked.
#[derive(Clone, Debug, PartialEq)]
pub enum Given {
    /// From a command line.
    Text(String),
    /// From a tool call. A string is converted like [`Given::Text`].
    Json(Value),
}

/// Why the given values do not fit a workflow's parameters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ParameterError {
    Unknown {
        name: String,
        declared: Vec<String>,
    },
    Twice(String),
    Missing(Vec<String>),
    WrongType {
        name: String,
        kind: ParameterType,
        found: String,
    },
    /// Stored parameters that are no JSON object.
    Unreadable,
}

impl ParameterType {
    /// The type that an annotation, or a call that makes a default, names.
    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "str" => Self::Str,
            "int" => Self::Int,
            "float" => Self::Float,
            "bool" => Self::Bool,
            "list" | "List" | "Sequence" | "Iterable" | "tuple" | "Tuple" => Self::List,
            "dict" | "Dict" | "Mapping" => Self::Dict,
            _ => return None,
        })
    }

    /// Its name in Python.
    pub fn name(self) -> &'static str {
        match self {
            Self::Str => "str",
            Self::Int => "int",
            Self::Float => "float",
            Self::Bool => "bool",
            Self::List => "list",
            Self::Dict => "dict",
        }
    }

    /// Completes "it must be ...".
    pub(crate) fn description(self) -> &'static str {
        match self {
            Self::Str => "a string",
            Self::Int => "a whole number",
            Self::Float => "a number",
            Self::Bool => "true or false",
            Self::List => "a list, written as JSON such as [\"a\", \"b\"]",
            Self::Dict => "a dict, written as JSON such as {\"a\": 1}",
        }
    }

    /// The value as JSON text. Lists and dicts keep their own, so that no number is rounded.
    fn json_of(self, text: &str) -> Option<String> {
        let trimmed = text.trim_start_matches('\u{feff}').trim();
        let starting_with = |bracket| {
            (trimmed.starts_with(bracket) && serde_json::from_str::<Value>(trimmed).is_ok())
                .then(|| trimmed.to_owned())
        };
        match self {
            Self::Str => Some(Value::from(text).to_string()),
            Self::Int => trimmed.parse::<i128>().ok().map(|number| number.to_string()),
            Self::Float => trimmed
                .parse::<f64>()
                .ok()
                .filter(|number| number.is_finite())
                .map(|number| format!("{number:?}")),
            Self::Bool => match trimmed.to_ascii_lowercase().as_str() {
                "true" | "yes" | "on" | "1" => Some("true".into()),
                "false" | "no" | "off" | "0" => Some("false".into()),
                _ => None,
            },
            Self::List => starting_with('['),
            Self::Dict => starting_with('{'),
        }
    }
}

impl WorkflowParameter {
    /// A string that every run must be given.
    pub(crate) fn required(name: &str) -> Self {
        Self { name: name.to_owned(), kind: ParameterType::Str, default: None }
    }

    pub(crate) fn takes_none(&self) -> bool {
        self.default.as_deref() == Some("None")
    }

    fn json_of(&self, given: Given) -> Result<String, ParameterError> {
        let (text, is_convertible) = match given {
            Given::Text(text) | Given::Json(Value::String(text)) => (text, true),
            Given::Json(Value::Null) if self.takes_none() => return Ok("null".into()),
            Given::Json(value) => {
                let is_mistyped = self.kind == ParameterType::Str
                    || (self.kind == ParameterType::Bool && value.is_number());
                (value.to_string(), !is_mistyped)
            }
        };
        self.kind.json_of(&text).filter(|_| is_convertible).ok_or_else(|| ParameterError::WrongType {
            name: self.name.clone(),
            kind: self.kind,
            found: text[..text.floor_char_boundary(SHOWN_BYTES)].to_owned(),
        })
    }
}

/// Checks and converts the values for a run. Gives a JSON object of them in the declared order, or
/// `""` if there are none.
pub fn bind_parameters(
    declared: &[WorkflowParameter],
    given: impl IntoIterator<Item = (String, Given)>,
) -> Result<String, ParameterError> {
    let mut members = BTreeMap::new();
    for (name, value) in given {
        let Some(position) = declared.iter().position(|parameter| parameter.name == name) else {
            let declared = declared.iter().map(|parameter| parameter.name.clone()).collect();
            return Err(ParameterError::Unknown { name, declared });
        };
        let member = format!("{}:{}", Value::from(name.as_str()), declared[position].json_of(value)?);
        if members.insert(position, member).is_some() {
            return Err(ParameterError::Twice(name));
        }
    }
    let missing = declared
        .iter()
        .enumerate()
        .filter(|(position, parameter)| parameter.default.is_none() && !members.contains_key(position));
    let missing: Vec<_> = missing.map(|(_, parameter)| parameter.name.clone()).collect();
    match (missing.is_empty(), members.is_empty()) {
        (false, _) => Err(ParameterError::Missing(missing)),
        (true, true) => Ok(String::new()),
        (true, false) => Ok(format!("{{{}}}", Vec::from_iter(members.into_values()).join(","))),
    }
}

/// Binds again what [`bind_parameters`] gave, for a script that may have changed since.
pub fn check_parameters(declared: &[WorkflowParameter], json: &str) -> Result<String, ParameterError> {
    let members: BTreeMap<String, &RawValue> = match json {
        "" => BTreeMap::new(),
        _ => serde_json::from_str(json).map_err(|_| ParameterError::Unreadable)?,
    };
    let given = |raw: &RawValue| match serde_json::from_str(raw.get()) {
        Ok(value @ (Value::String(_) | Value::Null)) => Given::Json(value),
        _ => Given::Text(raw.get().to_owned()),
    };
    bind_parameters(declared, members.into_iter().map(|(name, raw)| (name, given(raw))))
}

/// The parameters of a script that need not pass its checks. It has none if it cannot be parsed.
pub fn declared_parameters(source: &Source) -> Vec<WorkflowParameter> {
    parse::parse(source).map(|parsed| of_module(&parsed.module, source)).unwrap_or_default()
}

pub(super) fn of_module(module: &Module, source: &Source) -> Vec<WorkflowParameter> {
    let declare = |parameter: &Parameter| WorkflowParameter {
        name: parameter.name.text.clone(),
        kind: type_of(parameter, module),
        default: parameter.default.as_ref().map(|default| source.slice(default.span).to_owned()),
    };
    of_main(module).map(declare).collect()
}

/// The parameters of `main` that can be given by name.
pub(super) fn of_main(module: &Module) -> impl Iterator<Item = &Parameter> {
    let all = module.main().into_iter().flat_map(|(_, function)| &function.parameters);
    all.filter(|parameter| matches!(parameter.kind, ParameterKind::Positional | ParameterKind::KeywordOnly))
}

pub(super) fn type_of(parameter: &Parameter, module: &Module) -> ParameterType {
    let of_default = || type_of_value(parameter.default.as_ref()?, &module.body);
    parameter.annotation.or_else(of_default).unwrap_or(ParameterType::Str)
}

/// `earlier` holds the top-level statements that may define a name in `value`.
fn type_of_value<'a>(mut value: &'a Expr, mut earlier: &'a [Stmt]) -> Option<ParameterType> {
    loop {
        value = match &value.kind {
            ExprKind::Literal(Literal::Int(_)) => return Some(ParameterType::Int),
            ExprKind::Literal(Literal::Float(_)) => return Some(ParameterType::Float),
            ExprKind::Literal(Literal::Bool(_)) => return Some(ParameterType::Bool),
            ExprKind::List(_) | ExprKind::Tuple(_) => return Some(ParameterType::List),
            ExprKind::Dict(_) => return Some(ParameterType::Dict),
            ExprKind::Call { callee, .. } if let ExprKind::Name(name) = &callee.kind => {
                return ParameterType::named(&name.text);
            }
            ExprKind::Binary { op: BinaryOp::Divide, .. } => return Some(ParameterType::Float),
            ExprKind::Unary { operand, .. } | ExprKind::Binary { left: operand, .. } => operand,
            ExprKind::Name(name) => {
                let is_named =
                    |target: &Expr| matches!(&target.kind, ExprKind::Name(bound) if bound.text == name.text);
                let assigned =
                    earlier.iter().enumerate().rev().find_map(|(position, stmt)| match &stmt.kind {
                        StmtKind::Assign { targets, value } if targets.iter().any(is_named) => {
                            Some((position, value))
                        }
                        _ => None,
                    });
                let Some((position, assigned)) = assigned else {
                    return (name.text == "MAX_AGENTS").then_some(ParameterType::Int);
                };
                earlier = &earlier[..position];
                assigned
            }
            _ => return None,
        };
    }
}

impl fmt::Display for ParameterType {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}

impl fmt::Display for WorkflowParameter {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: {}", self.name, self.kind)?;
        let one_line =
            |default: &String| printable(&Vec::from_iter(default.lines().map(str::trim)).join(" "));
        self.default.iter().try_for_each(|default| write!(out, " = {}", one_line(default)))
    }
}

impl fmt::Display for ParameterError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown { name, declared } => {
                let advice = match declared.is_empty() {
                    true => "it takes none".to_owned(),
                    false => suggestion(name, declared.iter().map(String::as_str), "it takes"),
                };
                let name = printable(&name[..name.floor_char_boundary(SHOWN_BYTES)]);
                write!(out, "the workflow has no parameter `{name}`; {advice}")
            }
            Self::Twice(name) => write!(out, "the parameter `{name}` is given twice"),
            Self::Missing(names) => {
                out.write_str("the workflow needs")?;
                names.iter().try_for_each(|name| write!(out, " --param {name}=VALUE"))
            }
            Self::WrongType { name, kind, found } => {
                write!(
                    out,
                    "the parameter `{name}` must be {}, not `{}`",
                    kind.description(),
                    printable(found)
                )
            }
            Self::Unreadable => out.write_str("the parameters must be a JSON object"),
        }
    }
}

impl std::error::Error for ParameterError {}
