use super::{Context, Rule, suggestion};
use crate::frontend::{
    Span,
    ast::{ArgumentKind, ExprKind},
    call_sites::CallSite,
    flow::FactKind,
    options_of,
};

pub static RULE: Rule = Rule {
    code: "unknown-option",
    summary: "an option that `agent` or `shell` does not take",
    explanation: "An error anywhere, also in code that never runs. [The reference](reference/options.md) lists the options,\n\
        which go in a dict or as keywords.",
    example: Some((WRONG, MENDED)),
    check,
};

const WRONG: &str = r#"async def main():
    return await agent("Map the modules.", {"agent_type": "explorer"})
"#;

const MENDED: &str = r#"async def main():
    return await agent("Map the modules.", {"agentType": "explorer"})
"#;

fn check(context: &mut Context<'_>) {
    for fact in &context.facts.seen {
        let FactKind::Options(primitive, options) = &fact.kind else { continue };
        for field in &options.entries {
            check_name(context, primitive, &field.key, field.key_span, !field.may_be_gone);
        }
    }
    // The analysis of values leaves out the code that cannot run.
    for (primitive, first) in [("agent", "prompt"), ("shell", "command")] {
        for call in context.sites.calls_of(primitive) {
            for (name, span) in written_options(call).filter(|(name, _)| ![first, "opts"].contains(name)) {
                check_name(context, primitive, name, span, true);
            }
        }
    }
}

fn written_options(call: CallSite<'_>) -> impl Iterator<Item = (&str, Span)> {
    let keywords = call.arguments.iter().filter_map(|argument| match &argument.kind {
        ArgumentKind::Keyword(name) => Some((name.as_str(), argument.span)),
        _ => None,
    });
    let entries = match call.argument(1, "opts").map(|options| &options.kind) {
        Some(ExprKind::Dict(entries)) => &entries[..],
        _ => &[],
    };
    keywords.chain(entries.iter().filter_map(|(key, _)| Some((key.as_ref()?.as_str()?, key.as_ref()?.span))))
}

fn check_name(context: &mut Context<'_>, primitive: &str, name: &str, span: Span, is_certain: bool) {
    let names = options_of(primitive).map(|option| option.name);
    if names.clone().any(|known| known == name) || context.is_full() {
        return;
    }
    let help = match (primitive, name) {
        ("agent", "profile" | "agent" | "subagent_type" | "role") => "did you mean `agentType`?".into(),
        (_, "name" | "title" | "description") => "did you mean `label`?".into(),
        ("agent", "output_schema" | "response_format" | "json_schema") => "did you mean `schema`?".into(),
        ("agent", "type" | "properties" | "required") => {
            "it belongs inside the schema: `{\"schema\": {\"type\": ..., \"properties\": ..., \"required\": ...}}`".into()
        }
        ("agent", "system" | "system_prompt" | "instructions" | "context") => "put it in the prompt".into(),
        ("agent", "allowed_tools" | "allowedTools") => "did you mean `tools`?".into(),
        ("agent", "read_only") => "write a read-only `agentType`, such as `explorer`".into(),
        ("agent", "reasoning" | "reasoning_effort" | "thinking") => "did you mean `effort`?".into(),
        ("agent", "session" | "conversation") => "did you mean `thread`?".into(),
        ("shell", "check") => "a code other than 0 raises nothing: test the result's `[\"code\"]`".into(),
        ("shell", "cwd") => "write `cd DIR && ...` in the command, or use the program's own flag".into(),
        ("shell", "env") => "write `NAME=value ...` in the command, or begin the list with \"env\"".into(),
        ("shell", "capture_output" | "text" | "shell") => "remove it: the result has the `[\"output\"]` as text".into(),
        _ => suggestion(name, names, "the options are"),
    };
    context.report(is_certain, span, format!("`{primitive}` has no option `{name}`"), help);
}
