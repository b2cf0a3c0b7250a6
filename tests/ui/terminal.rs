//! A tmux server of the test's own, with a shell in a sandbox.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::common::mock_model::{MockModel, Response};
use crate::common::{Sandbox, Started, eventually, script};

pub struct Terminal {
    pub sandbox: Sandbox,
    pub model: MockModel,
    is_released: Arc<AtomicBool>,
}

/// A prompt that has the model call a tool.
pub fn call(tool: &str, arguments: serde_json::Value) -> String {
    format!("call {tool} {arguments}")
}

impl Terminal {
    /// The model answers by the first word of the latest prompt:
    /// `hold` greps and then waits for [`Self::release`], `fail` and `limit` are refused,
    /// `later` waits likewise before the rest, `call` calls a tool, `draft` answers with a script whose
    /// one agent has the rest as its prompt, and anything else is echoed.
    pub fn new(columns: u16, rows: u16) -> Self {
        let is_released = Arc::new(AtomicBool::new(false));
        let released = is_released.clone();
        let model = MockModel::start(move |seen| {
            let prompt = seen.user_texts().pop().unwrap_or_default();
            let prompt = prompt.lines().next().unwrap_or_default();
            let wait = || {
                while !released.load(SeqCst) {
                    std::thread::sleep(Duration::from_millis(10));
                }
            };
            let prompt = prompt.strip_prefix("later ").inspect(|_| wait()).unwrap_or(prompt);
            let is_first = seen.body["messages"].as_array().unwrap().last().unwrap()["role"] == "user";
            match prompt.splitn(3, ' ').collect::<Vec<_>>()[..] {
                ["fail", ..] => Response::status(400, "out of order"),
                ["limit", ..] => Response::status(429, "slow down").header("retry-after", "50"),
                ["hold", ..] if is_first => Response::call("grep", json!({"pattern": "needle"})),
                ["hold", ..] => {
                    wait();
                    Response::text("released")
                }
                ["call", tool, arguments] if is_first => Response::call(tool, arguments),
                ["draft", ..] if is_first => Response::call("ls", json!({})),
                ["draft", prompt] => Response::text(script(&format!("return await agent({prompt:?})"))),
                ["call", ..] => Response::text("called it"),
                _ => Response::text(format!("re: {prompt}")),
            }
        });
        let terminal = Self { sandbox: Sandbox::new(), model, is_released };
        let [columns, rows] = [columns, rows].map(|size| size.to_string());
        terminal.sandbox.write(
            "../shellrc",
            format!(
                r#"PS1='$ '; unset HISTFILE; model="{}"
                k() {{
                    stty -g > ../before
                    sh -c 'echo $$ > ../pid; exec "$0" "$@"' '{}' "$@"
                    code=$?; stty -g > ../after; echo "exit=$code"
                }}
                ulimit -c 0; echo ready"#,
                terminal.model.flags("openai").join(" "),
                env!("CARGO_BIN_EXE_kinflow"),
            ),
        );
        // Without line editing, the shell neither changes the terminal's modes nor repairs them.
        terminal.tmux(&["new", "-d", "-x", &columns, "-y", &rows, "bash --noediting --rcfile ../shellrc"]);
        terminal.wait_for("ready");
        terminal
    }

    pub fn tmux(&self, words: &[&str]) -> String {
        let mut command = self.sandbox.program("tmux");
        command.env("LANG", "C.UTF-8").args(["-u", "-f", "/dev/null", "-S"]).arg(self.sandbox.home.join("s"));
        Started::new(command.args(words)).finish().stdout
    }

    pub fn release(&self) {
        self.is_released.store(true, SeqCst);
    }

    /// Types a line. In the shell, `k` is kinflow, and `$model` has the flags for the model.
    pub fn enter(&self, line: &str) {
        self.tmux(&["send", "-l", "--", &format!("{line}\r")]);
    }

    /// Keys by their names in tmux, with spaces between them.
    pub fn press(&self, keys: &str) {
        self.tmux(&["send"].into_iter().chain(keys.split(' ')).collect::<Vec<_>>());
    }

    /// The cursor rests on the first live row.
    pub fn click_below_cursor(&self, rows: u16) {
        let row = self.property("cursor_y").parse::<u16>().unwrap() + 1 + rows;
        self.tmux(&["send", "-l", &format!("\x1b[<0;5;{row}M\x1b[<0;5;{row}m")]);
    }

    pub fn run(&self, script: &str, flags: &str) {
        self.enter(&format!("k run {} $model {flags}", self.sandbox.script(script)));
    }

    pub fn signal(&self, signal: Signal) {
        let pid = self.sandbox.read("../pid").trim().parse().unwrap();
        kill_process(Pid::from_raw(pid).unwrap(), signal).unwrap();
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        self.tmux(&["resize-window", "-x", &columns.to_string(), "-y", &rows.to_string()]);
    }

    /// With the scrollback, unless a panel is open.
    pub fn text(&self) -> String {
        let start = if self.property("alternate_on") == "1" { "0" } else { "-" };
        self.tmux(&["capture-pane", "-p", "-S", start])
    }

    pub fn property(&self, name: &str) -> String {
        self.tmux(&["display", "-p", &format!("#{{{name}}}")]).trim().to_owned()
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, is_there: impl Fn(&str) -> bool) -> String {
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            let text = self.text();
            if is_there(&text) {
                return text;
            }
            assert!(Instant::now() < deadline, "never saw {what:?} in:\n{text}");
            std::thread::sleep(Duration::from_millis(25));
        }
    }

    #[track_caller]
    pub fn wait_for(&self, wanted: &str) -> String {
        self.wait_until(wanted, |text| text.contains(wanted))
    }

    /// Waits for a row that has all of `parts`.
    #[track_caller]
    pub fn wait_for_row(&self, parts: &[&str]) -> String {
        let has_all = |row: &str| parts.iter().all(|part| row.contains(part));
        self.wait_until(&parts.join(" … "), |text| text.lines().any(has_all))
    }

    /// Records what programs write to the terminal from now on.
    pub fn record(&self) -> impl Fn() -> String {
        let path = self.sandbox.write("../written", "");
        self.tmux(&["pipe-pane", &format!("cat > '{}'", path.display())]);
        move || {
            let read = || Some(String::from_utf8_lossy(&std::fs::read(&path).unwrap()).into_owned());
            eventually("the recording", || read().filter(|written| written.contains("exit=")))
        }
    }

    /// Waits for kinflow to exit, and checks that it left the terminal as it found it.
    #[track_caller]
    pub fn wait_for_exit(&self, code: i32) -> String {
        let text = self.wait_for("exit=");
        assert!(text.contains(&format!("exit={code}\n")), "{text}");
        self.assert_restored();
        text
    }

    #[track_caller]
    pub fn assert_restored(&self) {
        assert_eq!(self.sandbox.read("../before"), self.sandbox.read("../after"));
        let modes =
            ["cursor_flag", "wrap_flag", "alternate_on", "mouse_any_flag"].map(|name| self.property(name));
        assert_eq!(modes, ["1", "1", "0", "0"]);
        assert!(!self.text().contains("esc cancel"), "the card is still there:\n{}", self.text());
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.release();
        self.tmux(&["kill-server"]);
    }
}
