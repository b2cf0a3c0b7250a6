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
use super::{Result, digest, lock};

/// Temporal refuses a payload over 2 MB, and warns of one over 512 KB.
const PIECE_BYTES: usize = 500_000;
/// Up to here, repeating the bytes in every call costs less than a request of their own.
const INLINE_BYTES: usize = 8 << 10;
pub const LARGEST_PARCEL: usize = 64 << 20;
const PIECE: &str = "kinflow.piece";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Parcel {
    Hex(String),
    Stored { run_id: String, digest: String, pieces: usize },
}

/// A message, which is plain JSON in Temporal's UI unless it is too large.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Envelope<T> {
    Whole(T),
    Split(Parcel),
}

/// Sends and receives parcels.
pub struct Post {
    pub client: Client,
    /// By run and digest. Many calls name one artifact, and it is stored once.
    stored: Mutex<HashMap<String, Arc<OnceCell<()>>>>,
}

impl Post {
    pub fn new(client: Client) -> Self {
        Self { client, stored: Mutex::default() }
    }

    /// `what` names the bytes in an error.
    pub async fn send(&self, run_id: &str, what: &str, bytes: &[u8]) -> Result<Parcel> {
        if bytes.len() <= INLINE_BYTES {
            return Ok(Parcel::Hex(hex::encode(bytes)));
        }
        if bytes.len() > LARGEST_PARCEL {
            return Err(too_large(what));
        }
        let digest = digest(bytes);
        let is_stored = lock(&self.stored).entry(format!("{run_id}/{digest}")).or_default().clone();
        let store = || async {
            for (number, piece) in bytes.chunks(PIECE_BYTES).enumerate() {
                self.store(piece_id(run_id, &digest, number), piece).await?;
            }
            Ok::<_, String>(())
        };
        is_stored.get_or_try_init(store).await.map_err(|cause| format!("cannot send {what}: {cause}"))?;
        Ok(Parcel::Stored { run_id: run_id.to_owned(), digest, pieces: bytes.len().div_ceil(PIECE_BYTES) })
    }

    async fn store(&self, id: String, piece: &[u8]) -> Result<()> {
        let metadata = [("encoding".to_owned(), b"binary/plain".to_vec())].into();
        let input = RawValue::new(vec![Payload { metadata, data: piece.to_vec(), ..Payload::default() }]);
        let options = ActivityStartOptions::with_schedule_to_close_timeout(PIECE, id, Duration::from_secs(1))
            .id_reuse_policy(ActivityIdReusePolicy::RejectDuplicate);
        match self.client.start_activity(UntypedActivity::new(PIECE), input, options.build()).await {
            Ok(_) | Err(StartActivityError::AlreadyStarted { .. }) => Ok(()),
            Err(error) => Err(explain(&error)),
        }
    }

    pub async fn receive(&self, parcel: &Parcel) -> Result<Vec<u8>> {
        let (run_id, expected, pieces) = match parcel {
            Parcel::Hex(text) => return hex::decode(text).map_err(|error| error.to_string()),
            Parcel::Stored { run_id, digest, pieces } => (run_id, digest, *pieces),
        };
        let mut bytes = Vec::new();
        for number in 0..pieces {
            let piece = self.client.get_untyped_activity_handle(piece_id(run_id, expected, number), None);
            let piece = piece.describe(ActivityDescribeOptions::builder().include_input(true).build()).await;
            let piece = piece.map_err(|error| format!("cannot get a large payload: {}", explain(&error)))?;
            for payload in piece.raw_input().iter().flat_map(|input| &input.payloads) {
                bytes.extend_from_slice(&payload.data);
            }
        }
        if digest(&bytes) == *expected { Ok(bytes) } else { Err("a large payload arrived damaged".into()) }
    }

    pub async fn seal<T: Serialize>(&self, run_id: &str, what: &str, message: T) -> Result<Envelope<T>> {
        let json = serde_json::to_vec(&message).map_err(|error| format!("cannot send {what}: {error}"))?;
        if json.len() <= PIECE_BYTES {
            return Ok(Envelope::Whole(message));
        }
        self.send(run_id, what, &json).await.map(Envelope::Split)
    }

    pub async fn open<T: DeserializeOwned>(&self, envelope: Envelope<T>) -> Result<T> {
        match envelope {
            Envelope::Whole(message) => Ok(message),
            Envelope::Split(parcel) => {
                serde_json::from_slice(&self.receive(&parcel).await?).map_err(|error| error.to_string())
            }
        }
    }

    /// For a process that outlives its runs.
    pub fn forget_what_is_stored(&self) {
        lock(&self.stored).clear();
    }
}

pub fn too_large(what: &str) -> String {
    format!(
        "cannot send {what}: kinflow passes at most {} MiB at once through Temporal",
        LARGEST_PARCEL >> 20
    )
}

fn piece_id(run_id: &str, digest: &str, number: usize) -> String {
    format!("kinflow-piece-{run_id}-{digest}-{number}")
}
