//! A place that keeps outputs as the archives that they came in, for a caller who is not there.

use super::piped::DownloadError;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::sync::Arc;
use towline_core::syntax::paths::Fetch;

/// One fetched path of one pod.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredOutput {
    /// The pod's name. For a task that a worker ran, it is [`Self::key_of_task`].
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

impl StoredOutput {
    /// What stands for the pod of a task that shares one with others.
    pub fn key_of_task(index: u32) -> String {
        format!("task-{index}")
    }
}

/// An archive in a file that has no name, and its SHA-256.
pub type Spooled = (File, String);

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

impl OutputRequest {
    /// What writes one archive to the store's scratch folder. That blocks.
    pub(crate) fn spooler(&self) -> impl Fn(&mut dyn Read) -> io::Result<Spooled> + Clone + Send + use<> {
        let (scratch, limit) = (self.store.scratch().to_owned(), self.store.largest());
        move |archive| {
            let mut file = tempfile::tempfile_in(&scratch)?;
            let sha256 = copy_with_digest(archive.take(limit.saturating_add(1)), &mut file)?;
            if file.stream_position()? > limit {
                return Err(io::Error::other(format!("an output is larger than the service's limit of {limit} bytes")));
            }
            file.rewind()?;
            Ok((file, sha256))
        }
    }

    /// Stores one path of a pod, or why it did not come.
    pub(crate) async fn keep(
        &self,
        pod: &str,
        index: Option<u32>,
        number: u32,
        spooled: Result<Spooled, DownloadError>,
    ) {
        let problem = spooled.as_ref().err().map(|error| error.message.clone());
        let (archive, sha256) = spooled.ok().unzip();
        self.store.keep(StoredOutput { pod: pod.to_owned(), index, number, problem, sha256 }, archive).await;
    }
}

/// Whatever keeps them.
#[async_trait]
pub trait OutputStore: Send + Sync {
    /// A folder for archives that are on their way.
    fn scratch(&self) -> &Path;

    /// The most bytes that one archive may have.
    fn largest(&self) -> u64;

    /// Returns once the tar archive, or the reason for its absence, is durable.
    async fn keep(&self, output: StoredOutput, archive: Option<File>);
}
