//! Every place where a script names a primitive that must be known before the run, reachable or not.

use super::{
    Span,
    ast::{Argument, ArgumentKind, Expr, ExprKind, Module, Name},
    visit::{self, Visitor},
};

#[derive(Default)]
pub(super) struct CallSites<'a> {
    calls: Vec<CallSite<'a>>,
    /// `shell` or `workflow` where it is not called at once, so that its arguments cannot be seen.
    pub handed_on: Vec<&'a Name>,
}

#[derive(Clone, Copy)]
pub(super) struct CallSite<'a> {
    pub primitive: &'a str,
    pub span: Span,
    pub arguments: &'a [Argument],
}

impl<'a> CallSites<'a> {
    pub fn of(module: &'a Module) -> Self {
        let mut sites = Self::default();
        sites.visit_body(&module.body);
        sites
    }

    pub fn calls_of(&self, primitive: &str) -> impl Iterator<Item = CallSite<'a>> {
        self.calls.iter().copied().filter(move |call| call.primitive == primitive)
    }
}

impl<'a> CallSite<'a> {
    pub fn argument(self, position: usize, name: &str) -> Option<&'a Expr> {
        argument(self.arguments, Some(position), name)
    }

    pub fn keyword(self, name: &str) -> Option<&'a Expr> {
        argument(self.arguments, None, name)
    }

    /// The first `*` or `**` argument, which may stand for any other.
    pub fn spread(self) -> Option<&'a Argument> {
        self.arguments.iter().find(|argument| is_spread(argument))
    }
}

/// Whether every call of this builtin must be in plain sight. A script's own variable of that name
/// therefore never reads as the builtin.
pub fn is_checked_by_name(name: &str) -> bool {
    matches!(name, "shell" | "workflow")
}

pub(super) fn is_spread(argument: &Argument) -> bool {
    matches!(argument.kind, ArgumentKind::Unpacked | ArgumentKind::UnpackedKeywords)
}

/// The argument that is written out for a parameter.
pub(super) fn argument<'a>(
    arguments: &'a [Argument],
    position: Option<usize>,
    name: &str,
) -> Option<&'a Expr> {
    let mut positional = arguments.iter().take_while(|argument| argument.kind == ArgumentKind::Positional);
    let is_named =
        |argument: &&Argument| matches!(&argument.kind, ArgumentKind::Keyword(keyword) if keyword == name);
    let found =
        position.and_then(|position| positional.nth(position)).or_else(|| arguments.iter().find(is_named));
    found.map(|argument| &argument.value)
}

impl<'a> Visitor<'a> for CallSites<'a> {
    fn visit_expr(&mut self, expr: &'a Expr) {
        if let ExprKind::Call { callee, arguments } = &expr.kind
            && let Some(primitive @ ("agent" | "ask" | "shell" | "workflow")) = callee.as_builtin()
        {
            self.calls.push(CallSite { primitive, span: expr.span, arguments });
            return arguments.iter().for_each(|argument| self.visit_expr(&argument.value));
        }
        visit::walk_expr(self, expr);
    }

    fn visit_name(&mut self, name: &'a Name) {
        if name.variable.is_none() && is_checked_by_name(&name.text) {
            self.handed_on.push(name);
        }
    }
}
