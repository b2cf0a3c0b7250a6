//! Each saved command as an MCP prompt.

use rmcp::ErrorData;
use rmcp::model::{GetPromptResult, JsonObject, Prompt, PromptArgument, PromptMessage, Role};
use serde_json::{Value, json};

use crate::frontend::{Given, ParameterError, WorkflowParameter, bind_parameters};
use crate::harness::{CommandKind, Commands};

const ARGS: &str = "args";

/// Some clients take arguments by position, so the required ones come first.
pub(super) fn list(commands: &Commands) -> Vec<Prompt> {
    let argument = |parameter: WorkflowParameter| {
        let description = parameter.to_string();
        PromptArgument::new(parameter.name)
            .with_description(description)
            .with_required(parameter.default.is_none())
    };
    let prompts = commands.all().into_iter().filter_map(|found| {
        let command = found.command.ok()?;
        let parameters = command.parameters();
        let text = PromptArgument::new(ARGS).with_description("The text to run it on").with_required(false);
        let text = parameters.iter().all(|parameter| parameter.name != ARGS).then_some(text);
        let mut arguments: Vec<_> = text.into_iter().chain(parameters.into_iter().map(argument)).collect();
        arguments.sort_by_key(|argument| argument.required != Some(true));
        Some(Prompt::new(found.name, Some(command.description), Some(arguments)))
    });
    prompts.collect()
}

pub(super) fn get(
    commands: &Commands,
    name: &str,
    mut given: JsonObject,
) -> Result<GetPromptResult, ErrorData> {
    let invalid = |message: String| ErrorData::invalid_params(message, None);
    let command = commands.get(name).map_err(|error| invalid(error.to_string()))?;
    let parameters = command.parameters();
    let text = parameters.iter().all(|parameter| parameter.name != ARGS).then(|| given.shift_remove(ARGS));
    let text = text.flatten().unwrap_or_default();
    let text = text.as_str().unwrap_or_default();
    let message = match command.kind {
        CommandKind::Prompt => command.prompt_with(text),
        // By name, so that the model need not copy the script and cannot change it.
        CommandKind::Workflow => {
            // A client sends a field that was left blank as an empty text.
            given.retain(|_, value| !value.is_null() && value != "");
            let values = given.iter().map(|(name, value)| (name.clone(), Given::Json(value.clone())));
            bind_parameters(&parameters, values).map_err(|error| match error {
                ParameterError::Missing(names) => invalid(format!("give a value for {}", names.join(", "))),
                other => invalid(other.to_string()),
            })?;
            let mut arguments = json!({"script": format!("/{name}"), "args": text});
            if !given.is_empty() {
                arguments["params"] = Value::Object(given);
            }
            format!(
                "Call kinflow's workflow tool with exactly these arguments, and show me its result in full:\n{arguments}"
            )
        }
    };
    Ok(GetPromptResult::new(vec![PromptMessage::new_text(Role::User, message)])
        .with_description(command.description))
}
