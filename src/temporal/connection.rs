//! Connecting to Temporal, and putting its errors into words.

use std::error::Error;
use std::time::Duration;

use temporalio_client::grpc::WorkflowService;
use temporalio_client::tonic::{Code, IntoRequest, Status};
use temporalio_client::{
    Client, ClientOptions, Connection, ConnectionOptions, GrpcCompression, NamespacedClient, RetryOptions,
};
use temporalio_common::envconfig::{LoadClientConfigProfileOptions, load_client_config_profile};
use temporalio_common::protos::temporal::api::enums::v1::TaskQueueType;
use temporalio_common::protos::temporal::api::taskqueue::v1::TaskQueue;
use temporalio_common::protos::temporal::api::workflowservice::v1::DescribeTaskQueueRequest;

use super::{Result, TemporalError};
use crate::agent::Workers;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// How long a request is sent again, so that a run outlives a restart of the server.
const LONGEST_OUTAGE: Duration = Duration::from_secs(180);

pub struct Connected {
    pub client: Client,
    /// Whether a worker has asked the queue for work lately.
    pub has_workers: bool,
}

/// The namespace, TLS and the API key come from Temporal's own variables and config file.
pub async fn connect(workers: &Workers) -> Result<Connected> {
    let connected = tokio::time::timeout(CONNECT_TIMEOUT, try_to_connect(workers)).await;
    let connected = connected.unwrap_or_else(|_| Err("it does not answer".into()));
    connected.map_err(|cause| TemporalError::Unreachable { address: workers.address.clone(), cause })
}

async fn try_to_connect(Workers { address, queue }: &Workers) -> Result<Connected, String> {
    let mut profile = load_client_config_profile(LoadClientConfigProfileOptions::default(), None)
        .map_err(|error| explain(&error))?;
    profile.address = Some(address.clone());
    let namespace = profile.namespace.clone().unwrap_or_else(|| "default".into());
    let mut options = ConnectionOptions::try_from(profile).map_err(|error| explain(&error))?;
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    options.identity = format!("{}@{host}", std::process::id());
    options.retry_options =
        RetryOptions::builder().max_elapsed_time(Some(LONGEST_OUTAGE)).max_retries(0).build();
    // Most messages are small, and the large ones are mostly git packs.
    options.grpc_compression = GrpcCompression::None;
    let connection = Connection::connect(options).await.map_err(|error| explain(&error))?;
    let mut client =
        Client::new(connection, ClientOptions::new(namespace).build()).map_err(|error| explain(&error))?;

    // This also finds a wrong namespace or key before any call does.
    let request = DescribeTaskQueueRequest {
        namespace: client.namespace(),
        task_queue: Some(TaskQueue { name: queue.clone(), ..TaskQueue::default() }),
        task_queue_type: TaskQueueType::Activity.into(),
        ..DescribeTaskQueueRequest::default()
    };
    let queue = client.describe_task_queue(request.into_request()).await.map_err(|error| explain(&error))?;
    Ok(Connected { client, has_workers: !queue.into_inner().pollers.is_empty() })
}

/// The innermost cause, or the server's own words.
pub fn explain(error: &(dyn Error + 'static)) -> String {
    let causes = || std::iter::successors(Some(error), |&error| error.source());
    let cause = causes().last().unwrap_or(error);
    match cause.downcast_ref::<Status>() {
        Some(status) if status.code() == Code::Unimplemented => {
            format!("{} (kinflow needs a server with standalone activities enabled)", status.message())
        }
        Some(status) => status.message().trim_end_matches('.').to_owned(),
        None => cause.to_string(),
    }
}
