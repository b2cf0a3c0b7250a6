//! The tools and the saved commands, served over MCP on standard input and output.

mod call;
mod flight;
mod user;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, GetPromptRequestParams, GetPromptResponse, GetPromptResult,
    Implementation, ListPromptsResult, ListToolsResult, PaginatedRequestParams, Prompt, PromptArgument,
    PromptMessage, Role, ServerCapabilities, ServerConfig, ToolAnnotations,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use self::call::{ClientCall, WaitTool, Work};
use self::flight::{Flight, Parked};
use self::user::Asking;
use super::{CommandKind, Harness};
use crate::agent::tools::Tool;

pub use user::ClientUser;

/// How long a call may take, by the start of the client's name. Each is below the client's own
/// limit, and as long as that allows, since every further call costs a model's turn.
const PATIENCE: [(&str, u64); 2] = [("claude-code", 600), ("codex", 280)];
const USUAL_PATIENCE: u64 = 50;
const TOOLS_THAT_ONLY_LOOK: [&str; 3] = ["workflow_wait", "agent_output", "agent_list"];

struct Server {
    harness: Arc<Harness>,
    user: Arc<ClientUser>,
    patience: Option<Duration>,
    parked: Mutex<Vec<Parked>>,
}

/// Serves until the client hangs up or `stop` fires, and then stops every run and subagent.
/// A call returns after `patience` at the latest, by default a time that suits the client.
pub async fn serve_mcp(
    harness: Arc<Harness>,
    user: Arc<ClientUser>,
    patience: Option<Duration>,
    stop: CancellationToken,
) -> Result<(), String> {
    let server = Server { harness: harness.clone(), user, patience, parked: Mutex::default() };
    let served = match server.serve_with_ct(rmcp::transport::io::stdio_pipes(), stop).await {
        Ok(service) => service.waiting().await.map(drop).map_err(|error| error.to_string()),
        Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => Ok(()),
        Err(error) => Err(error.to_string()),
    };
    harness.close().await;
    served.map_err(|cause| format!("the MCP session failed: {cause}"))
}

impl Server {
    fn tools(&self, call: ClientCall) -> Vec<Arc<dyn Tool>> {
        let call = Arc::new(call);
        let mut tools = self.harness.tools(call.clone(), CancellationToken::new());
        tools.insert(1, Arc::new(WaitTool { store: self.harness.runner.store(), call }));
        tools
    }

    fn take_off(&self, request: &CallToolRequestParams, asking: Asking) -> Result<Flight, ErrorData> {
        let ((sender, approvals), (shown, work)) = (mpsc::unbounded_channel(), watch::channel(Work::None));
        let tools = self.tools(ClientCall { asking, approvals: sender, work: shown });
        let unknown = || ErrorData::invalid_params(format!("there is no tool {:?}", request.name), None);
        let tool = tools.into_iter().find(|tool| tool.name() == request.name).ok_or_else(unknown)?;
        let only_waits = TOOLS_THAT_ONLY_LOOK.contains(&tool.name());
        if only_waits {
            self.reclaim_questions();
        }
        let arguments = Value::Object(request.arguments.clone().unwrap_or_default());
        let context = self.harness.context.clone();
        let task = tokio::spawn(async move { tool.call(arguments, &context).await });
        Ok(Flight { task, work, approvals, only_waits, questions: 0 })
    }

    fn patience_of(&self, context: &RequestContext<RoleServer>) -> Duration {
        let client = context.client_info().map(|client| client.name).unwrap_or_default();
        let known = PATIENCE.iter().find(|(name, _)| client.starts_with(name));
        let usual = Duration::from_secs(known.map_or(USUAL_PATIENCE, |(_, seconds)| *seconds));
        // The clock cannot add just any time.
        self.patience.unwrap_or(usual).min(Duration::from_secs(u32::MAX.into()))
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
            let hints = ToolAnnotations::new().read_only(TOOLS_THAT_ONLY_LOOK.contains(&tool.name()));
            rmcp::model::Tool::new(tool.name().to_owned(), tool.description(), schema).annotate(hints)
        };
        let tools = self.tools(ClientCall { asking: Asking::Never, approvals, work });
        Ok(ListToolsResult::with_all_items(tools.into_iter().map(describe).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let asking = Asking::of(&context);
        self.user.reach_by(asking.clone());
        let stale =
            || ErrorData::invalid_params("no such call is waiting for an answer; make the call afresh", None);
        let flight = match &request.request_state {
            Some(handle) => self.unpark(handle, &request).ok_or_else(stale)?,
            None => self.take_off(&request, asking)?,
        };
        Ok(self.carry(flight, request, &context).await)
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListPromptsResult, ErrorData> {
        let prompts = self.harness.commands.all().into_iter().filter_map(|found| {
            let text =
                PromptArgument::new("args").with_description("The text to run it on").with_required(false);
            Some(Prompt::new(found.name, Some(found.command.ok()?.description), Some(vec![text])))
        });
        Ok(ListPromptsResult::with_all_items(prompts.collect()))
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<GetPromptResponse, ErrorData> {
        let name = &request.name;
        let found = self.harness.commands.find(name).ok_or_else(|| format!("there is no command {name:?}"));
        let command =
            found.and_then(|found| found.command).map_err(|why| ErrorData::invalid_params(why, None))?;
        let text =
            request.arguments.as_ref().and_then(|given| given.get("args")?.as_str()).unwrap_or_default();
        let message = match command.kind {
            CommandKind::Prompt => command.prompt_with(text),
            // By name, so that the model need not copy the script and cannot change it.
            CommandKind::Workflow => format!(
                "Call kinflow's workflow tool with exactly these arguments, and show me its result in full:\n{}",
                json!({"script": format!("/{name}"), "args": text})
            ),
        };
        let result = GetPromptResult::new(vec![PromptMessage::new_text(Role::User, message)]);
        Ok(result.with_description(command.description).into())
    }
}
