//! Takes the terminal, and gives it back on every way out: a return, a panic or a signal.
//!
//! crossterm's raw mode is not used, because a signal handler could not undo it: it takes a lock.

use std::fs::File;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Once, OnceLock};

use libc::{SIG_DFL, c_int, sighandler_t};
use rustix::termios::{
    InputModes, LocalModes, OptionalActions, SpecialCodeIndex, Termios, tcgetattr, tcsetattr,
};

/// Erases from the cursor's row down. It steps aside first, because tmux answers an erase from
/// the top left corner by pushing the whole screen into its history.
pub const ERASE_DOWN: &str = "\r\x1b[2K\x1b[C\x1b[J\r";
pub const MOUSE_ON: &str = "\x1b[?1002h\x1b[?1006h";
pub const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1002l";
const HIDE_CURSOR_AND_MARK_PASTES: &str = "\x1b[?25l\x1b[?2004h";
pub const SHOW_CURSOR_AND_UNMARK_PASTES: &str = "\x1b[?2004l\x1b[?25h";

/// Those that end or stop the process, where nothing else handles them.
const SIGNALS: [c_int; 6] =
    [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGABRT, libc::SIGTERM, libc::SIGTSTP];

static ORIGINAL: OnceLock<Option<(File, Termios)>> = OnceLock::new();
static IS_HELD: AtomicBool = AtomicBool::new(false);
static IS_ON_ALTERNATE_SCREEN: AtomicBool = AtomicBool::new(false);

pub fn is_held() -> bool {
    IS_HELD.load(SeqCst)
}

fn arrange_restoration(keyboard: Option<&File>) {
    static PANIC_HOOK: Once = Once::new();
    PANIC_HOOK.call_once(|| {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            restore();
            report(panic);
        }));
    });
    ORIGINAL.get_or_init(|| Some((keyboard?.try_clone().ok()?, tcgetattr(keyboard?).ok()?)));
    replace_handlers(SIG_DFL, restore_and_raise as *const () as sighandler_t);
    IS_HELD.store(true, SeqCst);
}

/// From here on, keys arrive one by one and are not echoed, Ctrl-C among them.
pub fn take(keyboard: Option<&File>) {
    arrange_restoration(keyboard);
    if let Some(Some((keyboard, original))) = ORIGINAL.get() {
        let mut raw = original.clone();
        raw.local_modes -= LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG | LocalModes::IEXTEN;
        raw.input_modes -= InputModes::IXON;
        raw.special_codes[SpecialCodeIndex::VMIN] = 1;
        raw.special_codes[SpecialCodeIndex::VTIME] = 0;
        let _ = tcsetattr(keyboard, OptionalActions::Now, &raw);
        write(HIDE_CURSOR_AND_MARK_PASTES);
    }
}

pub fn give_back() {
    restore();
    // tokio calls the handler that it replaces, so ours must not be there when it comes.
    replace_handlers(restore_and_raise as *const () as sighandler_t, SIG_DFL);
}

pub fn use_alternate_screen(is_wanted: bool) {
    if IS_ON_ALTERNATE_SCREEN.swap(is_wanted, SeqCst) != is_wanted {
        write(if is_wanted { "\x1b[?1049h" } else { "\x1b[?1049l" });
    }
}

/// Safe in a signal handler: it takes no lock and allocates nothing.
fn restore() {
    if IS_HELD.swap(false, SeqCst) {
        use_alternate_screen(false);
        [ERASE_DOWN, MOUSE_OFF, SHOW_CURSOR_AND_UNMARK_PASTES].into_iter().for_each(write);
        if let Some(Some((keyboard, original))) = ORIGINAL.get() {
            let _ = tcsetattr(keyboard, OptionalActions::Now, original);
        }
    }
}

fn write(codes: &str) {
    let _ = rustix::io::write(std::io::stderr(), codes.as_bytes());
}

#[allow(unsafe_code)]
extern "C" fn restore_and_raise(signal: c_int) {
    restore();
    // SAFETY: both calls are async-signal-safe. The signal takes its default effect on return.
    unsafe {
        libc::signal(signal, SIG_DFL);
        libc::raise(signal);
    }
}

#[allow(unsafe_code)]
fn replace_handlers(old: sighandler_t, new: sighandler_t) {
    for signal in SIGNALS {
        // SAFETY: zeros are a valid `sigaction`, and `new` is the default or `restore_and_raise`.
        unsafe {
            let mut current: libc::sigaction = std::mem::zeroed();
            if libc::sigaction(signal, std::ptr::null(), &mut current) == 0 && current.sa_sigaction == old {
                libc::signal(signal, new);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// It runs itself again as a child, since the modes and the hook belong to the whole process.
    #[test]
    fn a_panic_restores_the_terminal_before_its_message() {
        // An argument, since this binary drops unknown variables as it starts. It matches no test.
        const IS_CHILD: &str = "is-the-child";
        if std::env::args().any(|argument| argument == IS_CHILD) {
            take(None);
            use_alternate_screen(true);
            panic!("on purpose");
        }
        let mut child = std::process::Command::new(std::env::current_exe().unwrap());
        child.args(["a_panic_restores_the_terminal", IS_CHILD, "--nocapture"]).env_clear();
        let written = String::from_utf8(child.output().unwrap().stderr).unwrap();
        let (before, _) = written.split_once("on purpose").unwrap();
        assert!(
            before.contains("\x1b[?1049l") && before.contains(SHOW_CURSOR_AND_UNMARK_PASTES),
            "{written:?}"
        );
    }
}
