//! Lends an agent's tools to a CLI: a minimal MCP server on loopback, for one process.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::LENDER;
use super::session::Session;
use crate::agent::Message;
use crate::agent::mcp::split_tool_name;
use crate::agent::tools::{Media, Tool, Toolset};

const LARGEST_HEAD: u64 = 16 << 10;
const LARGEST_BODY: u64 = 64 << 20;
const TIME_TO_ASK: Duration = Duration::from_secs(30);
const KEEP_ALIVE: Duration = Duration::from_secs(10);
const PROTOCOL: &str = "2025-06-18";
/// A request here is answered once the CLI may send its next request to the model.
const HOLD_PATH: &str = "/hold";
const SERVERS_PATH: &str = "/mcp/";

pub(super) struct Lender {
    origin: String,
    /// Other users of the machine can reach the port too.
    pub token: String,
    listener: TcpListener,
    tools: Vec<Arc<dyn Tool>>,
}

/// The server under which a tool is lent, and its name there. An MCP server's tools keep their
/// server's name, so that a model knows them by the same names on every agent.
fn server_and_name(tool: &Arc<dyn Tool>) -> (&str, &str) {
    split_tool_name(tool.name()).unwrap_or((LENDER, tool.name()))
}

impl Lender {
    pub async fn open(tools: impl Iterator<Item = &Arc<dyn Tool>>) -> io::Result<Self> {
        let tools = tools.cloned().collect();
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let mut random = [0; 32];
        getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self {
            origin: format!("http://{}", listener.local_addr()?),
            token: hex::encode(random),
            listener,
            tools,
        })
    }

    /// The address of each server that has tools, by its name.
    pub fn servers(&self) -> BTreeMap<&str, String> {
        let names = self.tools.iter().map(|tool| server_and_name(tool).0);
        names.map(|name| (name, format!("{}{SERVERS_PATH}{name}", self.origin))).collect()
    }

    pub fn hold_url(&self) -> String {
        format!("{}{HOLD_PATH}", self.origin)
    }

    pub fn headers(&self) -> Value {
        json!({"Authorization": format!("Bearer {}", self.token)})
    }

    /// Serves until it is dropped, which abandons the calls in progress.
    pub async fn serve(&self, session: &Session<'_>, toolset: Option<&Toolset>) -> Infallible {
        let mut exchanges = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept() => match accepted {
                    Ok((stream, _)) => exchanges.push(self.exchange(stream, session, toolset)),
                    // Out of file descriptors, most likely.
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                },
                Some(_) = exchanges.next() => {}
            }
        }
    }

    async fn exchange(
        &self,
        mut stream: TcpStream,
        session: &Session<'_>,
        toolset: Option<&Toolset>,
    ) -> io::Result<()> {
        let (server, request) =
            match tokio::time::timeout(TIME_TO_ASK, self.read_request(&mut stream)).await?? {
                Ok((path, _)) if path == HOLD_PATH => {
                    let answer = async {
                        session.before_next_request().await;
                        "{}".to_owned()
                    };
                    return respond_slowly(stream, "application/json", "\n", answer).await;
                }
                Ok((path, request)) if request.get("id").is_some() => {
                    (path.replacen(SERVERS_PATH, "", 1), request)
                }
                other => {
                    let status = other.err().unwrap_or("202 Accepted");
                    let head = format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
                    return stream.write_all(head.as_bytes()).await;
                }
            };
        let answer = async {
            let mut response = json!({"jsonrpc": "2.0", "id": request["id"]});
            match self.answer(&server, &request, session, toolset).await {
                Some(result) => response["result"] = result,
                None => response["error"] = json!({"code": -32601, "message": "no such method"}),
            }
            format!("event: message\ndata: {response}\n\n")
        };
        respond_slowly(stream, "text/event-stream", ": working\n\n", answer).await
    }

    /// The path and the JSON body, or the status to refuse them with.
    async fn read_request(
        &self,
        stream: &mut TcpStream,
    ) -> io::Result<Result<(String, Value), &'static str>> {
        let (mut reader, mut head) = (BufReader::new(stream).take(LARGEST_HEAD), String::new());
        while !head.ends_with("\r\n\r\n") && reader.read_line(&mut head).await? > 0 {}
        let header = |wanted: &str| {
            head.lines()
                .filter_map(|line| line.split_once(':'))
                .find(|(name, _)| name.eq_ignore_ascii_case(wanted))
                .map(|(_, value)| value.trim())
        };
        // Digests are compared, so that the time taken says nothing of the token.
        let token =
            header("authorization").and_then(|value| value.strip_prefix("Bearer ")).unwrap_or_default();
        if Sha256::digest(token) != Sha256::digest(&self.token) {
            return Ok(Err("403 Forbidden"));
        }
        let Some((path, _)) = head.strip_prefix("POST ").and_then(|rest| rest.split_once(' ')) else {
            return Ok(Err("405 Method Not Allowed"));
        };
        let Some(length) = header("content-length")
            .and_then(|length| length.parse().ok())
            .filter(|length| *length <= LARGEST_BODY)
        else {
            return Ok(Err("411 Length Required"));
        };
        let mut body = Vec::new();
        reader.set_limit(length);
        reader.read_to_end(&mut body).await?;
        Ok(serde_json::from_slice(&body).map(|body| (path.to_owned(), body)).map_err(|_| "400 Bad Request"))
    }

    async fn answer(
        &self,
        server: &str,
        request: &Value,
        session: &Session<'_>,
        toolset: Option<&Toolset>,
    ) -> Option<Value> {
        let mut tools = self.tools.iter().filter(|tool| server_and_name(tool).0 == server);
        let parameters = &request["params"];
        Some(match request["method"].as_str()? {
            "initialize" => {
                let server = json!({"name": server, "version": env!("CARGO_PKG_VERSION")});
                json!({"protocolVersion": PROTOCOL, "capabilities": {"tools": {}}, "serverInfo": server})
            }
            "ping" => json!({}),
            "tools/list" => {
                let describe = |tool: &Arc<dyn Tool>| {
                    let hints = json!({"readOnlyHint": tool.runs_together()});
                    json!({"name": server_and_name(tool).1, "description": tool.description(), "inputSchema": tool.schema(), "annotations": hints})
                };
                json!({"tools": tools.map(describe).collect::<Vec<_>>()})
            }
            "tools/call" => {
                let wanted = parameters["name"].as_str()?;
                let name =
                    tools.find(|tool| server_and_name(tool).1 == wanted).map_or(wanted, |tool| tool.name());
                let result = session.call(name, parameters["arguments"].to_string(), toolset?).await;
                let Message::Tool { text, failed, media, .. } = result else { return None };
                let content =
                    [json!({"type": "text", "text": text})].into_iter().chain(media.iter().map(content_of));
                json!({"content": content.collect::<Value>(), "isError": failed})
            }
            _ => return None,
        })
    }
}

fn content_of(media: &Media) -> Value {
    let media_type = media.media_type.as_str();
    match media.media_type.is_picture() {
        true => json!({"type": "image", "mimeType": media_type, "data": media.base64}),
        false => {
            json!({"type": "resource", "resource": {"uri": "kinflow:result", "mimeType": media_type, "blob": media.base64}})
        }
    }
}

/// Sends `filler` until the body is ready, so that a client which waits long does not give up.
async fn respond_slowly(
    mut stream: TcpStream,
    content_type: &str,
    filler: &str,
    body: impl Future<Output = String>,
) -> io::Result<()> {
    let head = format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-type: {content_type}\r\n\r\n");
    stream.write_all(head.as_bytes()).await?;
    let mut body = std::pin::pin!(body);
    loop {
        match tokio::time::timeout(KEEP_ALIVE, &mut body).await {
            Ok(body) => return stream.write_all(body.as_bytes()).await,
            Err(_) => stream.write_all(filler.as_bytes()).await?,
        }
    }
}
