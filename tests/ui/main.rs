//! The real binary in a real terminal. These tests need `tmux` and `bash` installed.

mod card;
mod chat;
#[path = "../common/mod.rs"]
mod common;
mod panel;
mod terminal;
