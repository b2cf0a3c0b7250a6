use super::{Context, Rule, suggestion};
use crate::frontend::options_of;

pub static RULE: Rule = Rule {
    code: "unknown-option",
    summary: "a key in `opts` that `agent` does not take",
    explanation: "The options are `label`, `agentType`, `model`, `schema`, `isolation`, `publish`, `phase`,\n\
        `timeout`, `retries`, `check` and `worktree`, in a dict or as keywords.",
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
    for (fact, options) in context.options() {
        for field in options
            .entries
            .iter()
            .filter(|field| options_of("agent").all(|option| option.name != &*field.key))
        {
            let help = match &*field.key {
                "profile" | "agent" | "subagent_type" | "role" => "did you mean `agentType`?".to_owned(),
                "name" | "title" | "description" => "did you mean `label`?".to_owned(),
                "output_schema" | "response_format" | "json_schema" => "did you mean `schema`?".to_owned(),
                "type" | "properties" | "required" => {
                    "it belongs inside the schema: `{\"schema\": {\"type\": ..., \"properties\": ..., \"required\": ...}}`".to_owned()
                }
                "system" | "system_prompt" | "instructions" | "context" => "put it in the prompt".to_owned(),
                "tools" | "allowed_tools" | "read_only" => "a profile sets the tools: write `agentType`, such as `explorer`".to_owned(),
                key => suggestion(key, options_of("agent").map(|option| option.name), "the options are"),
            };
            let message = format!("`agent` has no option `{}`", field.key);
            context.report(fact.is_certain && field.is_certain, field.key_span, message, help);
        }
    }
}
