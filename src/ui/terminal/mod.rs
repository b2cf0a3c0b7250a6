//! The terminal on standard error: its modes, its keys, and the bytes that draw on it.

mod keys;
mod modes;
mod surface;

use std::io::{self, IsTerminal, Write};

pub use keys::{Key, read_keys};
pub use surface::{Surface, encode};

/// If standard error is closed, there is nobody left to tell.
pub fn write(bytes: &[u8]) {
    let _ = io::stderr().write_all(bytes);
}

pub fn can_draw() -> bool {
    io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

/// False in a background job, which must not draw over the shell's prompt.
pub fn is_in_foreground() -> bool {
    rustix::termios::tcgetpgrp(io::stderr()).map_or(true, |group| group == rustix::process::getpgrp())
}

/// Columns and rows. A terminal that was never given a size reports zeros.
pub fn size() -> (u16, u16) {
    match rustix::termios::tcgetwinsize(io::stderr()) {
        Ok(size) if size.ws_col > 0 && size.ws_row > 0 => (size.ws_col, size.ws_row),
        _ => (80, 24),
    }
}
