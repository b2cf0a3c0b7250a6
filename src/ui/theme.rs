//! Colours by role, the marks of each status, and what the user has asked to do without.

use std::sync::LazyLock;

use ratatui::style::{Color, Style};
use ratatui::text::Span;

use crate::run::{AgentStatus, Status};

// Only the terminal's own palette is used, so that light and dark themes both work.
pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const MUTED: Style = Style::new().dim();
pub const RUNNING: Style = Style::new().fg(Color::Cyan);
pub const DONE: Style = Style::new().fg(Color::Green);
pub const FAILED: Style = Style::new().fg(Color::LightRed);
pub const WAITING: Style = Style::new().fg(Color::Yellow);
pub const CACHED: Style = Style::new().fg(Color::LightBlue);
pub const ACCENT: Style = Style::new().fg(Color::Magenta);

pub struct Preferences {
    pub has_color: bool,
    pub has_motion: bool,
    pub has_mouse: bool,
}

pub static PREFERENCES: LazyLock<Preferences> = LazyLock::new(|| {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    Preferences {
        has_color: !is_set("NO_COLOR"),
        has_motion: !is_set("NO_MOTION") && !is_set("KINFLOW_REDUCED_MOTION"),
        has_mouse: !is_set("KINFLOW_NO_MOUSE"),
    }
});

/// The room that a view has, and the spinner's frame. A view depends on nothing else but its state.
#[derive(Clone, Copy)]
pub struct Look {
    pub width: usize,
    pub height: usize,
    pub spinner: &'static str,
}

pub fn spinner(ms: u128) -> &'static str {
    const FRAMES: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
    if PREFERENCES.has_motion { FRAMES[(ms / 100 % 10) as usize] } else { "●" }
}

impl Look {
    /// Every status has a mark of its own, so that colour is never the only sign.
    pub fn run_mark(self, status: Status) -> Span<'static> {
        match status {
            Status::Running => Span::styled(self.spinner, RUNNING),
            Status::Waiting => Span::styled("?", WAITING),
            Status::Done => Span::styled("✓", DONE),
            Status::Partial => Span::styled("!", WAITING),
            Status::Paused => Span::styled("‖", WAITING),
            Status::Failed | Status::Error | Status::Interrupted => Span::styled("✗", FAILED),
            Status::Cancelled | Status::Rejected => Span::styled("⊘", MUTED),
        }
    }

    pub fn agent_mark(self, status: AgentStatus) -> Span<'static> {
        match status {
            AgentStatus::Queued => Span::styled("·", MUTED),
            AgentStatus::Replayed => Span::styled("↺", CACHED),
            AgentStatus::Running => self.run_mark(Status::Running),
            AgentStatus::Done => self.run_mark(Status::Done),
            AgentStatus::Failed => self.run_mark(Status::Error),
            AgentStatus::Cancelled => self.run_mark(Status::Cancelled),
        }
    }
}
