//! One running server, over stdio or streamable HTTP.

use std::collections::{BTreeMap, HashMap};
use std::error::Error;
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CallToolResult, CancelledNotificationParam, ClientConfig,
    ClientRequest, Implementation, JsonObject, ProtocolVersion, RequestId, ServerResult,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, PeerRequestOptions, RunningService,
    serve_client_with_lifecycle,
};
use rmcp::transport::streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError};
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport};
use rmcp::{Peer, RoleClient, ServiceError};
use tokio::process::Command;
use tokio::time::timeout;

use super::McpServerConfig;
use super::config::{Transport, Variables};
use super::tool::McpTool;
use crate::agent::program::{StderrTail, find_executable};
use crate::agent::tools::{Supervised, Tool, ToolSettings};
use crate::lock;

const MOST_PAGES_OF_TOOLS: usize = 100;
/// For a server to end by itself once its input is closed.
const TIME_TO_EXIT: Duration = Duration::from_millis(500);
/// A shorter value is more likely a word of the message than a key.
const SHORTEST_SECRET: usize = 8;

type Client = RunningService<RoleClient, ClientConfig>;
type AnyError = Box<dyn Error + Send + Sync>;

pub(super) struct Connection {
    pub server: String,
    peer: Peer<RoleClient>,
    /// Asked for once: the tools of a conversation never change.
    declared_tools: Vec<rmcp::model::Tool>,
    timeout: Duration,
    errors: ErrorContext,
    running: Mutex<Option<(Client, Option<Supervised>)>>,
}

/// What makes a server's failure readable, and safe to show.
#[derive(Default)]
struct ErrorContext {
    stderr: Option<StderrTail>,
    secrets: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum CallError {
    /// The server works, and the model can mend its call.
    #[error("{0}")]
    Refused(String),
    #[error("the MCP server `{server}` gave no answer in {seconds} s (its `timeout`)")]
    TimedOut { server: String, seconds: f64 },
    #[error("the MCP server `{server}` failed: {cause}")]
    Broken { server: String, cause: String },
}

impl Connection {
    pub async fn open(
        server: &str,
        definition: &McpServerConfig,
        workspace: &Path,
        settings: &ToolSettings,
    ) -> Result<Self, String> {
        let mut variables = Variables::new(&|name| std::env::var(name).ok());
        let (mut errors, mut process) = (ErrorContext::default(), None);
        let opening = async {
            let client = match &definition.transport {
                Transport::Stdio { command, args, env, cwd } => {
                    let folder = workspace.join(cwd.as_deref().unwrap_or(Path::new("")));
                    let command = server_command(command, args, env, &folder, &mut variables, settings)?;
                    let child = &mut process.insert(Supervised::spawn(command)?).child;
                    errors.stderr = child.stderr.take().map(StderrTail::follow);
                    handshake(child.stdout.take().zip(child.stdin.take()).ok_or("it has no pipes")?).await?
                }
                Transport::Http { url, headers } => {
                    handshake(http_transport(url, headers, &mut variables)?).await?
                }
            };
            let tools = client.list_all_tools_with_max_pages(MOST_PAGES_OF_TOOLS).await?.items;
            Ok::<_, AnyError>((client, tools))
        };
        let seconds = definition.timeout.as_secs_f64();
        let opened = timeout(definition.timeout, opening).await;
        errors.secrets = variables.used_values;
        match opened
            .unwrap_or_else(|_| Err(format!("it gave no answer in {seconds} s (its `timeout`)").into()))
        {
            Ok((client, declared_tools)) => Ok(Self {
                server: server.to_owned(),
                peer: client.peer().clone(),
                declared_tools,
                timeout: definition.timeout,
                errors,
                running: Mutex::new(Some((client, process))),
            }),
            Err(error) => {
                let mut cause = root_cause(error.as_ref());
                if let Some(process) = &mut process {
                    // Its pipes are closed by now, and on that alone a healthy server exits with 0.
                    let status = timeout(TIME_TO_EXIT, process.child.wait()).await.ok().and_then(Result::ok);
                    if let Some(code) = status.and_then(|status| status.code()).filter(|code| *code != 0) {
                        cause = format!("it exited with status {code}");
                    }
                    let _ = process.stop().await;
                }
                Err(errors.explain(cause).await)
            }
        }
    }

    pub fn tool_names(&self) -> Vec<String> {
        self.declared_tools.iter().map(|tool| tool.name.to_string()).collect()
    }

    pub fn describe_tools(&self) -> String {
        let read_only = self.declared_tools.iter().filter(|tool| super::tool::is_read_only(tool)).count();
        match self.declared_tools.len() {
            1 => format!("1 tool, {read_only} read-only"),
            count => format!("{count} tools, {read_only} read-only"),
        }
    }

    /// `is_granted` gets the server's name and the tool's.
    pub fn tools(self: &Arc<Self>, is_granted: &dyn Fn(&str, &str) -> bool) -> Vec<Arc<dyn Tool>> {
        let granted = self.declared_tools.iter().filter(|tool| is_granted(&self.server, &tool.name));
        McpTool::all(self, granted)
    }

    /// Dropping the future tells the server that the call is cancelled.
    pub async fn call(&self, tool: &str, arguments: JsonObject) -> Result<CallToolResult, CallError> {
        let parameters = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(parameters));
        let options = PeerRequestOptions::with_timeout(self.timeout).reset_timeout_on_progress();
        let answer = async {
            let sent = self.peer.send_cancellable_request(request, options).await?;
            let mut unanswered = CancelOnDrop { peer: &self.peer, request: Some(sent.id.clone()) };
            let answer = sent.await_response().await;
            unanswered.request = None;
            match answer? {
                ServerResult::CallToolResult(result) => Ok(result),
                _ => Err(ServiceError::UnexpectedResponse),
            }
        };
        let server = self.server.clone();
        match answer.await {
            Ok(result) => Ok(result),
            Err(ServiceError::McpError(error)) => Err(CallError::Refused(self.errors.redact(&error.message))),
            Err(ServiceError::ResponseTooLarge { max_line_length }) => Err(CallError::Refused(format!(
                "the result is over {} MiB; ask for less",
                max_line_length >> 20
            ))),
            Err(ServiceError::Timeout { .. }) => {
                Err(CallError::TimedOut { server, seconds: self.timeout.as_secs_f64() })
            }
            Err(error) => {
                Err(CallError::Broken { server, cause: self.errors.explain(root_cause(&error)).await })
            }
        }
    }

    pub async fn close(&self) {
        let Some((mut client, process)) = lock(&self.running).take() else { return };
        let _ = client.close_with_timeout(TIME_TO_EXIT).await;
        if let Some(mut process) = process {
            let _ = timeout(TIME_TO_EXIT, process.child.wait()).await;
            let _ = process.stop().await;
        }
    }
}

fn server_command(
    program: &str,
    args: &[String],
    env: &BTreeMap<String, String>,
    folder: &Path,
    variables: &mut Variables<'_>,
    settings: &ToolSettings,
) -> Result<Command, AnyError> {
    let program = variables.expand(program)?;
    let not_found = || match program.contains(' ') {
        true => format!("there is no program `{program}`; put its arguments in `args`"),
        false => format!("there is no program `{program}`"),
    };
    let mut command = Command::new(find_executable(&program, folder).ok_or_else(not_found)?);
    settings.hide_keys_from(command.as_std_mut());
    for argument in args {
        command.arg(variables.expand(argument)?);
    }
    for (name, value) in env {
        let value = variables.expand(value)?;
        command.env(name, &value);
        variables.used_values.push(value);
    }
    command.current_dir(folder).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    Ok(command)
}

fn http_transport(
    url: &str,
    headers: &BTreeMap<String, String>,
    variables: &mut Variables<'_>,
) -> Result<StreamableHttpClientTransport<reqwest::Client>, AnyError> {
    let url =
        url::Url::parse(&variables.expand(url)?).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("its `url` must be an address that begins with http:// or https://")?;
    let mut sent = HashMap::new();
    for (name, value) in headers {
        let value = variables.expand(value)?;
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(&value).ok());
        let (name, mut encoded) = header.ok_or_else(|| format!("its header {name:?} cannot be sent"))?;
        encoded.set_sensitive(true);
        sent.insert(name, encoded);
        variables.used_values.extend(value.split(' ').next_back().map(String::from));
    }
    variables
        .used_values
        .extend([url.password(), url.query(), Some(url.path())].into_iter().flatten().map(String::from));
    // A redirect would carry the headers to another host.
    let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).build()?;
    let config = StreamableHttpClientTransportConfig::with_uri(url.as_str()).custom_headers(sent);
    Ok(StreamableHttpClientTransport::with_client(client, config))
}

async fn handshake<E: Error + Send + Sync + 'static, A>(
    transport: impl IntoTransport<RoleClient, E, A>,
) -> Result<Client, AnyError> {
    let mut client = ClientConfig::default();
    client.client_info = Implementation::new("kinflow", env!("CARGO_PKG_VERSION"));
    let lifecycle = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::V_2026_07_28],
        legacy_version: None,
    };
    Ok(serve_client_with_lifecycle(client, transport, lifecycle).await?)
}

/// Without the names of the library's types, which its outer errors print.
fn root_cause(error: &(dyn Error + 'static)) -> String {
    if let Some(StreamableHttpError::<reqwest::Error>::Client(error)) = error.downcast_ref() {
        return root_cause(error);
    }
    match error.downcast_ref() {
        Some(ClientInitializeError::TransportError { error, .. }) => root_cause(error),
        Some(ClientInitializeError::LegacyFallbackFailed { fallback, .. }) => root_cause(fallback.as_ref()),
        Some(ClientInitializeError::ConnectionClosed(_)) => "it closed the connection".to_owned(),
        _ => error.source().map_or_else(|| error.to_string(), root_cause),
    }
}

impl ErrorContext {
    async fn explain(&self, cause: String) -> String {
        let said = match &self.stderr {
            Some(stderr) => stderr.text().await,
            None => String::new(),
        };
        self.redact(&if said.is_empty() { cause } else { format!("{cause}. It printed: {said}") })
    }

    fn redact(&self, text: &str) -> String {
        let secrets = self.secrets.iter().filter(|secret| secret.len() >= SHORTEST_SECRET);
        secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "[hidden]"))
    }
}

struct CancelOnDrop<'a> {
    peer: &'a Peer<RoleClient>,
    request: Option<RequestId>,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if let (Some(request), Ok(runtime)) = (self.request.take(), tokio::runtime::Handle::try_current()) {
            let peer = self.peer.clone();
            runtime.spawn(async move {
                peer.notify_cancelled(CancelledNotificationParam::new(Some(request), None)).await
            });
        }
    }
}
