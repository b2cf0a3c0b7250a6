//! Which web addresses an agent has been shown. Any other could carry out what it has read.

use super::Mode;

#[derive(Debug, Default)]
pub(super) struct SeenAddresses {
    has_read_private_data: bool,
    /// Every word that could be an address, one to a line.
    words: String,
}

impl SeenAddresses {
    pub fn note_private_read(&mut self) {
        self.has_read_private_data = true;
    }

    pub fn note_text(&mut self, text: &str) {
        for word in text.split_whitespace().filter(|word| word.contains('.') || word.contains("://")) {
            self.words.extend([word, "\n"]);
        }
    }

    /// A result that only repeats the model's own words shows it no address.
    pub fn note_result(&mut self, tool: &str, text: &str, mode: Mode) {
        let (is_private, is_from_elsewhere) = match tool {
            "web_fetch" | "web_search" | "web_context" => (false, true),
            "todos" | "cite_check" | "write_file" | "write_plan" | "structured_output" => (false, false),
            // A subagent shares this record, so all that it was shown is here already.
            "task" | "agent_list" | "agent_output" | "agent_kill" | "agent_message" => (false, false),
            // A program prints whatever the model wants, unless a person has checked it.
            "shell" | "shell_output" | "shell_kill" | "run_code" => (true, mode == Mode::Ask),
            "edit_file" => (true, false),
            _ => (true, true),
        };
        self.has_read_private_data |= is_private;
        if is_from_elsewhere {
            // A page begins with its own address, in which the model could have put another.
            let page = text.split_once('\n').filter(|_| tool == "web_fetch");
            self.note_text(page.map_or(text, |(_, page)| page));
        }
    }

    /// Whether a request to this address could tell its server something that the agent has read.
    #[cfg(feature = "network")]
    pub fn could_leak(&self, given: &str, parsed: &url::Url) -> bool {
        // People leave out the scheme and the last slash, and a fragment is never sent.
        let was_shown = |address: &str| {
            let address = address.split('#').next().unwrap_or_default();
            let bare =
                address.strip_prefix("https://").or(address.strip_prefix("http://")).unwrap_or(address);
            !bare.contains('\n') && self.words.contains(bare.strip_suffix('/').unwrap_or(bare))
        };
        self.has_read_private_data && !was_shown(given.trim()) && !was_shown(parsed.as_str())
    }
}
