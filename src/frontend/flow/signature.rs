//! Whether a call's arguments fit a helper's or a builtin's parameters.

use std::rc::Rc;

use super::value::{Operand, Value};
use crate::frontend::{
    Span,
    ast::{Function, ParameterKind},
    nearest,
};

#[derive(Clone, Default)]
pub struct Arguments {
    pub positional: Vec<Operand>,
    pub keywords: Vec<Keyword>,
    /// A `*` or `**` adds arguments that are not known. They have escaped.
    pub is_open: bool,
    /// The caller is `parallel`.
    pub is_thunk: bool,
}

#[derive(Clone)]
pub struct Keyword {
    pub name: Rc<str>,
    pub name_span: Span,
    pub content: Operand,
}

impl Arguments {
    pub fn of(values: impl IntoIterator<Item = Value>, span: Span) -> Self {
        Self {
            positional: values.into_iter().map(|value| Operand { value, span }).collect(),
            ..Self::default()
        }
    }

    pub fn keyword(&self, name: &str) -> Option<&Operand> {
        self.keywords.iter().find(|keyword| &*keyword.name == name).map(|keyword| &keyword.content)
    }

    pub fn get(&self, position: usize, name: &str) -> Option<&Operand> {
        self.positional.get(position).or_else(|| self.keyword(name))
    }

    pub fn all(&self) -> impl Iterator<Item = &Operand> {
        self.positional.iter().chain(self.keywords.iter().map(|keyword| &keyword.content))
    }
}

pub enum Mismatch {
    TooMany { allowed: usize, given: usize },
    Missing(String),
    Twice(String),
    UnknownKeyword { name: String, similar: Option<String> },
}

#[derive(Clone, Copy)]
pub struct Formal<'t> {
    pub name: &'t str,
    pub kind: ParameterKind,
    pub is_required: bool,
}

impl Formal<'_> {
    pub fn is_positional(&self) -> bool {
        self.kind <= ParameterKind::Positional
    }

    pub fn takes_keyword(&self, name: &str) -> bool {
        self.name == name && matches!(self.kind, ParameterKind::Positional | ParameterKind::KeywordOnly)
    }
}

pub fn of_function(function: &Function) -> Vec<Formal<'_>> {
    let formals = function.parameters.iter();
    formals
        .map(|p| Formal {
            name: &p.name.text,
            kind: p.kind,
            is_required: p.default.is_none() && !p.kind.is_extra(),
        })
        .collect()
}

/// The parts of a [`Library`](crate::frontend::Library) declaration.
#[derive(Clone, Copy)]
pub struct Declaration {
    pub name: &'static str,
    /// Without the result. None for a value.
    pub header: Option<&'static str>,
    /// The type of the value or the result; empty if it is not stated.
    pub result: &'static str,
}

impl Declaration {
    pub fn parse(text: &'static str) -> Self {
        let (name, rest) = text.split_at(text.find(['(', ':']).unwrap_or(text.len()));
        match (rest.strip_prefix(": "), text.rsplit_once(" -> ")) {
            (Some(result), _) => Self { name, header: None, result },
            (None, Some((header, result))) => Self { name, header: Some(header), result },
            (None, None) => Self { name, header: Some(text), result: "" },
        }
    }

    pub fn formals(self) -> Vec<Formal<'static>> {
        let inside =
            self.header.and_then(|header| header[self.name.len()..].strip_prefix('(')?.strip_suffix(')'));
        let (mut depth, mut in_quotes) = (0, false);
        let parts = inside.unwrap_or("").split(|c| {
            in_quotes ^= c == '\'';
            depth += i32::from(c == '(' && !in_quotes) - i32::from(c == ')' && !in_quotes);
            c == ',' && depth == 0 && !in_quotes
        });
        let mut formals: Vec<Formal<'static>> = Vec::new();
        let mut kind = ParameterKind::Positional;
        for part in parts.map(str::trim).filter(|part| !part.is_empty()) {
            if part == "/" {
                formals.iter_mut().for_each(|formal| formal.kind = ParameterKind::PositionalOnly);
            } else if let Some(name) = part.strip_prefix("**") {
                formals.push(Formal { name, kind: ParameterKind::ExtraKeywords, is_required: false });
            } else if let Some(name) = part.strip_prefix('*') {
                formals.extend((!name.is_empty()).then_some(Formal {
                    name,
                    kind: ParameterKind::ExtraPositional,
                    is_required: false,
                }));
                kind = ParameterKind::KeywordOnly;
            } else {
                let name = part.split('=').next().unwrap_or(part);
                formals.push(Formal { name, kind, is_required: name == part });
            }
        }
        formals
    }
}

pub fn mismatch(formals: &[Formal<'_>], arguments: &Arguments) -> Option<Mismatch> {
    let has = |kind| formals.iter().any(|formal| formal.kind == kind);
    let (allowed, given) =
        (formals.iter().filter(|formal| formal.is_positional()).count(), arguments.positional.len());
    if given > allowed && !has(ParameterKind::ExtraPositional) {
        return Some(Mismatch::TooMany { allowed, given });
    }
    for Keyword { name, .. } in &arguments.keywords {
        match formals.iter().position(|formal| formal.takes_keyword(name)) {
            Some(index) if index < given.min(allowed) => return Some(Mismatch::Twice(name.to_string())),
            None if !has(ParameterKind::ExtraKeywords) => {
                let by_keyword = formals.iter().filter(|formal| formal.takes_keyword(formal.name));
                let similar = nearest(name, by_keyword.map(|formal| formal.name)).map(str::to_owned);
                return Some(Mismatch::UnknownKeyword { name: name.to_string(), similar });
            }
            _ => {}
        }
    }
    let is_given =
        |formal: &Formal<'_>| arguments.keywords.iter().any(|keyword| formal.takes_keyword(&keyword.name));
    let missing =
        formals.iter().skip(given.min(allowed)).find(|formal| formal.is_required && !is_given(formal));
    missing.filter(|_| !arguments.is_open).map(|formal| Mismatch::Missing(formal.name.to_owned()))
}
