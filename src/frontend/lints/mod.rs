//! The lints. Each file holds one rule: its documentation, its messages and its check.

mod bad_artifact;
mod bad_call;
mod bad_format;
mod bad_operation;
mod bad_pattern;
mod bad_workflow;
mod computed_command;
mod invalid_schema;
mod language;
mod late_binding;
mod main_return;
mod missing_await;
mod partly_checked;
mod sequential_agents;
mod too_many_agents;
mod unbound_variable;
mod unchecked_none;
mod unknown_choice;
mod unknown_key;
mod unknown_method;
mod unknown_name;
mod unknown_option;
mod unknown_profile;
mod unused_result;
mod varying_prefix;

use super::{
    Diagnostic, Environment, Severity, Source, Span,
    ast::{Module, ScopeId, Variable},
    call_sites::CallSites,
    commands::Commands,
    flow::{self, Fact, FactKind, Facts, Snapshot},
    limits::MAX_DIAGNOSTICS,
    link::Callees,
    suggestion,
};

/// One kind of diagnostic.
pub struct Rule {
    pub code: &'static str,
    pub summary: &'static str,
    /// Markdown: why it matters, and when it is an error.
    pub explanation: &'static str,
    /// A script that gets the diagnostic, and the same script mended.
    pub example: Option<(&'static str, &'static str)>,
    check: fn(&mut Context<'_>),
}

impl Rule {
    /// What `kinflow check --explain` prints, in Markdown.
    pub fn explain(&self) -> String {
        let example = self.example.map(|(wrong, mended)| {
            format!("\n```python\n{wrong}```\n\nWrite instead:\n\n```python\n{mended}```\n")
        });
        format!(
            "## {}\n\nFinds {}.\n\n{}\n{}",
            self.code,
            self.summary,
            self.explanation,
            example.unwrap_or_default()
        )
    }
}

pub static RULES: &[&Rule] = &[
    &language::SYNTAX,
    &language::UNSUPPORTED,
    &language::MISSING_MAIN,
    &language::TOO_LARGE,
    &unknown_name::RULE,
    &unbound_variable::RULE,
    &unknown_method::RULE,
    &unknown_option::RULE,
    &unknown_profile::RULE,
    &computed_command::RULE,
    &bad_workflow::RULE,
    &late_binding::RULE,
    &missing_await::RULE,
    &invalid_schema::RULE,
    &unknown_key::RULE,
    &unknown_choice::RULE,
    &unchecked_none::RULE,
    &main_return::RULE,
    &too_many_agents::RULE,
    &bad_artifact::RULE,
    &bad_call::RULE,
    &bad_operation::RULE,
    &bad_format::RULE,
    &bad_pattern::RULE,
    &sequential_agents::RULE,
    &varying_prefix::RULE,
    &unused_result::RULE,
    &partly_checked::RULE,
];

/// The bundled profiles that have no tool that writes.
pub const READ_ONLY_PROFILES: &[&str] =
    &["critic", "critic-code", "explorer", "researcher", "security-auditor"];

const ARGS_IS_TEXT: &str =
    "`args` is one string: write `args.split()`, or `json.loads(args)` if it holds JSON";

const MODULES: [&str; 3] = ["json", "math", "re"];

/// What is known of a script before its values are followed.
pub(super) struct Script<'a> {
    pub source: &'a Source,
    pub module: &'a Module,
    pub sites: &'a CallSites<'a>,
    pub commands: &'a Commands,
    pub callees: &'a Callees,
}

struct Context<'a> {
    source: &'a Source,
    module: &'a Module,
    sites: &'a CallSites<'a>,
    commands: &'a Commands,
    callees: &'a Callees,
    environment: &'a Environment<'a>,
    facts: &'a Facts<'a>,
    /// A name or an import was refused, so a value may be of a type that scripts do not have.
    has_foreign_values: bool,
    code: &'static str,
    found: Vec<Diagnostic>,
}

pub(super) fn run(
    Script { source, module, sites, commands, callees }: Script<'_>,
    environment: &Environment<'_>,
    facts: &Facts<'_>,
    diagnostics: &mut Vec<Diagnostic>,
) {
    let mut context = Context {
        source,
        module,
        environment,
        sites,
        commands,
        callees,
        facts,
        has_foreign_values: false,
        code: "",
        found: Vec::new(),
    };
    for rule in RULES {
        context.code = rule.code;
        context.has_foreign_values =
            diagnostics.iter().any(|found| matches!(found.code, "unsupported" | "unknown-name"));
        (rule.check)(&mut context);
        diagnostics.append(&mut context.found);
    }
}

impl<'a> Context<'a> {
    /// An error if the run is certain to fail or to be wrong, else a warning. A helper's code is
    /// seen once for each call, and reported once.
    fn report(
        &mut self,
        is_certain: bool,
        span: Span,
        message: String,
        help: impl Into<String>,
    ) -> &mut Diagnostic {
        let severity = if is_certain { Severity::Error } else { Severity::Warning };
        let diagnostic = Diagnostic::new(severity, self.code, span, message).with_help(help);
        let same =
            self.found.iter().position(|other| other.span == span && other.message == diagnostic.message);
        let index = same.unwrap_or(self.found.len().min(MAX_DIAGNOSTICS));
        match self.found.get_mut(index) {
            Some(earlier) if severity < earlier.severity => *earlier = diagnostic,
            Some(_) => {}
            None => self.found.push(diagnostic),
        }
        &mut self.found[index]
    }

    /// Whether more diagnostics of this rule would go unseen, so that no effort is due for them.
    fn is_full(&self) -> bool {
        self.found.len() > MAX_DIAGNOSTICS
    }

    /// The options of each call of `agent`.
    fn options(&self) -> impl Iterator<Item = (&'a Fact<'a>, &'a Snapshot)> + use<'a> {
        self.facts.seen.iter().filter_map(|fact| match &fact.kind {
            FactKind::Options("agent", options) => Some((fact, &**options)),
            _ => None,
        })
    }

    fn line(&self, span: Span) -> u32 {
        self.source.line_of(span.start)
    }

    /// The variables that code in `scope` can name, the nearest first.
    fn visible_from(&self, scope: ScopeId) -> impl Iterator<Item = &'a Variable> + use<'a> {
        let module = self.module;
        let scopes =
            std::iter::successors(Some(module.scope(scope)), |scope| Some(module.scope(scope.parent?)));
        scopes.flat_map(|scope| &scope.variables).map(|&id| module.variable(id))
    }

    /// The source in backticks if it is short, else "this".
    fn quoted(&self, span: Span) -> String {
        let text = self.source.slice(span);
        if text.len() > 40 || text.contains('\n') { "this".to_owned() } else { format!("`{text}`") }
    }
}

/// A type's name as it stands in a sentence.
fn a_value_of(type_name: &str) -> String {
    match type_name {
        "None" => type_name.to_owned(),
        "str" => "a string".to_owned(),
        _ if type_name.starts_with(['a', 'e', 'i', 'o', 'u']) => format!("an {type_name}"),
        _ => format!("a {type_name}"),
    }
}

/// Whether an agent with these options is known to change nothing.
fn is_read_only(options: &Snapshot) -> bool {
    let is_listed = |atom: &flow::Atom| matches!(atom, flow::Atom::Str(name) if READ_ONLY_PROFILES.contains(&name.pattern()));
    options.has("agentType") == Some(true)
        && options.has("tools") == Some(false)
        && options.has("thread") == Some(false)
        && options.get("agentType").is_some_and(|profile| profile.value.all(is_listed))
}
