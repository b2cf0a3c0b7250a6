//! What a person sees and is asked. It all goes to standard error.

mod approval;
mod console;
mod ending;
mod permission;
mod progress;
mod text;

pub use approval::show_warnings;
pub use console::Console;
pub use ending::show_ending;
pub use text::{agent_counts, duration, safe, safe_line, say};
