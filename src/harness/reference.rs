//! What the generated reference lists of this module.

use std::sync::Arc;

use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::builtin_commands::BUILTINS;
use super::session::{Approval, Caller, Harness, Proposal};
use crate::agent::tools::Tool;
use crate::agent::{ModelSettings, Router, Simulator};
use crate::run::{EventSink, RunId, Runner};

struct NeverCalls;

impl Caller for NeverCalls {
    fn can_ask(&self) -> bool {
        false
    }

    fn approve<'a>(&'a self, _: &'a Proposal) -> BoxFuture<'a, Approval> {
        unreachable!()
    }

    fn watch_run(&self, _: &RunId, _: &CancellationToken) -> Box<dyn EventSink> {
        unreachable!()
    }
}

/// `workflow` and the tools for subagents.
pub fn tools() -> Vec<Arc<dyn Tool>> {
    let empty = tempfile::tempdir().unwrap();
    let runner = Runner::new(empty.path(), Arc::new(Simulator::default()));
    let router = Router::from_settings(ModelSettings::default(), &|_| None).unwrap();
    Harness::new(runner, router, false).tools(Arc::new(NeverCalls), CancellationToken::new())
}

/// Each with its help.
pub fn slash_commands() -> impl Iterator<Item = (&'static str, &'static str)> {
    BUILTINS.into_iter().map(|(_, name, help)| (name, help))
}
