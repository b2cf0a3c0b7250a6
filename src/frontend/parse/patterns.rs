//! The parser's `match` patterns to ours.

use rustpython_parser::ast as py;

use super::{Converter, span_of};
use crate::frontend::{Span, ast::*};

impl Converter<'_> {
    pub(super) fn case(&mut self, case: &py::MatchCase) -> Case {
        Case {
            pattern: self.pattern(&case.pattern),
            guard: self.optional(&case.guard),
            body: self.body(&case.body),
        }
    }

    fn pattern(&mut self, pattern: &py::Pattern) -> Pattern {
        let span = span_of(pattern);
        let kind = self.descend(span, 1, |this| this.pattern_kind(pattern, span));
        Pattern { kind: kind.unwrap_or(PatternKind::Star(None)), span }
    }

    fn patterns(&mut self, patterns: &[py::Pattern]) -> Vec<Pattern> {
        patterns.iter().map(|pattern| self.pattern(pattern)).collect()
    }

    fn pattern_kind(&mut self, pattern: &py::Pattern, span: Span) -> PatternKind {
        match pattern {
            py::Pattern::MatchValue(p) => PatternKind::Value(self.expr(&p.value)),
            py::Pattern::MatchSingleton(p) => {
                PatternKind::Value(Expr { kind: self.constant(&p.value, span), span })
            }
            py::Pattern::MatchSequence(p) => PatternKind::Sequence(self.patterns(&p.patterns)),
            py::Pattern::MatchStar(p) => PatternKind::Star(self.capture(&p.name, span)),
            py::Pattern::MatchMapping(p) => PatternKind::Mapping {
                entries: self.exprs(&p.keys).into_iter().zip(self.patterns(&p.patterns)).collect(),
                rest: p.rest.as_ref().map(|rest| {
                    self.name_after(rest, p.patterns.last().map_or(span.start, |last| span_of(last).end))
                }),
            },
            py::Pattern::MatchClass(p) => PatternKind::Class {
                class: self.expr(&p.cls),
                positional: self.patterns(&p.patterns),
                attributes: p
                    .kwd_attrs
                    .iter()
                    .map(ToString::to_string)
                    .zip(self.patterns(&p.kwd_patterns))
                    .collect(),
            },
            py::Pattern::MatchAs(p) => PatternKind::As {
                pattern: p.pattern.as_deref().map(|inner| Box::new(self.pattern(inner))),
                name: self.capture(&p.name, span),
            },
            py::Pattern::MatchOr(p) => PatternKind::Or(self.patterns(&p.patterns)),
        }
    }

    fn capture(&self, name: &Option<py::Identifier>, pattern: Span) -> Option<Name> {
        name.as_ref().map(|name| Name {
            text: name.to_string(),
            span: self.last_word(name, pattern),
            variable: None,
        })
    }
}
