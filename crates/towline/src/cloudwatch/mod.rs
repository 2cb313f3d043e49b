//! The logs of pods that are gone, from where a cluster ships them.

mod envelope;
#[cfg(feature = "aws")]
mod search;

pub use envelope::Wanted;

use crate::settings::{Cluster, Timeouts};
use jiff::Timestamp;
use towline_core::output::Output;

/// The job's output since `start`, oldest first, or why it cannot be read.
#[cfg_attr(not(feature = "aws"), expect(unused_variables))]
pub async fn read(
    cluster: &Cluster,
    group: &str,
    job: &Wanted,
    start: Timestamp,
    timeouts: Timeouts,
) -> Result<Vec<Output>, String> {
    #[cfg(feature = "aws")]
    let events_read = Box::pin(search::events(cluster, group, job, start, timeouts)).await;
    #[cfg(not(feature = "aws"))]
    let events_read = Err("this build of Towline lacks the feature `aws`".to_owned());
    events_read.map(|events| envelope::unwrap_all(events, job))
}
