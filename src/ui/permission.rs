//! Shows what an agent wants to do, and asks whether it may.

use futures::future::BoxFuture;

use super::{Console, safe_line, say};
use crate::agent::tools::{Approver, Decision, PermissionRequest};

impl Approver for Console {
    fn ask<'a>(&'a self, request: &'a PermissionRequest) -> BoxFuture<'a, Decision> {
        Box::pin(async move {
            say(&format!("\n{}:\n{}", safe_line(&request.title()), request.detail().trim_end()));
            if self.confirm("Allow it?").await { Decision::Allow } else { Decision::Refuse }
        })
    }
}
