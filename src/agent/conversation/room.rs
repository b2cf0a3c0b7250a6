//! Changes to what is sent of a conversation, once a server has refused it as it was.

use std::time::Duration;

use super::exchange::Exchange;
use crate::agent::message::Preface;
use crate::agent::tools::{Media, ToolError};
use crate::agent::wire::{DROPPED_RESULT, Fault, FaultKind, Feature};
use crate::agent::{Message, Progress, Wire};

const STALE_REASONING: &[&str] = &[
    "signature",
    "`thinking`",
    "thinking block",
    "different conversation",
    "encrypted",
    "of type 'reasoning'",
];
const PICTURES: &[&str] = &["image", "vision", "multimodal", "multi-modal"];
const PDFS: &[&str] = &["pdf", "document", "file", "content[].type"];

impl Exchange<'_> {
    /// Leaves out what `fault` objects to. False if nothing is left that it could mean.
    pub(super) fn make_acceptable(&mut self, fault: &Fault, preface: &Preface) -> bool {
        match fault.kind {
            FaultKind::ContextFull => self.drop_old_results(preface),
            FaultKind::Rejected if fault.names(STALE_REASONING) && self.sends_reasoning(preface) => {
                self.is_reasoning_void = true;
                true
            }
            FaultKind::Rejected | FaultKind::NotFound => {
                (fault.names(PICTURES) && self.drop_media(Feature::Pictures, fault))
                    || (fault.names(PDFS) && self.drop_media(Feature::Pdfs, fault))
            }
            _ => false,
        }
    }

    /// Stops sending the older half, by size, of the tool results.
    fn drop_old_results(&mut self, preface: &Preface) -> bool {
        let size = |(index, message): (usize, &Message)| match message {
            Message::Tool { text, media, .. } if text.len() > DROPPED_RESULT.len() || !media.is_empty() => {
                Some((index, text.len() + media.iter().map(|media| media.base64.len()).sum::<usize>()))
            }
            _ => None,
        };
        let sizes: Vec<_> = self
            .conversation
            .messages
            .iter()
            .enumerate()
            .skip(self.dropped_before)
            .filter_map(size)
            .collect();
        if sizes.is_empty() {
            return false;
        }
        let mut to_drop = sizes.iter().map(|(_, size)| size).sum::<usize>() / 2;
        // The newest is the one that the model is about to use, so it goes last and alone.
        for (index, size) in sizes.iter().take((sizes.len() - 1).max(1)) {
            self.dropped_before = index + 1;
            to_drop = to_drop.saturating_sub(*size);
            if to_drop == 0 {
                break;
            }
        }
        // Claude's reasoning is bound to the text before it. Other providers insist on having theirs back.
        self.is_reasoning_void |= preface.wire == Wire::Messages || self.model.contains("claude");
        let cause = "the context is full, so old tool results are dropped";
        self.turn_context.supervisor.report(Progress::Waiting { delay: Duration::ZERO, cause });
        true
    }

    /// Turns the newest results that hold this kind of file into errors.
    fn drop_media(&mut self, kind: Feature, fault: &Fault) -> bool {
        let is_unsupported = fault.says(&["support", "unknown variant", "multimodal", "multi-modal"]);
        let error = if is_unsupported {
            unsupported(kind)
        } else {
            ToolError(format!("the model's server refused the file: {}", fault.message))
        };
        let mut has_dropped = false;
        for message in self.conversation.messages.iter_mut().skip(self.dropped_before).rev() {
            match message {
                Message::Tool { call_id, media, .. }
                    if media.iter().any(|media| feature_for(media) == kind) =>
                {
                    *message = Message::tool(call_id.clone(), error.clone().into_text(), true);
                    has_dropped = true;
                }
                Message::Assistant(_) if has_dropped && !is_unsupported => break,
                _ => {}
            }
        }
        if has_dropped && is_unsupported {
            self.endpoint.remove_feature(&self.model, kind);
        }
        has_dropped
    }

    /// A tool's result, or an error in its place if it holds a file that the model is known not to take.
    pub(super) fn readable(&self, result: Message) -> Message {
        let Message::Tool { call_id, media, .. } = &result else { return result };
        match media.iter().map(feature_for).find(|kind| !self.endpoint.abilities(&self.model).has(*kind)) {
            Some(kind) => Message::tool(call_id, unsupported(kind).into_text(), true),
            None => result,
        }
    }
}

fn feature_for(media: &Media) -> Feature {
    if media.media_type.is_picture() { Feature::Pictures } else { Feature::Pdfs }
}

fn unsupported(kind: Feature) -> ToolError {
    let files = if kind == Feature::Pictures { "pictures" } else { "PDFs" };
    ToolError(format!(
        "this model takes no {files}, so you cannot see this file; say so if the task needs it"
    ))
}
