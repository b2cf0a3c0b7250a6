//! Lends built-in tools to a CLI: the least of an MCP server, on loopback, for one agent.

use std::convert::Infallible;
use std::io::{self, Read};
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
use crate::agent::tools::Tool;

const LARGEST_HEAD: u64 = 16 << 10;
const LARGEST_BODY: u64 = 64 << 20;
const TIME_TO_ASK: Duration = Duration::from_secs(30);
const KEEP_ALIVE: Duration = Duration::from_secs(10);
const PROTOCOL: &str = "2025-06-18";

pub(super) struct Lender {
    pub url: String,
    /// Other users of the machine can reach the port too.
    pub token: String,
    listener: TcpListener,
    tools: Vec<Arc<dyn Tool>>,
}

impl Lender {
    pub async fn open(tools: Vec<Arc<dyn Tool>>) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let mut random = [0; 32];
        std::fs::File::open("/dev/urandom")?.read_exact(&mut random)?;
        Ok(Self {
            url: format!("http://{}/mcp", listener.local_addr()?),
            token: hex::encode(random),
            listener,
            tools,
        })
    }

    /// Serves until it is dropped, which abandons the calls in progress.
    pub async fn serve(&self, session: &Session<'_>) -> Infallible {
        let mut exchanges = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept() => match accepted {
                    Ok((stream, _)) => exchanges.push(self.exchange(stream, session)),
                    // Out of file descriptors, most likely.
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                },
                Some(_) = exchanges.next() => {}
            }
        }
    }

    async fn exchange(&self, mut stream: TcpStream, session: &Session<'_>) -> io::Result<()> {
        let request = match tokio::time::timeout(TIME_TO_ASK, self.read_request(&mut stream)).await?? {
            Ok(request) if request.get("id").is_some() => request,
            other => {
                let status = other.err().unwrap_or("202 Accepted");
                return stream
                    .write_all(
                        format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n")
                            .as_bytes(),
                    )
                    .await;
            }
        };
        // A stream, so that a client which waits for a long call keeps hearing from us.
        stream
            .write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-type: text/event-stream\r\n\r\n")
            .await?;
        let mut answering = std::pin::pin!(self.answer(&request, session));
        let response = loop {
            match tokio::time::timeout(KEEP_ALIVE, &mut answering).await {
                Ok(Some(result)) => break json!({"jsonrpc": "2.0", "id": request["id"], "result": result}),
                Ok(None) => {
                    break json!({"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32601, "message": "no such method"}});
                }
                Err(_) => stream.write_all(b": working\n\n").await?,
            }
        };
        stream.write_all(format!("event: message\ndata: {response}\n\n").as_bytes()).await
    }

    /// The JSON-RPC message, or the status to refuse it with.
    async fn read_request(&self, stream: &mut TcpStream) -> io::Result<Result<Value, &'static str>> {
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
        if !head.starts_with("POST ") {
            return Ok(Err("405 Method Not Allowed"));
        }
        let Some(length) = header("content-length")
            .and_then(|length| length.parse().ok())
            .filter(|length| *length <= LARGEST_BODY)
        else {
            return Ok(Err("411 Length Required"));
        };
        let mut body = Vec::new();
        reader.set_limit(length);
        reader.read_to_end(&mut body).await?;
        Ok(serde_json::from_slice(&body).map_err(|_| "400 Bad Request"))
    }

    async fn answer(&self, request: &Value, session: &Session<'_>) -> Option<Value> {
        let parameters = &request["params"];
        Some(match request["method"].as_str()? {
            "initialize" => {
                let server = json!({"name": LENDER, "version": env!("CARGO_PKG_VERSION")});
                json!({"protocolVersion": PROTOCOL, "capabilities": {"tools": {}}, "serverInfo": server})
            }
            "ping" => json!({}),
            "tools/list" => {
                let describe = |tool: &Arc<dyn Tool>| {
                    let hints = json!({"readOnlyHint": tool.runs_together()});
                    json!({"name": tool.name(), "description": tool.description(), "inputSchema": tool.schema(), "annotations": hints})
                };
                json!({"tools": self.tools.iter().map(describe).collect::<Vec<_>>()})
            }
            "tools/call" => {
                let (text, failed) = session
                    .call(parameters["name"].as_str()?, parameters["arguments"].to_string(), &self.tools)
                    .await;
                json!({"content": [{"type": "text", "text": text}], "isError": failed})
            }
            _ => return None,
        })
    }
}
