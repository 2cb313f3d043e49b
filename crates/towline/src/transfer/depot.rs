//! A place that keeps outputs as the archives that they came in, for a caller who is not there.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use towline_core::syntax::route::Fetch;

/// One fetched path of one pod.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Parked {
    /// The pod's name.
    pub pod: String,
    /// Its task, in an array.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<u32>,
    /// Which of the job's `--fetch` options it is, from 0.
    pub number: u32,
    /// Why there is no archive, if there is none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

/// The paths of one job that go to a depot.
pub struct Consignment {
    pub depot: Arc<dyn Depot>,
    pub fetches: Vec<Fetch>,
}

/// Whatever keeps them.
#[async_trait]
pub trait Depot: Send + Sync {
    /// A folder for archives that are on their way.
    fn scratch(&self) -> &Path;

    /// Returns once the tar archive, or the reason for its absence, is durable.
    async fn keep(&self, parked: Parked, archive: Option<File>);
}
