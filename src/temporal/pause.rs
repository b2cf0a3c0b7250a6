//! Pausing a call that a worker has. Temporal passes no message to a running activity but its
//! cancellation, so a pause is a second activity, a marker, which no worker runs. A worker looks for
//! it before each request to a model.

use std::convert::Infallible;
use std::time::Duration;

use temporalio_client::{
    ActivityExecutionInfoLike, ActivityExecutionStatus, ActivityStartOptions, ActivityTerminateOptions,
    Client,
};
use temporalio_common::UntypedActivity;
use temporalio_common::data_converters::RawValue;
use tokio::sync::watch;

const MARKER: &str = "kinflow.pause";
/// A marker is set anew when it expires, so that a paused run that is killed holds no worker for long.
const MARKER_LIFETIME: Duration = Duration::from_secs(300);
const TIME_BETWEEN_LOOKS: Duration = Duration::from_secs(1);

fn marker_id(activity_id: &str) -> String {
    format!("{activity_id}-pause")
}

/// Keeps a call's marker set for as long as its run is paused.
pub async fn mirror_pauses(
    client: &Client,
    activity_id: &str,
    mut is_paused: watch::Receiver<bool>,
) -> Infallible {
    let marker = client.get_untyped_activity_handle(marker_id(activity_id), None);
    while is_paused.wait_for(|&is_paused| is_paused).await.is_ok() {
        let options = ActivityStartOptions::with_schedule_to_close_timeout(
            MARKER,
            marker_id(activity_id),
            MARKER_LIFETIME,
        );
        let hold = async {
            // It fails if the marker is set already. Any other fault ends the call's own activity too.
            let _ = client
                .start_activity(UntypedActivity::new(MARKER), RawValue::new(Vec::new()), options.build())
                .await;
            let _ = tokio::join!(marker.result(), tokio::time::sleep(TIME_BETWEEN_LOOKS));
        };
        let is_continued = tokio::select! {
            () = hold => !*is_paused.borrow(),
            _ = async { is_paused.clone().wait_for(|&is_paused| !is_paused).await.is_ok() } => true,
        };
        if is_continued {
            clear_marker(client, activity_id).await;
        }
    }
    std::future::pending().await
}

pub async fn clear_marker(client: &Client, activity_id: &str) {
    let marker = client.get_untyped_activity_handle(marker_id(activity_id), None);
    // It fails if there is none.
    let _ = marker.terminate(ActivityTerminateOptions::default()).await;
}

pub async fn is_paused(client: &Client, activity_id: &str) -> bool {
    marker_status(client, activity_id).await == Some(ActivityExecutionStatus::Running)
}

pub async fn until_continued(client: &Client, activity_id: &str) {
    let mut has_expired = false;
    loop {
        tokio::time::sleep(TIME_BETWEEN_LOOKS).await;
        match marker_status(client, activity_id).await {
            Some(ActivityExecutionStatus::Running) => has_expired = false,
            // A coordinator that lives is about to set it again.
            Some(ActivityExecutionStatus::TimedOut) if !has_expired => has_expired = true,
            _ => return,
        }
    }
}

async fn marker_status(client: &Client, activity_id: &str) -> Option<ActivityExecutionStatus> {
    let marker = client.get_untyped_activity_handle(marker_id(activity_id), None);
    Some(marker.describe(Default::default()).await.ok()?.status())
}
