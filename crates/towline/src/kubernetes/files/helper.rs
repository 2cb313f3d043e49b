//! Moves files through one pod's helper containers, checking what arrives and trying again.

use super::script::Script;
use crate::files::{hex, plain};
use crate::kubernetes::http::{Api, Failure, Retry};
use crate::model::Stage;
use crate::transfer::{DownloadError, InputArchive};
use bytes::{Buf, Bytes};
use sha2::{Digest, Sha256};
use std::io::{self, Read};
use std::time::{Duration, Instant};
use tokio::sync::mpsc;
use towline_core::job_files::PART_SIZE;
use towline_core::lifecycle::transfer::{Step, TransferTries};
use towline_core::marks::{HOLD_CONTAINER, SETUP_CONTAINER};
use towline_core::syntax::paths::Fetch;
use towline_core::view::Meta;

const CHUNK: u64 = 64 << 10;
/// The exit codes of [`ARCHIVE`] for a path that is not there, and for a link to one that the holder cannot see.
const MISSING: i32 = 3;
const OUT_OF_SIGHT: i32 = 4;

/// Takes a part, and prints its digest. Only [`ACCEPT`] lets the pod use it.
const RECEIVE: &str = r#"cd /.towline/parts && head -c "$2" >"$1.new" && sha256sum <"$1.new" >&2"#;
const ACCEPT: &str = r#"cd /.towline/parts && { [ ! -e "$1.new" ] || mv "$1.new" "$1"; }"#;
const ARCHIVE: &str = include_str!("archive.sh");
const RELEASE: &str = "cd /.towline && touch released && echo 1<>bell";

/// Why a try failed.
enum TransferError {
    /// Another try may do better.
    Transient(Failure),
    Permanent(String),
}

impl From<Failure> for TransferError {
    fn from(failure: Failure) -> Self {
        Self::Transient(failure)
    }
}

/// A failure of the helper and not of the connection.
fn helper_failed(message: String) -> TransferError {
    TransferError::Transient(Failure::status(400, message))
}

/// An outage of the API server is ridden out, since the caller drops this once the pod has moved on.
async fn with_retries<T, Try: Future<Output = Result<T, TransferError>>>(
    api: &Api,
    try_once: impl Fn() -> Try,
) -> Result<T, String> {
    let mut retry = Retry::new(&api.outage);
    let mut tries = TransferTries::new(api.patience());
    loop {
        let failure = match try_once().await {
            Ok(done) => {
                retry.succeeded();
                return Ok(done);
            }
            Err(TransferError::Permanent(cause)) => return Err(cause),
            Err(TransferError::Transient(failure)) => failure,
        };
        let server_answers = failure.code().is_some() || api.answers().await;
        match tries.failed(&failure, server_answers, Instant::now()) {
            Step::RideOut => retry.after(&failure).await,
            Step::Pause => retry.pause(Duration::from_millis(300)).await,
            Step::GiveUp => return Err(failure.to_string()),
        }
    }
}

fn check(digest: Sha256, (code, stderr): (i32, String)) -> Result<(), TransferError> {
    match code {
        0 if stderr.contains(&hex(&digest.finalize())) => Ok(()),
        0 => Err(helper_failed("the files were damaged on their way".to_owned())),
        _ => Err(helper_failed(stderr.lines().next().map_or(format!("the helper exited with {code}"), str::to_owned))),
    }
}

async fn run(api: &Api, pod: &Meta, container: &str, script: &str, arguments: &[&str]) -> Result<(), TransferError> {
    let exec = Script::start(api, pod, container, script, arguments, false).await?;
    match exec.finish().await? {
        (0, _) => Ok(()),
        (_, stderr) => Err(helper_failed(stderr)),
    }
}

/// Sends the archive to a pod that waits for it.
pub async fn upload(api: &Api, pod: &Meta, archive: &InputArchive) -> Result<(), String> {
    let meter = std::sync::Mutex::new(api.notices.meter(Stage::Sending, Some(archive.size)));
    for part in 0..archive.size.div_ceil(PART_SIZE) {
        let name = part.to_string();
        let start = part * PART_SIZE;
        let end = (start + PART_SIZE).min(archive.size);
        let upload = || async {
            let mut exec =
                Script::start(api, pod, SETUP_CONTAINER, RECEIVE, &[&name, &(end - start).to_string()], true).await?;
            let mut digest = Sha256::new();
            for offset in (start..end).step_by(CHUNK as usize) {
                let bytes = archive.read(offset, CHUNK).map_err(|error| TransferError::Permanent(plain(&error)))?;
                digest.update(&bytes);
                exec.write(&bytes).await?;
                crate::task::lock(&meter).reach(offset + bytes.len() as u64);
            }
            check(digest, exec.finish().await?)
        };
        with_retries(api, upload).await?;
        let arguments = [name.as_str()];
        let accepted = with_retries(api, || run(api, pod, SETUP_CONTAINER, ACCEPT, &arguments)).await;
        // With the last part the container ends, and may take the reply with it.
        if end < archive.size {
            accepted?;
        }
    }
    Ok(())
}

/// Hands chunks from a connection to code that blocks.
pub struct Chunks {
    receiver: mpsc::Receiver<Bytes>,
    current: Bytes,
}

impl Read for Chunks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.is_empty() {
            self.current = self.receiver.blocking_recv().unwrap_or_default();
        }
        (&mut self.current).reader().read(buffer)
    }
}

/// Brings one path from a pod that holds its outputs, as an archive that `stage` reads. That may block, and
/// what it gives counts only if all came whole. The error is for the user.
pub async fn download<T: Send + 'static>(
    api: &Api,
    pod: &Meta,
    wanted: &Fetch,
    stage: impl FnOnce(Chunks) -> io::Result<T> + Clone + Send + 'static,
) -> Result<T, DownloadError> {
    let try_once = || async {
        // An empty argument would not reach the pod.
        let path = if wanted.path.text.is_empty() { "." } else { wanted.path.text.as_str() };
        let mut exec = Script::start(api, pod, HOLD_CONTAINER, ARCHIVE, &[path], false).await?;
        let (chunks, receiver) = mpsc::channel(8);
        let stage = stage.clone();
        let staging = tokio::task::spawn_blocking(move || stage(Chunks { receiver, current: Bytes::new() }));
        let mut digest = Sha256::new();
        let mut meter = api.notices.meter(Stage::Fetching, None);
        while let Some(chunk) = exec.read().await? {
            digest.update(&chunk);
            meter.add(chunk.len());
            // If staging has stopped, its result says why. The rest is still needed for the digest.
            chunks.send(chunk).await.ok();
        }
        drop(chunks);
        let staged = staging.await.map_err(io::Error::other).flatten();
        let ending = exec.finish().await?;
        match &ending {
            (MISSING, _) => return Ok(Err(format!("it wrote no {path} to fetch"))),
            (OUT_OF_SIGHT, target) => {
                let cause = "which is not there, or is outside the folders that are sent or fetched";
                return Ok(Err(format!("{path} is a link to {target}, {cause}")));
            }
            _ => {}
        }
        check(digest, ending)?;
        staged.map(Ok).map_err(|error| TransferError::Permanent(crate::files::root_cause(&error)))
    };
    let path = &wanted.path.text;
    match with_retries(api, try_once).await {
        Ok(staged) => staged.map_err(|message| DownloadError { is_missing: true, message }),
        Err(cause) => {
            let message = format!("{path} cannot be fetched from pod {}: {cause}", pod.name);
            Err(DownloadError { is_missing: false, message })
        }
    }
}

/// Lets the pod end. If this does not get through, its hold runs out.
pub async fn release(api: &Api, pod: &Meta) {
    let once = || async {
        let exec = Script::start(api, pod, HOLD_CONTAINER, RELEASE, &[], false).await?;
        match exec.finish().await {
            Err(failure) if failure.is_transient() => Err(failure.into()),
            _ => Ok(()),
        }
    };
    if !matches!(tokio::time::timeout(api.patience(), with_retries(api, once)).await, Ok(Ok(()))) {
        tracing::debug!("pod {} was not released", pod.name);
    }
}
