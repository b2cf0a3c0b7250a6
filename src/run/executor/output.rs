//! The checks on a node's output that a schema cannot make.

use std::path::Path;

use crate::agent::{Outcome, Reply, Schema};
use crate::exec::OutputCheck;
use crate::frontend::package::check_packet;

pub fn check(check: &OutputCheck, outcome: &mut Outcome, root: &Path) {
    let (Reply::Text(answer) | Reply::Json(answer)) = &mut outcome.reply else { return };
    let checked = match check {
        OutputCheck::Json => {
            return Schema::compile("{}").iter().for_each(|anything| outcome.hold_to(anything));
        }
        OutputCheck::DecisionPacket => check_packet(answer),
        OutputCheck::Artifact(path) => check_artifact(root, path),
    };
    if let Err(cause) = checked {
        outcome.reply = Reply::SchemaUnmet { cause, raw: std::mem::take(answer) };
    }
}

fn check_artifact(root: &Path, path: &str) -> Result<(), String> {
    let file = root.join(path);
    let is_inside =
        file.canonicalize().is_ok_and(|real| root.canonicalize().is_ok_and(|root| real.starts_with(root)));
    if is_inside && file.symlink_metadata().is_ok_and(|metadata| metadata.is_file()) {
        return Ok(());
    }
    Err(format!("the artifact {path} is not a plain file in the workspace"))
}
