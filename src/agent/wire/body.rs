//! Reads a server's response, streamed or not, within bounds of size and silence.

use std::time::Duration;

use reqwest::Response;
use tokio::time::timeout;

use super::event_stream::EventStream;
use super::{Completion, DONE, Decoder, Fault, FaultKind, Signal};
use crate::agent::tools::{awake_time, timeout_awake};
use crate::agent::{Progress, Supervisor};

const LARGEST_BODY: usize = 128 << 20;
const LARGEST_ERROR: usize = 64 << 10;
/// How long to wait for the end of a closed stream's body, without which its connection is lost.
const DRAIN_TIME: Duration = Duration::from_millis(200);

pub(super) struct Body {
    response: Response,
    idle_timeout: Duration,
    /// When content last came. Blank lines and comments are none: a proxy sends those by itself.
    last_content: Duration,
}

/// Who is told of a reply as it arrives.
#[derive(Clone, Copy)]
pub(super) struct Listener<'a> {
    pub supervisor: &'a dyn Supervisor,
    /// Called while a reply is under way, once the model has read the prompt.
    pub on_reply: &'a (dyn Fn() + Sync),
}

impl Body {
    pub fn new(response: Response, idle_timeout: Duration) -> Self {
        Self { response, idle_timeout, last_content: awake_time() }
    }

    pub async fn text(mut self) -> Result<String, Fault> {
        self.read_rest(Vec::new(), LARGEST_BODY).await
    }

    /// Fills `completion` with as much as arrives, and fails unless that is a whole reply.
    pub async fn decode(
        mut self,
        decoder: &mut dyn Decoder,
        completion: &mut Completion,
        listener: Listener<'_>,
    ) -> Result<(), Fault> {
        let status = self.response.status();
        if !status.is_success() {
            let text = self.read_rest(Vec::new(), LARGEST_ERROR).await.unwrap_or_default();
            return Err(Fault::of_status(status.as_u16(), self.response.headers(), &text));
        }
        let mut start = Vec::new();
        while start.trim_ascii_start().is_empty() {
            start = self.next_bytes().await?.ok_or_else(|| Fault::transient("the reply is empty"))?;
        }
        // Servers label a stream as JSON or HTML and the other way round, so the body decides.
        let shown = match start.trim_ascii_start() {
            [b'<', ..] => {
                let cause = "it answers with a web page. Give the API's address as --base-url";
                return Err(Fault::new(FaultKind::Fatal, cause));
            }
            [b'{', ..] => {
                let text = self.read_rest(start, LARGEST_BODY).await?;
                decoder.accept(&text, completion)?;
                decoder.accept(DONE, completion)?;
                if !decoder.is_whole() {
                    return Err(Fault::of_other_body(&text));
                }
                0
            }
            _ => {
                self.decode_events(start, decoder, completion, listener).await?;
                if !decoder.is_whole() {
                    return Err(Fault::transient("the reply was cut off"));
                }
                completion.message.text.len()
            }
        };
        decoder.finish(completion);
        if shown == 0 && !completion.message.text.is_empty() {
            listener.supervisor.report(Progress::Text(&completion.message.text));
        }
        completion.message.text.drain(..completion.narration);
        Ok(())
    }

    async fn decode_events(
        &mut self,
        mut bytes: Vec<u8>,
        decoder: &mut dyn Decoder,
        completion: &mut Completion,
        listener: Listener<'_>,
    ) -> Result<(), Fault> {
        let (mut events, mut received, mut has_ended) = (EventStream::default(), 0, false);
        loop {
            received += bytes.len();
            if received > LARGEST_BODY {
                return Err(too_large());
            }
            let shown = completion.message.text.len();
            let signal = events.feed(&bytes).iter().try_fold(Signal::None, |strongest, data| {
                decoder.accept(data, completion).map(|signal| signal.max(strongest))
            });
            if completion.message.text.len() > shown {
                listener.supervisor.report(Progress::Text(&completion.message.text[shown..]));
            }
            let signal = signal?;
            if has_ended || decoder.is_closed() {
                let _ = timeout(DRAIN_TIME, self.read_rest(Vec::new(), LARGEST_ERROR)).await;
                return Ok(());
            }
            if signal > Signal::None {
                self.last_content = awake_time();
            }
            if signal == Signal::Replying {
                (listener.on_reply)();
            }
            (bytes, has_ended) = match self.next_bytes().await {
                Ok(Some(bytes)) => (bytes, false),
                // A last event may lack its blank line. One that was cut fails to decode.
                Ok(None) => (b"\n\n".to_vec(), true),
                // Only the count of tokens is lost, which is no reason to pay for the reply again.
                Err(_) if decoder.is_whole() => return Ok(()),
                Err(fault) => return Err(fault),
            };
        }
    }

    async fn read_rest(&mut self, mut body: Vec<u8>, most: usize) -> Result<String, Fault> {
        while body.len() <= most
            && let Some(bytes) = self.next_bytes().await?
        {
            if !bytes.trim_ascii().is_empty() {
                self.last_content = awake_time();
            }
            body.extend(bytes);
        }
        if body.len() > LARGEST_BODY {
            Err(too_large())
        } else {
            Ok(String::from_utf8_lossy(&body).into_owned())
        }
    }

    async fn next_bytes(&mut self) -> Result<Option<Vec<u8>>, Fault> {
        let left = self.idle_timeout.saturating_sub(awake_time().saturating_sub(self.last_content));
        let chunk = if left.is_zero() { None } else { timeout_awake(left, self.response.chunk()).await };
        Ok(chunk.ok_or_else(|| silence(self.idle_timeout))?.map_err(Fault::of_transport)?.map(Vec::from))
    }
}

pub(super) fn silence(limit: Duration) -> Fault {
    Fault::transient(format!("the server was silent for {} s (--idle-timeout)", limit.as_secs_f64()))
}

fn too_large() -> Fault {
    Fault::new(FaultKind::Rejected, "the reply is larger than 128 MiB")
}
