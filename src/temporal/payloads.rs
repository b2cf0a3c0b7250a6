//! Bytes and messages of any size, in payloads that Temporal takes.
//!
//! A large one is cut up, and each piece becomes the input of an activity that no worker runs. The
//! server keeps those for the namespace's retention, so that no other store needs setting up.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use temporalio_client::errors::StartActivityError;
use temporalio_client::{ActivityDescribeOptions, ActivityIdReusePolicy, ActivityStartOptions, Client};
use temporalio_common::UntypedActivity;
use temporalio_common::data_converters::RawValue;
use temporalio_common::protos::temporal::api::common::v1::Payload;
use tokio::sync::OnceCell;

use super::connection::explain;
use super::{Result, TemporalError, digest, lock};

/// Temporal refuses a payload over 2 MB, and warns of one over 512 KB.
const PIECE_BYTES: usize = 500_000;
/// Up to here, repeating the bytes in every call costs less than a request of their own.
const INLINE_BYTES: usize = 8 << 10;
pub const LARGEST_PAYLOAD: usize = 64 << 20;
const PIECE: &str = "kinflow.piece";

/// Bytes in a message, or where they are stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bytes {
    Hex(String),
    Stored { run_id: String, digest: String, pieces: usize },
}

/// A message, which is plain JSON in Temporal's UI unless it is too large.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Envelope<T> {
    Whole(T),
    Split(Bytes),
}

/// Sends and receives bytes and messages.
pub struct PayloadStore {
    pub client: Client,
    /// By run and digest. Many calls name one artifact, and it is stored once.
    stored: Mutex<HashMap<String, Arc<OnceCell<()>>>>,
}

impl PayloadStore {
    pub fn new(client: Client) -> Self {
        Self { client, stored: Mutex::default() }
    }

    /// `what` names the bytes in an error.
    pub async fn send(&self, run_id: &str, what: &str, bytes: &[u8]) -> Result<Bytes> {
        if bytes.len() <= INLINE_BYTES {
            return Ok(Bytes::Hex(hex::encode(bytes)));
        }
        if bytes.len() > LARGEST_PAYLOAD {
            return Err(TemporalError::TooLarge(what.to_owned()));
        }
        let digest = digest(bytes);
        let is_stored = lock(&self.stored).entry(format!("{run_id}/{digest}")).or_default().clone();
        let store = || async {
            for (number, piece) in bytes.chunks(PIECE_BYTES).enumerate() {
                self.store(piece_id(run_id, &digest, number), piece).await?;
            }
            Ok::<_, String>(())
        };
        is_stored
            .get_or_try_init(store)
            .await
            .map_err(|cause| TemporalError::NotSent { what: what.to_owned(), cause })?;
        Ok(Bytes::Stored { run_id: run_id.to_owned(), digest, pieces: bytes.len().div_ceil(PIECE_BYTES) })
    }

    async fn store(&self, id: String, piece: &[u8]) -> Result<(), String> {
        let metadata = [("encoding".to_owned(), b"binary/plain".to_vec())].into();
        let input = RawValue::new(vec![Payload { metadata, data: piece.to_vec(), ..Payload::default() }]);
        let options = ActivityStartOptions::with_schedule_to_close_timeout(PIECE, id, Duration::from_secs(1))
            .id_reuse_policy(ActivityIdReusePolicy::RejectDuplicate);
        match self.client.start_activity(UntypedActivity::new(PIECE), input, options.build()).await {
            Ok(_) | Err(StartActivityError::AlreadyStarted { .. }) => Ok(()),
            Err(error) => Err(explain(&error)),
        }
    }

    pub async fn receive(&self, sent: &Bytes) -> Result<Vec<u8>> {
        let (run_id, expected, pieces) = match sent {
            Bytes::Hex(text) => return hex::decode(text).map_err(|_| TemporalError::Damaged),
            Bytes::Stored { run_id, digest, pieces } => (run_id, digest, *pieces),
        };
        let mut bytes = Vec::new();
        for number in 0..pieces {
            let piece = self.client.get_untyped_activity_handle(piece_id(run_id, expected, number), None);
            let piece = piece.describe(ActivityDescribeOptions::builder().include_input(true).build()).await;
            let piece = piece.map_err(|error| TemporalError::NotReceived(explain(&error)))?;
            for payload in piece.raw_input().iter().flat_map(|input| &input.payloads) {
                bytes.extend_from_slice(&payload.data);
            }
        }
        if digest(&bytes) == *expected { Ok(bytes) } else { Err(TemporalError::Damaged) }
    }

    pub async fn wrap<T: Serialize>(&self, run_id: &str, what: &str, message: T) -> Result<Envelope<T>> {
        let json = serde_json::to_vec(&message)?;
        if json.len() <= PIECE_BYTES {
            return Ok(Envelope::Whole(message));
        }
        self.send(run_id, what, &json).await.map(Envelope::Split)
    }

    pub async fn open<T: DeserializeOwned>(&self, envelope: Envelope<T>) -> Result<T> {
        match envelope {
            Envelope::Whole(message) => Ok(message),
            Envelope::Split(sent) => Ok(serde_json::from_slice(&self.receive(&sent).await?)?),
        }
    }

    /// For a process that outlives its runs.
    pub fn forget_what_is_stored(&self) {
        lock(&self.stored).clear();
    }
}

fn piece_id(run_id: &str, digest: &str, number: usize) -> String {
    format!("kinflow-piece-{run_id}-{digest}-{number}")
}
