//! What the user did, in the few terms that the views care about.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEventKind};
use rustix::io::ioctl_fionread;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Key {
    Char(char),
    Control(char),
    Paste(String),
    Enter,
    Escape,
    Tab,
    Backspace,
    Up,
    Down,
    Left,
    Right,
    PageUp,
    PageDown,
    Home,
    End,
    /// So many rows below the cursor, which rests on the first live row.
    Click(usize),
    /// The wheel, a drag, or a click elsewhere: the user wants the terminal's own use of the mouse.
    OtherMouse,
}

/// Waits for a key for at most `patience`, and returns all that have come. It fails once the
/// terminal is gone.
///
/// crossterm reads a terminal that has hung up in an endless loop, so the waiting is done here.
pub fn read_keys(keyboard: &File, patience: Duration) -> io::Result<Vec<Key>> {
    const NAP: Duration = Duration::from_millis(10);
    let deadline = Instant::now() + patience;
    loop {
        std::thread::sleep(NAP);
        if ioctl_fionread(keyboard)? > 0 || Instant::now() >= deadline {
            break;
        }
    }
    let mut keys = Vec::new();
    while ioctl_fionread(keyboard).is_ok() && event::poll(Duration::ZERO)? {
        keys.extend(match event::read()? {
            Event::Key(key) => pressed(key),
            Event::Paste(text) => Some(Key::Paste(text.replace("\r\n", "\n").replace('\r', "\n"))),
            Event::Mouse(mouse) => match mouse.kind {
                MouseEventKind::Down(MouseButton::Left) => None,
                MouseEventKind::Up(MouseButton::Left) => Some(clicked(mouse.row)),
                _ => Some(Key::OtherMouse),
            },
            _ => None,
        });
    }
    Ok(keys)
}

fn clicked(row: u16) -> Key {
    // crossterm asks for the position on standard output. Where that is a pipe, any click counts.
    let cursor = io::stdout().is_terminal().then(crossterm::cursor::position).and_then(Result::ok);
    let below = row.checked_sub(cursor.map_or(row, |(_, top)| top));
    below.map_or(Key::OtherMouse, |below| Key::Click(below.into()))
}

fn pressed(key: KeyEvent) -> Option<Key> {
    Some(match key.code {
        KeyCode::Char(letter) if key.modifiers.contains(KeyModifiers::CONTROL) => Key::Control(letter),
        KeyCode::Char(letter) => Key::Char(letter),
        KeyCode::Enter => Key::Enter,
        KeyCode::Esc => Key::Escape,
        KeyCode::Tab | KeyCode::BackTab => Key::Tab,
        KeyCode::Backspace => Key::Backspace,
        KeyCode::Up => Key::Up,
        KeyCode::Down => Key::Down,
        KeyCode::Left => Key::Left,
        KeyCode::Right => Key::Right,
        KeyCode::PageUp => Key::PageUp,
        KeyCode::PageDown => Key::PageDown,
        KeyCode::Home => Key::Home,
        KeyCode::End => Key::End,
        _ => return None,
    })
}
