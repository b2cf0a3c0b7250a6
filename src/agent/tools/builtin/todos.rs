//! `todos`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Builtin, ToolContext, ToolResult};
use crate::agent::tools::text::bounded;

/// Sets or shows your own checklist, for a long task.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Todos {
    /// The whole new list.
    todos: Option<Vec<Todo>>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Todo {
    content: String,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Status {
    #[default]
    Pending,
    InProgress,
    #[serde(alias = "done")]
    Completed,
}

impl Builtin for Todos {
    const NAME: &str = "todos";
    const RUNS_TOGETHER: bool = false;
    type Output = String;

    async fn run(self, context: &ToolContext) -> ToolResult {
        let list = &mut context.state().todos;
        if let Some(todos) = self.todos {
            *list = todos;
        }
        if list.is_empty() {
            return Ok("[the list is empty]".to_owned());
        }
        let lines = list.iter().map(|todo| {
            let mark = match todo.status {
                Status::Pending => ' ',
                Status::InProgress => '>',
                Status::Completed => 'x',
            };
            format!("[{mark}] {}\n", todo.content)
        });
        Ok(bounded(lines.collect(), "keep the list shorter"))
    }
}
