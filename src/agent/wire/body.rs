//! Reads a server's response, streamed or not, within bounds of size and silence.

use std::time::Duration;

use reqwest::Response;
use tokio::time::timeout;

use super::event_stream::EventStream;
use super::{Completion, DONE, Decoder, Fault, FaultKind};
use crate::agent::{Progress, Supervisor};

const LARGEST_BODY: usize = 128 << 20;
const LARGEST_ERROR: usize = 64 << 10;
/// How long to wait for the end of a closed stream's body, without which its connection is lost.
const DRAIN_TIME: Duration = Duration::from_millis(200);

pub(super) struct Body {
    pub response: Response,
    pub idle_timeout: Duration,
}

impl Body {
    pub async fn text(mut self) -> Result<String, Fault> {
        self.read_rest(Vec::new(), LARGEST_BODY).await
    }

    /// Fills `completion` with as much as arrives, and fails unless that is a whole reply.
    pub async fn decode(
        mut self,
        decoder: &mut dyn Decoder,
        completion: &mut Completion,
        supervisor: &dyn Supervisor,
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
        match start.trim_ascii_start() {
            [b'<', ..] => Err(Fault::new(
                FaultKind::Fatal,
                "it answers with a web page. Give the API's address as --base-url",
            )),
            [b'{', ..] => {
                let text = self.read_rest(start, LARGEST_BODY).await?;
                decoder.accept(&text, completion)?;
                decoder.accept(DONE, completion)?;
                supervisor.report(Progress::Text(&completion.message.text));
                if decoder.is_whole() { Ok(()) } else { Err(Fault::of_other_body(&text)) }
            }
            _ => {
                self.decode_events(start, decoder, completion, supervisor).await?;
                if decoder.is_whole() { Ok(()) } else { Err(Fault::transient("the reply was cut off")) }
            }
        }
    }

    async fn decode_events(
        &mut self,
        mut bytes: Vec<u8>,
        decoder: &mut dyn Decoder,
        completion: &mut Completion,
        supervisor: &dyn Supervisor,
    ) -> Result<(), Fault> {
        let (mut events, mut received) = (EventStream::default(), 0);
        loop {
            received += bytes.len();
            if received > LARGEST_BODY {
                return Err(too_large());
            }
            let shown = completion.message.text.len();
            let decoded = events.feed(&bytes).iter().try_for_each(|data| decoder.accept(data, completion));
            if completion.message.text.len() > shown {
                supervisor.report(Progress::Text(&completion.message.text[shown..]));
            }
            decoded?;
            if decoder.is_closed() {
                let _ = timeout(DRAIN_TIME, self.read_rest(Vec::new(), LARGEST_ERROR)).await;
                return Ok(());
            }
            bytes = match self.next_bytes().await {
                Ok(Some(bytes)) => bytes,
                // A last event may lack its blank line. One that was cut fails to decode.
                Ok(None) => {
                    return events.feed(b"\n\n").iter().try_for_each(|data| decoder.accept(data, completion));
                }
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
            body.extend(bytes);
        }
        if body.len() > LARGEST_BODY {
            Err(too_large())
        } else {
            Ok(String::from_utf8_lossy(&body).into_owned())
        }
    }

    async fn next_bytes(&mut self) -> Result<Option<Vec<u8>>, Fault> {
        Ok(unless_silent(self.idle_timeout, self.response.chunk()).await?.map(Vec::from))
    }
}

pub(super) async fn unless_silent<T>(
    limit: Duration,
    step: impl Future<Output = reqwest::Result<T>>,
) -> Result<T, Fault> {
    match timeout(limit, step).await {
        Ok(result) => result.map_err(Fault::of_transport),
        Err(_) => Err(Fault::transient(format!(
            "the server was silent for {} s (--idle-timeout)",
            limit.as_secs_f64()
        ))),
    }
}

fn too_large() -> Fault {
    Fault::new(FaultKind::Rejected, "the reply is larger than 128 MiB")
}
