//! `match`.

use super::Lowering;
use crate::{
    frontend::ast::{Case, Expr, ExprKind, Literal, Name, Pattern, PatternKind},
    ir::{Label, Op, Reg},
};

/// Captured values wait here, since no name is bound before the whole pattern has matched.
type Captures<'p> = Vec<(&'p Name, Reg)>;

impl Lowering<'_> {
    pub(super) fn match_statement(&mut self, subject: &Expr, cases: &[Case]) {
        let subject = self.value_in_temporary(subject);
        let done = self.label();
        let mut paths = vec![Some(Vec::new())];
        for case in cases {
            let next = self.label();
            paths.push(self.path(|this| {
                let mut captures = Captures::new();
                this.pattern(&case.pattern, subject, next, &mut captures);
                captures.into_iter().for_each(|(name, value)| this.write(name, value));
                case.guard.iter().for_each(|guard| this.jump_if(guard, false, next));
                this.block(&case.body);
                this.emit(Op::Jump { target: done });
            }));
            self.place(next);
        }
        self.place(done);
        self.assigned.join(paths);
    }

    /// Jumps to `target` unless the subject matches.
    fn pattern<'p>(
        &mut self,
        pattern: &'p Pattern,
        subject: Reg,
        target: Label,
        captures: &mut Captures<'p>,
    ) {
        self.node(pattern.span, |this| match &pattern.kind {
            PatternKind::Value(value) => {
                let by_identity = matches!(value.kind, ExprKind::Literal(Literal::None | Literal::Bool(_)));
                let (left, right, when) = (subject, this.value(value), false);
                this.emit(match by_identity {
                    true => Op::JumpIfIs { left, right, when, target },
                    false => Op::JumpIfEqual { left, right, when, target },
                });
            }
            PatternKind::Star(name) => this.capture(name.as_ref(), subject, captures),
            PatternKind::As { pattern, name } => {
                pattern.iter().for_each(|pattern| this.pattern(pattern, subject, target, captures));
                this.capture(name.as_ref(), subject, captures);
            }
            PatternKind::Or(alternatives) => {
                let matched = this.label();
                for alternative in alternatives {
                    let next = this.label();
                    this.pattern(alternative, subject, next, captures);
                    this.emit(Op::Jump { target: matched });
                    this.place(next);
                }
                this.emit(Op::Jump { target });
                this.place(matched);
            }
            PatternKind::Sequence(parts) => {
                let star = parts.iter().position(|part| matches!(part.kind, PatternKind::Star(_)));
                let length = (parts.len() - usize::from(star.is_some())) as u16;
                this.emit(Op::MatchSequence { subject, length, at_least: star.is_some(), target });
                let items: Vec<Reg> = parts.iter().map(|_| this.temporary()).collect();
                this.unpack(subject, &items, star);
                parts.iter().zip(items).for_each(|(part, item)| this.pattern(part, item, target, captures));
            }
            PatternKind::Mapping { entries, rest } => {
                this.emit(Op::MatchMapping { subject, target });
                let (to, mut keys) = (this.temporary(), Vec::new());
                for (key, pattern) in entries {
                    let key = this.value(key);
                    keys.push(key);
                    this.emit(Op::MatchKey { to, subject, key, target });
                    this.pattern(pattern, to, target, captures);
                }
                if rest.is_some() {
                    this.call_builtin(to, "dict", &[subject]);
                    keys.into_iter().for_each(|key| this.emit(Op::DeleteItem { of: to, key }));
                    this.capture(rest.as_ref(), to, captures);
                }
            }
            PatternKind::Class { class, positional, attributes } => {
                let (class, to) = (this.value(class), this.temporary());
                this.emit(Op::MatchClass {
                    subject,
                    class,
                    positional: positional.len().min(255) as u8,
                    target,
                });
                positional.iter().for_each(|pattern| this.pattern(pattern, subject, target, captures));
                for (name, pattern) in attributes {
                    let name = this.tables.name(name);
                    this.emit(Op::MatchAttribute { to, subject, name, target });
                    this.pattern(pattern, to, target, captures);
                }
            }
        });
    }

    fn capture<'p>(&mut self, name: Option<&'p Name>, value: Reg, captures: &mut Captures<'p>) {
        let Some(name) = name else { return };
        let earlier = captures.iter().find(|(known, _)| known.variable == name.variable);
        let register = earlier.map(|&(_, register)| register).unwrap_or_else(|| {
            let register = self.register(None);
            captures.push((name, register));
            register
        });
        self.copy(register, value);
    }
}
