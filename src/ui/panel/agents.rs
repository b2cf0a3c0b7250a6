//! The panel of a chat's subagents.

use super::runs_view::pointer;
use super::{Cursor, Page, Panel, Reaction, above_footer, footer, pages};
use crate::harness::{SubagentRow, SubagentStatus, Subagents};
use crate::ui::chat::view::{task_call, task_effort, task_mark};
use crate::ui::rows::{Row, beside, column, facts, fit, joined, muted, row, rule, styled};
use crate::ui::terminal::Key;
use crate::ui::text::{counted, tokens};
use crate::ui::theme::{FAILED, Look, PLAIN, STRONG};

pub struct AgentsPanel {
    subagents: Subagents,
    /// As last drawn, so that a key acts on what the user saw.
    rows: Vec<SubagentRow>,
    cursor: Cursor,
    transcript: Option<Page>,
}

impl AgentsPanel {
    pub fn new(subagents: Subagents) -> Self {
        let rows = subagents.rows();
        Self { cursor: Cursor::at(rows.len().saturating_sub(1)), subagents, rows, transcript: None }
    }
}

impl Panel for AgentsPanel {
    fn draw(&mut self, look: Look) -> Vec<Row> {
        self.rows = self.subagents.rows();
        let Some((page, agent)) = self.transcript.as_mut().zip(self.rows.get(self.cursor.index)) else {
            return list(&self.rows, &mut self.cursor, look);
        };
        page.fill(look.width, agent.status == SubagentStatus::Running, |width| {
            pages::transcript(&self.subagents.transcript(&agent.id), None, width)
        });
        let title = row![
            task_mark(agent.status, look),
            " ",
            styled(&agent.id, STRONG),
            muted(format!(" · {}", agent.title))
        ];
        page.draw(title, footer(None, &[("↑↓", "scroll"), ("esc", "back")], look), look)
    }

    fn press(&mut self, key: Key) -> Reaction {
        if let Some(mut page) = self.transcript.take() {
            self.transcript = page.press(&key).then_some(page);
            return Reaction::Stay;
        }
        match (key, self.rows.get(self.cursor.index)) {
            (Key::Escape | Key::Char('q') | Key::Control('o'), _) => return Reaction::Close,
            (Key::Enter | Key::Right | Key::Char('o'), Some(_)) => self.transcript = Some(Page::default()),
            (Key::Char('x'), Some(agent)) if agent.status == SubagentStatus::Running => {
                self.subagents.kill(&agent.id)
            }
            (Key::Char('x'), Some(agent)) => self.subagents.dismiss(&agent.id),
            (key, _) => self.cursor.press(&key, self.rows.len()),
        }
        Reaction::Stay
    }
}

pub fn list(agents: &[SubagentRow], cursor: &mut Cursor, look: Look) -> Vec<Row> {
    let count = muted(format!(" · {}", counted(agents.len() as u64, "agent")));
    let mut rows = vec![rule(row![styled("Subagents", STRONG), count], look.width)];
    let window = cursor.window(agents.len(), (look.height / 3).max(1));
    let Some(selected) = agents.get(cursor.index) else {
        rows.push(row![muted("   The model has started none.")]);
        return above_footer(rows, footer(None, &[("esc", "close")], look), look.height);
    };
    rows.extend(window.map(|index| {
        let row = joined([pointer(index == cursor.index, true), summary(&agents[index], look)]);
        fit(row, look.width)
    }));
    let removal = if selected.status == SubagentStatus::Running { "kill" } else { "dismiss" };
    let footer =
        footer(None, &[("↑↓", "pick"), ("enter", "transcript"), ("x", removal), ("esc", "close")], look);
    rows.extend([Row::default(), rule(row![styled(&selected.id, STRONG)], look.width)]);
    let height = look.height.saturating_sub(rows.len() + footer.len());
    let inner = Look { width: look.width.saturating_sub(3), height, ..look };
    rows.extend(beside(row!["   "], activity(selected, inner)));
    above_footer(rows, footer, look.height)
}

fn summary(agent: &SubagentRow, look: Look) -> Row {
    let mark = task_mark(agent.status, look);
    let nesting = "  ".repeat(agent.depth.saturating_sub(1) as usize);
    let mut cells = vec![column(row![mark.clone(), format!(" {nesting}{}", agent.id)], 15)];
    if look.width >= 72 {
        cells.push(column(row![styled(agent.status.as_str(), mark.style)], 9));
        cells.push(column(
            row![muted(if agent.is_background { "bg " } else { "fg " }), agent.profile.clone()],
            16,
        ));
        cells.push(column(row![muted(task_effort(agent))], 20));
    }
    joined(cells.into_iter().chain([row![agent.title.clone()]]))
}

/// The latest calls, each with how it went, and the last thing that the agent said.
fn activity(agent: &SubagentRow, look: Look) -> Vec<Row> {
    let about = [
        Some(agent.status.as_str().into()),
        Some(agent.profile.clone()),
        Some(task_effort(agent)),
        tokens(agent.usage),
    ];
    let mut rows = facts(about.into_iter().flatten().map(muted), look.width);
    let said =
        Some(&agent.last_line).filter(|line| !line.is_empty()).map(|line| row!["● ", styled(line, PLAIN)]);
    let ending: Vec<Row> = said
        .into_iter()
        .chain(agent.cause.iter().map(|cause| row![styled(format!("✗ {cause}"), FAILED)]))
        .collect();
    let room = look.height.saturating_sub(rows.len() + ending.len());
    let latest = &agent.tool_calls[agent.tool_calls.len().saturating_sub(room)..];
    rows.extend(latest.iter().map(|call| task_call(agent, call, look)));
    rows.into_iter().chain(ending).map(|row| fit(row, look.width)).collect()
}
