//! The commands that a script can run. Each is known from its text, so that a person can be shown
//! all of them, and so that no answer or input can become shell code.
//!
//! What is found here is all that the interpreter lets `shell` run.

mod origins;
mod pattern;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use origins::{Change, Origin, Origins};
use pattern::script_position;
pub use pattern::{Command, CommandPattern, GivenParameters, Word};

use super::{
    ParameterType, Span,
    ast::{Expr, ExprKind, FStringPart, Literal, Module, Parameter},
    call_sites::{CallSite, CallSites},
    link::Callees,
    outline::OutlinedCommand,
    parameters,
};

/// More than a person can read before approving a run.
pub(super) const MAX_COMMANDS: usize = 1000;

#[derive(Default)]
pub(super) struct Commands {
    pub found: IndexSet<OutlinedCommand, RandomState>,
    pub refused: Vec<(Span, Refusal)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Refusal {
    /// The command is no literal, parameter or list.
    Computed,
    /// The first item of a list is no literal.
    Program,
    /// The word after a shell's `-c`.
    Script,
    /// A called workflow runs this parameter as a command.
    Parameter {
        workflow: String,
        name: String,
    },
    TooMany,
}

struct Finder<'a> {
    module: &'a Module,
    origins: Origins<'a>,
}

pub(super) fn find<'a>(module: &'a Module, sites: &CallSites<'a>, callees: &Callees) -> Commands {
    let mut commands = Commands::default();
    let mut calls = sites.calls_of("shell").chain(sites.calls_of("workflow")).collect::<Vec<_>>();
    if calls.is_empty() {
        return commands;
    }
    calls.sort_by_key(|call| call.span);
    let finder = Finder { module, origins: Origins::of(module) };
    for call in calls {
        let found =
            if call.primitive == "shell" { finder.of_shell(call) } else { finder.of_workflow(call, callees) };
        match found {
            Ok(found) => commands.found.extend(found),
            Err(refusal) => commands.refused.push(refusal),
        }
        if commands.found.len() > MAX_COMMANDS {
            commands.refused.push((call.span, Refusal::TooMany));
            break;
        }
    }
    commands
}

type Found<T> = Result<Vec<T>, (Span, Refusal)>;

impl<'a> Finder<'a> {
    fn of_shell(&self, call: CallSite<'a>) -> Found<OutlinedCommand> {
        let Some(command) = call.argument(0, "command") else {
            return call.spread().map_or(Ok(Vec::new()), |spread| Err((spread.span, Refusal::Computed)));
        };
        let mut patterns = Vec::new();
        for (origin, change) in self.origins.find(command) {
            match origin {
                Origin::Written(Expr { kind: ExprKind::List(items) | ExprKind::Tuple(items), span }) => {
                    patterns.extend(self.of_list(items, *span, change)?)
                }
                _ => {
                    let word = self.word(origin, change).ok_or((command.span, Refusal::Computed))?;
                    patterns.extend(word.map(CommandPattern::Bash));
                }
            }
        }
        let outlined = |pattern| OutlinedCommand { span: call.span, workflow: None, pattern };
        Ok(patterns.into_iter().map(outlined).collect())
    }

    fn of_list(&self, items: &'a [Expr], span: Span, change: Change) -> Found<CommandPattern> {
        let first = items.first().ok_or((span, Refusal::Program))?;
        let programs = self.words(first).filter(|words| words.iter().all(|word| word.literal().is_some()));
        let rest = if change == Change::Rearranged { &[] } else { &items[1..] };
        let mut patterns = Vec::new();
        for program in programs.ok_or((first.span, Refusal::Program))? {
            let mut words = vec![program];
            words.extend(rest.iter().map(|item| self.only_word(item)));
            words.extend((change > Change::Nothing).then_some(Word::Computed));
            let Some(position) = script_position(&Vec::from_iter(words.iter().map(Word::literal))) else {
                patterns.push(CommandPattern::Program(words));
                continue;
            };
            let script = rest.get(position - 1).ok_or((span, Refusal::Script))?;
            for word in self.words(script).ok_or((script.span, Refusal::Script))? {
                words[position] = word;
                patterns.push(CommandPattern::Program(words.clone()));
            }
            if patterns.len() > MAX_COMMANDS {
                return Err((span, Refusal::TooMany));
            }
        }
        Ok(patterns)
    }

    /// The callee's commands, with what this call gives its parameters.
    fn of_workflow(&self, call: CallSite<'a>, callees: &Callees) -> Found<OutlinedCommand> {
        let Some(callee) = callees.of_call(call) else { return Ok(Vec::new()) };
        let mut commands = Vec::new();
        for OutlinedCommand { workflow, pattern, .. } in &callee.outline.uses.commands {
            let workflow = Some(workflow.as_ref().unwrap_or(&callee.name).clone());
            let outlined = |pattern| OutlinedCommand { span: call.span, workflow: workflow.clone(), pattern };
            let scripts = |word: &Word| {
                self.passed(word, call).map_err(|(span, name)| {
                    (span, Refusal::Parameter { workflow: callee.name.clone(), name })
                })
            };
            let words = match pattern {
                CommandPattern::Bash(script) => {
                    commands.extend(scripts(script)?.into_iter().map(CommandPattern::Bash).map(outlined));
                    continue;
                }
                CommandPattern::Program(words) => words,
            };
            let only = |word| self.passed(word, call).ok().map_or(Word::Computed, only_one);
            let mut passed: Vec<_> = words.iter().map(only).collect();
            let Some(position) = script_position(&Vec::from_iter(words.iter().map(Word::literal))) else {
                commands.push(outlined(CommandPattern::Program(passed)));
                continue;
            };
            for script in scripts(&words[position])? {
                passed[position] = script;
                commands.push(outlined(CommandPattern::Program(passed.clone())));
            }
        }
        Ok(commands)
    }

    /// What a word of a called workflow may be. An error is a computed argument, with the parameter's name.
    fn passed(&self, word: &Word, call: CallSite<'a>) -> Result<Vec<Word>, (Span, String)> {
        let Word::Parameter { name, default } = word else { return Ok(vec![word.clone()]) };
        match (call.keyword(name), call.spread()) {
            (Some(given), _) => self.words(given).ok_or_else(|| (given.span, name.clone())),
            (None, Some(spread)) => Err((spread.span, name.clone())),
            (None, None) => Ok(default.iter().cloned().map(Word::Literal).collect()),
        }
    }

    fn only_word(&self, item: &'a Expr) -> Word {
        self.words(item).map_or(Word::Computed, only_one)
    }

    /// Each string that the expression may be. None if it may be a computed one.
    fn words(&self, expr: &'a Expr) -> Option<Vec<Word>> {
        let words = self.origins.find(expr).into_iter().map(|(origin, change)| self.word(origin, change));
        Some(words.collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
    }

    /// None for a computed value, and Some(None) for Python's None, which is no command.
    fn word(&self, origin: Origin<'a>, change: Change) -> Option<Option<Word>> {
        match origin {
            Origin::Written(written) if change < Change::Extended => {
                literal(written).map(|text| text.map(Word::Literal))
            }
            Origin::Parameter(parameter) if change < Change::Extended => self.parameter(parameter).map(Some),
            _ => None,
        }
    }

    fn parameter(&self, parameter: &'a Parameter) -> Option<Word> {
        let default = match parameter.default.as_ref().map(|default| self.origins.find(default)).as_deref() {
            None => None,
            Some([(Origin::Written(written), Change::Nothing | Change::Held)]) => literal(written)?,
            Some(_) => return None,
        };
        let is_text = parameters::type_of(parameter, self.module) == ParameterType::Str;
        is_text.then(|| Word::Parameter { name: parameter.name.text.clone(), default })
    }
}

fn only_one(words: Vec<Word>) -> Word {
    <[Word; 1]>::try_from(words).map_or(Word::Computed, |[word]| word)
}

/// The text of a string literal, or Some(None) for the literal None.
fn literal(expr: &Expr) -> Option<Option<String>> {
    match &expr.kind {
        ExprKind::Literal(Literal::None) => Some(None),
        ExprKind::Literal(Literal::Str(text)) => Some(Some(text.clone())),
        ExprKind::FString(parts) => {
            let texts = parts
                .iter()
                .map(|part| if let FStringPart::Text(text) = part { Some(&**text) } else { None });
            texts.collect::<Option<String>>().map(Some)
        }
        _ => None,
    }
}
