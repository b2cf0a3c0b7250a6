//! The `ask` tool. Only the chat's own model has it: a subagent has no user.

use futures::future::BoxFuture;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::agent::tools::{Answer, Question, Tool, ToolContext, ToolError, ToolOutput, parse_arguments};

/// The user may always have an answer that the model did not think of.
const OTHER: &str = "something else";

pub(super) struct AskTool;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    question: String,
    #[serde(default, alias = "options")]
    choices: Vec<String>,
}

impl Tool for AskTool {
    fn name(&self) -> &str {
        "ask"
    }

    fn description(&self) -> String {
        "Asks the user one question and waits. Use it for a decision that is theirs and that you cannot look up."
            .to_owned()
    }

    fn schema(&self) -> Value {
        let choices = json!({"type": "array", "items": {"type": "string"}, "description": "Leave out for a free answer."});
        json!({
            "type": "object",
            "properties": {"question": {"type": "string"}, "choices": choices},
            "required": ["question"],
            "additionalProperties": false,
        })
    }

    fn run<'a>(
        &'a self,
        arguments: Value,
        context: &'a ToolContext,
    ) -> BoxFuture<'a, Result<ToolOutput, ToolError>> {
        Box::pin(async move {
            let Arguments { question, mut choices } = parse_arguments(arguments)?;
            if question.trim().is_empty() {
                return Err(ToolError::new("`question` is empty"));
            }
            let has_choices = !choices.is_empty();
            choices.extend(has_choices.then(|| OTHER.to_owned()));
            let gate = &context.settings().gate;
            let mut answer = gate.answer(&Question::new(&question, choices)).await;
            if has_choices && answer == Answer::Given(OTHER.to_owned()) {
                answer = gate.answer(&Question::new(question, Vec::new())).await;
            }
            match answer {
                Answer::Given(text) => {
                    context.note_addresses(&text);
                    Ok(format!("The user answered: {text}").into())
                }
                Answer::Declined => Err(ToolError::new("the user chose not to answer")),
                Answer::NobodyToAsk => {
                    Err(ToolError::new("there is no terminal to ask at; end your reply with the question"))
                }
            }
        })
    }
}
