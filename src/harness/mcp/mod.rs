//! The tools and the saved commands, served over MCP on standard input and output.

mod call;
mod pending;
mod prompts;
mod user;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, GetPromptRequestParams, GetPromptResponse, Implementation,
    JsonObject, ListPromptsResult, ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
    ToolAnnotations,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use self::call::{ClientCall, WaitTool, Work};
use self::pending::{CallAwaitingAnswer, PendingCall};
use self::user::Elicitation;
use super::{Harness, headline};
use crate::agent::tools::{Tool, ToolError};

pub use user::ClientUser;

/// How long a call may take, by the start of the client's name. Each is below the client's own
/// limit, and as long as that allows, since every further call costs a model's turn.
const REPLY_SECONDS: [(&str, u64); 2] = [("claude-code", 600), ("codex", 280)];
const USUAL_REPLY_SECONDS: u64 = 50;
const READ_ONLY_TOOLS: [&str; 3] = ["workflow_wait", "agent_output", "agent_list"];
const LARGEST_ARGUMENT: usize = 16 << 20;
/// Well above that, so that a call with too large an argument arrives and its error can name it.
const LARGEST_MESSAGE: usize = 256 << 20;

struct Server {
    harness: Arc<Harness>,
    user: Arc<ClientUser>,
    reply_within: Option<Duration>,
    awaiting_answers: Mutex<Vec<CallAwaitingAnswer>>,
}

#[derive(Debug, thiserror::Error)]
#[error("the MCP session failed: {0}")]
pub struct SessionError(Box<dyn std::error::Error + Send + Sync>);

/// Serves until the client hangs up or `stop` fires, and then stops every run and subagent.
/// A call returns after `reply_within` at the latest, by default a time that suits the client.
pub async fn serve_mcp(
    harness: Arc<Harness>,
    user: Arc<ClientUser>,
    reply_within: Option<Duration>,
    stop: CancellationToken,
) -> Result<(), SessionError> {
    let server = Server { harness: harness.clone(), user, reply_within, awaiting_answers: Mutex::default() };
    let (input, output) = rmcp::transport::io::stdio_pipes();
    let transport = AsyncRwTransport::new_server(input, output).with_max_line_length(LARGEST_MESSAGE);
    let served = match server.serve_with_ct(transport, stop).await {
        Ok(service) => service.waiting().await.map(drop).map_err(|error| SessionError(error.into())),
        Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => Ok(()),
        Err(error) => Err(SessionError(error.into())),
    };
    harness.close().await;
    served
}

impl Server {
    fn tools(&self, call: ClientCall) -> Vec<Arc<dyn Tool>> {
        let call = Arc::new(call);
        let mut tools = self.harness.tools(call.clone(), CancellationToken::new());
        tools.insert(1, Arc::new(WaitTool { harness: self.harness.clone(), call }));
        tools
    }

    fn begin_call(
        &self,
        request: &CallToolRequestParams,
        elicitation: Elicitation,
    ) -> Result<PendingCall, ErrorData> {
        let ((sender, approvals), (shown, work)) = (mpsc::unbounded_channel(), watch::channel(Work::None));
        let tools = self.tools(ClientCall { elicitation, approvals: sender, work: shown });
        let unknown =
            || ErrorData::invalid_params(format!("there is no tool {:?}", headline(&request.name, 80)), None);
        let tool = tools.into_iter().find(|tool| tool.name() == request.name).ok_or_else(unknown)?;
        let only_waits = READ_ONLY_TOOLS.contains(&tool.name());
        if only_waits {
            self.reclaim_questions();
        }
        let arguments = request.arguments.clone().unwrap_or_default();
        let context = self.harness.context.clone();
        let task = tokio::spawn(async move {
            check_sizes(&arguments)?;
            Ok(tool.run(Value::Object(arguments), &context).await?.text)
        });
        Ok(PendingCall { task, work, approvals, only_waits, questions: 0 })
    }

    fn reply_time_for(&self, context: &RequestContext<RoleServer>) -> Duration {
        let client = context.client_info().map(|client| client.name).unwrap_or_default();
        let known = REPLY_SECONDS.iter().find(|(name, _)| client.starts_with(name));
        let usual = Duration::from_secs(known.map_or(USUAL_REPLY_SECONDS, |(_, seconds)| *seconds));
        // The clock cannot add just any time.
        self.reply_within.unwrap_or(usual).min(Duration::from_secs(u32::MAX.into()))
    }
}

fn check_sizes(arguments: &JsonObject) -> Result<(), ToolError> {
    let size_of = |value: &Value| value.as_str().map_or_else(|| value.to_string().len(), str::len);
    match arguments
        .iter()
        .map(|(name, value)| (name, size_of(value)))
        .find(|(_, size)| *size > LARGEST_ARGUMENT)
    {
        None => Ok(()),
        Some((name, size)) => Err(ToolError(format!(
            "`{}` has {size} bytes, and the limit for an argument is {} MiB; put the text in a file, and give its path",
            headline(name, 80),
            LARGEST_ARGUMENT >> 20
        ))),
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().enable_prompts().build())
            .with_server_info(Implementation::new("kinflow", env!("CARGO_PKG_VERSION")))
            .with_instructions(
                "Use `workflow` to fan wide or repeated work (a review of many files, an audit, research) out over \
                 subagents and get one result back. Use `task` for a single job.",
            )
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let (approvals, work) = (mpsc::unbounded_channel().0, watch::Sender::default());
        let describe = |tool: Arc<dyn Tool>| {
            let schema = rmcp::model::object(tool.schema());
            let hints = ToolAnnotations::new().read_only(READ_ONLY_TOOLS.contains(&tool.name()));
            rmcp::model::Tool::new(tool.name().to_owned(), tool.description(), schema).annotate(hints)
        };
        let tools = self.tools(ClientCall { elicitation: Elicitation::Unsupported, approvals, work });
        Ok(ListToolsResult::with_all_items(tools.into_iter().map(describe).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let elicitation = Elicitation::of(&context);
        self.user.reach_by(elicitation.clone());
        let stale =
            || ErrorData::invalid_params("no such call is waiting for an answer; make the call afresh", None);
        let call = match &request.request_state {
            Some(handle) => self.take_answered_call(handle, &request).ok_or_else(stale)?,
            None => self.begin_call(&request, elicitation)?,
        };
        Ok(self.drive_call(call, request, &context).await)
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListPromptsResult, ErrorData> {
        Ok(ListPromptsResult::with_all_items(prompts::list(&self.harness.commands)))
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<GetPromptResponse, ErrorData> {
        prompts::get(&self.harness.commands, &request.name, request.arguments.unwrap_or_default())
            .map(Into::into)
    }
}
