use super::{Context, Rule, suggestion};

pub static RULE: Rule = Rule {
    code: "unknown-profile",
    summary: "an `agentType` that names no profile",
    explanation: "The profiles are the bundled ones and those that the workspace and the user define. `kinflow list`\n\
        shows them.",
    example: Some((WRONG, MENDED)),
    check,
};

const WRONG: &str = r#"async def main():
    return await agent(f"Find sources on {args}.", {"agentType": "reseacher"})
"#;

const MENDED: &str = r#"async def main():
    return await agent(f"Find sources on {args}.", {"agentType": "researcher"})
"#;

fn check(context: &mut Context<'_>) {
    let profiles = context.environment.profiles.iter().map(String::as_str);
    for (fact, options) in context.options() {
        let Some(field) = options.field("agentType") else { continue };
        let value = &field.content.value;
        for name in value
            .texts()
            .filter_map(|text| text.exact())
            .filter(|name| profiles.clone().all(|known| known != *name))
        {
            let is_certain = fact.is_certain && field.is_certain && value.only().is_some();
            let help = suggestion(name, profiles.clone(), "the profiles are");
            context.report(is_certain, field.content.span, format!("there is no profile `{name}`"), help);
        }
    }
}
