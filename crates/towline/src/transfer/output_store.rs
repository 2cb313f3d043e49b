//! A place that keeps outputs as the archives that they came in, for a caller who is not there.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;
use towline_core::syntax::paths::Fetch;

/// One fetched path of one pod.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredOutput {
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
    /// The archive's SHA-256. Those that the first release stored have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
}

/// Copies an archive, and gives its SHA-256.
pub fn copy_with_digest(mut source: impl Read, mut sink: impl Write) -> io::Result<String> {
    let mut digest = Sha256::new();
    let mut buffer = vec![0; 64 << 10];
    loop {
        let length = source.read(&mut buffer)?;
        if length == 0 {
            return Ok(crate::files::hex(&digest.finalize()));
        }
        digest.update(&buffer[..length]);
        sink.write_all(&buffer[..length])?;
    }
}

/// The paths of one job that go to an output store.
pub struct OutputRequest {
    /// Where they go.
    pub store: Arc<dyn OutputStore>,
    /// The job's `--fetch` options.
    pub fetches: Vec<Fetch>,
}

/// Whatever keeps them.
#[async_trait]
pub trait OutputStore: Send + Sync {
    /// A folder for archives that are on their way.
    fn scratch(&self) -> &Path;

    /// Returns once the tar archive, or the reason for its absence, is durable.
    async fn keep(&self, output: StoredOutput, archive: Option<File>);
}
