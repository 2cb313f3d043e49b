//! The logs of pods that are gone, from where a cluster ships them.

#[cfg(feature = "aws")]
mod cloudwatch;
mod envelope;

pub use envelope::Wanted;

use crate::settings::{Cluster, Timeouts};
use jiff::Timestamp;
use towline_core::output::Output;

/// One event of a log group.
pub struct Shipped {
    pub stream: String,
    pub time: Timestamp,
    pub message: String,
}

/// The job's output since `start`, oldest first, or why it cannot be read.
pub async fn read(
    cluster: &Cluster,
    group: &str,
    job: &Wanted,
    start: Timestamp,
    timeouts: Timeouts,
) -> Result<Vec<Output>, String> {
    #[cfg(feature = "aws")]
    let shipped = Box::pin(cloudwatch::events(cluster, group, job, start, timeouts)).await;
    #[cfg(not(feature = "aws"))]
    let shipped =
        Err((cluster, group, start, timeouts)).map_err(|_| "this build of Towline lacks the feature `aws`".to_owned());
    shipped.map(|events| envelope::unwrap_all(events, job))
}
