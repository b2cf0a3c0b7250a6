//! Commands, the tools, `kinflow mcp`, `ask` and `chat`, through the real binary.

#[path = "../common/mod.rs"]
mod common;

mod ask;
mod bench;
mod bundled;
mod chat;
mod commands;
mod jobs;
mod mcp;
mod mcp_questions;
mod real_clients;
mod servers;
mod subagents;
