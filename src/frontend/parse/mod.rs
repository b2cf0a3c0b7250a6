//! Text to our syntax tree, with names not yet resolved. No type of rustpython-parser leaves this
//! module.
//!
//! What the tree cannot express is refused here, and something harmless stands in for it so that
//! the rest of the script is still checked.

mod errors;
mod expressions;
mod lexer;
mod patterns;
mod statements;
mod strings;

pub(super) use errors::syntax;
use rustpython_parser::{
    Parse,
    ast::{self as py, Ranged},
    text_size::TextRange,
};

use super::{
    Diagnostic, Source, Span,
    ast::{Module, Name, Scope, ScopeId, ScopeKind},
    limits::{self, MAX_DEPTH, MAX_NESTING, MAX_SOURCE_BYTES},
    scopes::{Declaration, DeclarationKind},
};

pub(super) struct Parsed {
    pub module: Module,
    pub declarations: Vec<Declaration>,
    pub comments: Vec<Span>,
    pub refusals: Vec<Diagnostic>,
}

pub(super) fn parse(source: &Source) -> Result<Parsed, Box<Diagnostic>> {
    let text = source.text();
    if text.len() > MAX_SOURCE_BYTES {
        let at = text.floor_char_boundary(MAX_SOURCE_BYTES);
        let message = format!("the script is larger than the limit of {} MiB", MAX_SOURCE_BYTES >> 20);
        let refusal = Diagnostic::error("too-large", Span::new(at, at), message);
        return Err(refusal
            .with_help("pass data in `args` with --args-file, or let agents read it from files")
            .into());
    }
    parse_python(source).map_err(|error| errors::naming_javascript(*error, text).into())
}

fn parse_python(source: &Source) -> Result<Parsed, Box<Diagnostic>> {
    let text = source.text();
    let mut lexer = lexer::Lexer::new(text);
    lexer.run()?;
    let lexer::Lexer { tokens, comments, .. } = lexer;
    // The parser's tree has no bound on its depth but the number of tokens, and drops recursively.
    let levels = tokens.len() as u32 / 64;
    limits::with_levels(levels, || {
        let tokens =
            tokens.into_iter().map(|(token, span)| Ok((token, (span.start.into()..span.end.into()).into())));
        let tree =
            py::Suite::parse_tokens(tokens, "").map_err(|error| errors::from_parser(&error, source))?;
        Converter::new(text).module(&tree, comments)
    })
}

fn span_of(node: &impl Ranged) -> Span {
    let range: TextRange = node.range();
    Span { start: range.start().into(), end: range.end().into() }
}

struct Converter<'a> {
    text: &'a str,
    scopes: Vec<Scope>,
    scope: ScopeId,
    declarations: Vec<Declaration>,
    refusals: Vec<Diagnostic>,
    /// Whether the function being converted has yielded so far.
    yields: bool,
    nesting: u32,
    depth: u32,
    deepest: u32,
    too_deep: Option<Diagnostic>,
}

impl<'a> Converter<'a> {
    fn new(text: &'a str) -> Self {
        Self {
            text,
            scopes: vec![Scope { kind: ScopeKind::Module, parent: None, variables: Vec::new() }],
            scope: ScopeId(0),
            declarations: Vec::new(),
            refusals: Vec::new(),
            yields: false,
            nesting: 0,
            depth: 0,
            deepest: 0,
            too_deep: None,
        }
    }

    fn module(mut self, tree: &[py::Stmt], comments: Vec<Span>) -> Result<Parsed, Box<Diagnostic>> {
        let body = self.body(tree);
        if let Some(refusal) = self.too_deep {
            return Err(refusal.into());
        }
        let module = Module { body, scopes: self.scopes, variables: Vec::new(), depth: self.deepest };
        Ok(Parsed { module, declarations: self.declarations, comments, refusals: self.refusals })
    }

    /// Converts one level further down, unless that passes a limit. A link of a chain nests by 0.
    fn descend<T>(&mut self, span: Span, nests: u32, convert: impl FnOnce(&mut Self) -> T) -> Option<T> {
        if self.nesting + nests > MAX_NESTING {
            self.too_deep.get_or_insert_with(|| limits::too_deep(span, "this nests", MAX_NESTING));
            return None;
        }
        if self.depth >= MAX_DEPTH {
            self.too_deep
                .get_or_insert_with(|| limits::too_deep(span, "this chain of operations is", MAX_DEPTH));
            return None;
        }
        (self.nesting, self.depth) = (self.nesting + nests, self.depth + 1);
        self.deepest = self.deepest.max(self.depth);
        let converted = limits::with_stack_room(self.depth as usize, || convert(self));
        (self.nesting, self.depth) = (self.nesting - nests, self.depth - 1);
        Some(converted)
    }

    fn in_scope<T>(&mut self, kind: ScopeKind, convert: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope;
        self.scope = ScopeId(self.scopes.len() as u32);
        self.scopes.push(Scope { kind, parent: Some(outer), variables: Vec::new() });
        let converted = convert(self);
        self.scope = outer;
        converted
    }

    /// A name that the parser gives no range for: the first such word at or shortly after `from`.
    fn name_after(&self, text: &str, from: u32) -> Name {
        let from = self.text.floor_char_boundary(from as usize);
        let nearby = &self.text[from..self.text.floor_char_boundary(from + text.len() + 200)];
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let mut places = nearby.match_indices(text).map(|(at, _)| (at, at + text.len()));
        let place =
            places.find(|&(at, end)| !nearby[..at].ends_with(is_word) && !nearby[end..].starts_with(is_word));
        let (start, end) = place.unwrap_or_default();
        Name { text: text.to_owned(), span: Span::new(from + start, from + end), variable: None }
    }

    /// The span of the name with which a node ends.
    fn last_word(&self, text: &str, node: Span) -> Span {
        let start = self.text.floor_char_boundary((node.end as usize).saturating_sub(text.len()));
        Span { start: node.start.max(start as u32), end: node.end }
    }

    fn declare(&mut self, kind: DeclarationKind, name: Name) {
        self.declarations.push(Declaration { kind, name, scope: self.scope });
    }

    fn refuse(&mut self, span: Span, message: &str, help: &str) {
        self.refusals.push(Diagnostic::error("unsupported", span, message).with_help(help));
    }

    fn reject(&mut self, span: Span, message: &str, help: &str) {
        self.refusals.push(syntax(span, message, help));
    }
}
