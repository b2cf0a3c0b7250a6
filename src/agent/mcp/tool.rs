//! A server's tool as an agent's.

use std::collections::HashSet;
use std::sync::Arc;

use base64::Engine;
use futures::future::BoxFuture;
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::{Value, json};

use super::connection::{CallError, Connection};
use super::names::model_tool_name;
use crate::agent::tools::text::bounded;
use crate::agent::tools::{Media, Tool, ToolContext, ToolError, ToolOutput};

/// Every request of the agent pays for it.
const LONGEST_DESCRIPTION: usize = 4096;
const MOST_MEDIA: usize = 4;

pub(super) struct McpTool {
    /// What the model calls it.
    name: String,
    declared: rmcp::model::Tool,
    connection: Arc<Connection>,
}

pub(super) fn is_read_only(tool: &rmcp::model::Tool) -> bool {
    tool.annotations.as_ref().is_some_and(|hints| hints.read_only_hint == Some(true))
}

impl McpTool {
    /// The model APIs refuse two tools of one name.
    pub fn all<'a>(
        connection: &Arc<Connection>,
        declared: impl Iterator<Item = &'a rmcp::model::Tool>,
    ) -> Vec<Arc<dyn Tool>> {
        let mut taken = HashSet::new();
        let tools = declared.filter_map(|tool| {
            let names =
                [false, true].map(|is_taken| model_tool_name(&connection.server, &tool.name, is_taken));
            let name = names.into_iter().find(|name| taken.insert(name.clone()))?;
            Some(Arc::new(Self { name, declared: tool.clone(), connection: connection.clone() }) as _)
        });
        tools.collect()
    }

    async fn call_server(&self, arguments: Value, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let Value::Object(arguments) = arguments else {
            return Err(ToolError::new("the arguments must be a JSON object"));
        };
        let mut watch = None;
        if !is_read_only(&self.declared) {
            context.permit_mcp_call(&self.name, format!("{:#}", json!(arguments))).await?;
            context.record_external_effect();
            watch = Some(context.watch_command(&self.name).await);
        }
        let answer = self.connection.call(&self.declared.name, arguments).await;
        if let Some(watch) = watch {
            watch.end().await;
        }
        let result = answer.map_err(|error| {
            // The agent's answer may read as if the server had found nothing.
            if !matches!(error, CallError::Refused(_)) {
                context.record_notice(error.to_string());
                context.record_setup(&format!("fault:{}", self.connection.server));
            }
            ToolError::new(bounded(error.to_string(), "the rest is lost"))
        })?;
        let has_failed = result.is_error == Some(true);
        let output = output_of(result);
        if has_failed {
            return Err(ToolError::new(output.text));
        }
        context.note_tool_result(&self.name, &output.text);
        Ok(output)
    }
}

impl Tool for McpTool {
    fn name(&self) -> &str {
        &self.name
    }

    fn description(&self) -> String {
        let description = self.declared.description.as_deref().unwrap_or(&self.declared.name);
        description[..description.floor_char_boundary(LONGEST_DESCRIPTION)].to_owned()
    }

    /// The model APIs refuse a schema that is not plainly that of an object.
    fn schema(&self) -> Value {
        let mut schema = (*self.declared.input_schema).clone();
        schema.shift_remove("$schema");
        schema.insert("type".to_owned(), "object".into());
        schema.entry("properties").or_insert(json!({}));
        schema.into()
    }

    fn runs_together(&self) -> bool {
        is_read_only(&self.declared)
    }

    fn run<'a>(
        &'a self,
        arguments: Value,
        context: &'a ToolContext,
    ) -> BoxFuture<'a, Result<ToolOutput, ToolError>> {
        Box::pin(async move {
            let call = context.cancel().run_until_cancelled(self.call_server(arguments, context));
            call.await.unwrap_or_else(|| Err(ToolError::new("cancelled")))
        })
    }
}

/// What cannot be passed on is named, so that it never reads as nothing.
fn output_of(result: CallToolResult) -> ToolOutput {
    let mut media = Vec::new();
    let mut attach = |name: &str, base64: &str| {
        let bytes = base64::engine::general_purpose::STANDARD.decode(base64.trim()).unwrap_or_default();
        match Media::from_bytes(&bytes) {
            Ok(Some(_)) if media.len() == MOST_MEDIA => {
                format!("[{name} left out: a result takes {MOST_MEDIA}]")
            }
            Ok(Some(found)) => {
                let line = format!("[{name}: {}]", found.media_type.as_str());
                media.push(found);
                line
            }
            Ok(None) => match String::from_utf8(bytes) {
                Ok(text) if !text.is_empty() && !text.contains('\0') => text,
                _ => format!("[{name} left out: it is not text, PNG, JPEG, GIF, WebP or PDF]"),
            },
            Err(error) => format!("[{name} left out: {error}]"),
        }
    };
    let text_of = |block| match block {
        ContentBlock::Text(text) => text.text,
        ContentBlock::Image(image) => attach("picture", &image.data),
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { text, .. } => text,
            ResourceContents::BlobResourceContents { uri, blob, .. } => attach(&uri, &blob),
            _ => "[a resource of an unknown kind left out]".to_owned(),
        },
        ContentBlock::ResourceLink(link) => format!("[{}: {}]", link.name, link.uri),
        _ => "[audio left out]".to_owned(),
    };
    let mut parts: Vec<_> = result.content.into_iter().map(text_of).filter(|part| !part.is_empty()).collect();
    if parts.is_empty() {
        parts.push(result.structured_content.map_or("(no content)".to_owned(), |value| value.to_string()));
    }
    ToolOutput { text: bounded(parts.join("\n"), "ask for less"), media }
}
