//! Cuts a body of server-sent events into their data.

/// All three wires name an event inside its data, so the other fields are passed over.
#[derive(Default)]
pub(super) struct EventStream {
    line: Vec<u8>,
    data: String,
    /// The last line ended with CR, so an LF that follows belongs to it.
    after_cr: bool,
}

impl EventStream {
    /// Takes the next bytes of the body, and gives the data of each event that they complete.
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<String> {
        let mut events = Vec::new();
        for piece in bytes.split_inclusive(|byte| matches!(byte, b'\r' | b'\n')) {
            if std::mem::replace(&mut self.after_cr, piece.ends_with(b"\r")) && piece == b"\n" {
                continue;
            }
            self.line.extend_from_slice(piece);
            if !matches!(piece.last(), Some(b'\r' | b'\n')) {
                break;
            }
            let line = String::from_utf8_lossy(&self.line);
            let line = line.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
            if line.is_empty() && !self.data.is_empty() {
                events.push(std::mem::take(&mut self.data));
            } else if let Some(data) = line.strip_prefix("data:") {
                if !self.data.is_empty() {
                    self.data.push('\n');
                }
                self.data.push_str(data.trim_start());
            }
            self.line.clear();
        }
        events
    }
}

#[cfg(test)]
mod tests {
    use super::EventStream;

    #[test]
    fn events_are_the_same_wherever_the_body_is_split() {
        let body =
            "\u{feff}data: né\r\n\r\n: keep-alive\n\nevent: x\ndata:a\r\ndata: b\n\ndata: c\r\rdata: cut"
                .as_bytes();
        for at in 0..body.len() {
            let mut stream = EventStream::default();
            let events = [stream.feed(&body[..at]), stream.feed(&body[at..])].concat();
            assert_eq!(events, ["né", "a\nb", "c"], "split at {at}");
        }
    }
}
