//! A server's tool as an agent's.

use std::sync::Arc;

use super::connection::Connection;
use crate::agent::tools::Tool;

pub(super) struct McpTool;

pub(super) fn is_read_only(tool: &rmcp::model::Tool) -> bool {
    tool.annotations.as_ref().is_some_and(|hints| hints.read_only_hint == Some(true))
}

impl McpTool {
    pub fn all<'a>(
        _: &Arc<Connection>,
        _: impl Iterator<Item = &'a rmcp::model::Tool>,
    ) -> Vec<Arc<dyn Tool>> {
        Vec::new()
    }
}
