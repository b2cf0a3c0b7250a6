//! What a person sees and is asked. It all goes to standard error.
//!
//! Views are pure functions from a state to `rows`. The `scene` holds what is live, the `stage`
//! runs the thread that draws it, and only `terminal` writes escape codes.

mod approval;
pub(crate) mod card;
mod chat;
mod console;
mod ending;
pub(crate) mod highlight;
mod line_input;
mod panel;
mod progress;
mod question;
mod rows;
mod scene;
mod stage;
mod terminal;
#[cfg(test)]
mod tests;
mod text;
mod theme;
pub(crate) mod watched;

pub use approval::show_warnings;
pub use chat::ChatScreen;
pub use console::Console;
pub use ending::show_ending;
pub use panel::{can_open_panel, open_panel};
pub(crate) use text::{agent_counts, cost, counted, duration, excerpt, safe, safe_line, say, spending};
