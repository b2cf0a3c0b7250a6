//! How far a step had come, put together from the lines of its transcript.

use std::collections::HashMap;

use super::{StepName, Transcripts};
use crate::agent::tools::FILE_TOOLS;
use crate::agent::tools::Footprint;
use crate::agent::tools::footprint::{FileWrite, ProgressLine};
use crate::agent::{Earlier, Message, ToolCall};

#[derive(Debug, Default)]
pub struct Progress {
    pub own: Earlier,
    pub subagents: HashMap<String, Earlier>,
    /// Over all its attempts.
    pub footprint: Footprint,
    /// Results that the stored lines lack, though their tools had finished, each with its subagent's key.
    pub recovered: Vec<(Option<String>, Message)>,
    /// The writes whose results are not stored, each with the step that was to make it.
    writes: Vec<(StepName, FileWrite)>,
}

impl Progress {
    /// `steps` are one step in the runs that it went on through. None if a line is damaged.
    pub fn read(transcripts: &mut Transcripts, steps: &[StepName]) -> Option<Self> {
        let mut progress = Self::default();
        for step in steps {
            transcripts.lines_of(step)?.into_iter().for_each(|line| progress.add(step, line));
        }
        Some(progress)
    }

    fn add(&mut self, step: &StepName, line: ProgressLine) {
        if let ProgressLine::Message(Message::Tool { text, .. })
        | ProgressLine::SubagentMessage(_, Message::Tool { text, .. }) = &line
        {
            self.writes.retain(|(_, write)| !text.starts_with(&write.report));
        }
        match line {
            ProgressLine::Message(message) => add_message(&mut self.own, message),
            ProgressLine::SubagentMessage(key, message) => {
                add_message(self.subagents.entry(key).or_default(), message)
            }
            ProgressLine::Begun(call) => self.own.begun_calls.push(call),
            ProgressLine::SubagentBegun(key, call) => {
                self.subagents.entry(key).or_default().begun_calls.push(call)
            }
            ProgressLine::Footprint(addition) => drop(self.footprint.merge(addition)),
            ProgressLine::Writing(write) => self.writes.push((step.clone(), write)),
            ProgressLine::StartedAgain(_) => (self.own, self.subagents) = Default::default(),
        }
    }

    pub fn turns(&self) -> usize {
        self.own.cut_off.iter().filter(|message| matches!(message, Message::Assistant(_))).count()
    }

    /// The start of each of its calls that could edit, one a line.
    pub fn editing_calls(&self) -> String {
        const SHOWN_BYTES: usize = 500;
        let messages = self.subagents.values().chain([&self.own]).flat_map(|each| &each.cut_off);
        let calls = messages.filter_map(Message::as_assistant).flat_map(|turn| &turn.calls);
        let edits = calls.filter(|call| FILE_TOOLS.contains(&&*call.name) || call.name == "shell");
        let shown = |call: &ToolCall| {
            format!("{} {}\n", call.name, &call.arguments[..call.arguments.floor_char_boundary(SHOWN_BYTES)])
        };
        edits.map(shown).collect()
    }

    /// Settles the calls of each conversation's last turn. A write that was made gets its result, and
    /// one that was not counts as not begun; any other stays interrupted. A subagent that failed may have been cut off along with
    /// the step, so its call is open again.
    pub fn settle_open_calls(&mut self, was_made: impl Fn(&StepName, &FileWrite) -> Option<bool>) {
        let subagents = self.subagents.iter_mut().map(|(key, conversation)| (Some(key), conversation));
        for (key, conversation) in subagents.chain([(None, &mut self.own)]) {
            let Some((turn, calls)) = last_turn(&conversation.cut_off) else { continue };
            let is_task = |id: &str| calls.iter().any(|call| call.id == id && call.name == "task");
            let mut results = conversation.cut_off.split_off(turn + 1);
            if results.iter().all(|message| matches!(message, Message::Tool { .. })) {
                results.retain(
                    |each| !matches!(each, Message::Tool { call_id, failed: true, .. } if is_task(call_id)),
                );
            }
            for call in &calls {
                let is_begun = conversation.begun_calls.contains(&call.id);
                if !is_begun
                    || !FILE_TOOLS.contains(&call.name.as_str())
                    || result_of(&results, &call.id).is_some()
                {
                    continue;
                }
                let own = self.writes.iter().rev().find(|(_, write)| is_write_of(call, write));
                match own.map(|(step, write)| (was_made(step, write), write)) {
                    Some((None, _)) => {}
                    Some((Some(true), write)) => {
                        let result = Message::tool(&call.id, &write.report, false);
                        results.push(result.clone());
                        self.recovered.push((key.cloned(), result));
                    }
                    _ => conversation.begun_calls.retain(|begun| *begun != call.id),
                }
            }
            conversation.cut_off.append(&mut results);
        }
    }
}

fn add_message(conversation: &mut Earlier, message: Message) {
    match &message {
        // Some servers give the calls of every turn the same ids.
        Message::Assistant(_) => conversation.begun_calls.clear(),
        // A call that was opened again has a second result.
        Message::Tool { call_id, .. } => {
            let messages = &mut conversation.cut_off;
            let results = messages
                .iter()
                .rposition(|each| matches!(each, Message::Assistant(_)))
                .map_or(0, |turn| turn + 1);
            if let Some(index) = result_of(&messages[results..], call_id)
                && matches!(messages[results + index], Message::Tool { failed: true, .. })
            {
                messages.remove(results + index);
            }
        }
        _ => {}
    }
    conversation.cut_off.push(message);
}

fn last_turn(messages: &[Message]) -> Option<(usize, Vec<ToolCall>)> {
    messages.iter().enumerate().rev().find_map(|(index, message)| match message {
        Message::Assistant(turn) => Some((index, turn.calls.clone())),
        _ => None,
    })
}

fn result_of(messages: &[Message], id: &str) -> Option<usize> {
    messages.iter().position(|message| matches!(message, Message::Tool { call_id, .. } if call_id == id))
}

fn is_write_of(call: &ToolCall, write: &FileWrite) -> bool {
    let arguments: serde_json::Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    match ["path", "file_path"].iter().find_map(|name| arguments.get(name)?.as_str()) {
        // Each report names the file as the call did.
        Some(path) => FILE_TOOLS.contains(&call.name.as_str()) && write.report.contains(path),
        None => call.name == "write_plan" && write.change.path.starts_with("plans"),
    }
}
