//! Moves files through one pod's helper containers, checking what arrives and trying again.

use super::api::Api;
use super::exec::Exec;
use super::request::Failure;
use super::retry::Retry;
use crate::files::{hex, plain};
use crate::transfer::{Landing, Parcel, Stage, Staged};
use bytes::{Buf, Bytes};
use sha2::{Digest, Sha256};
use std::io::{self, Read};
use std::time::Duration;
use tokio::sync::mpsc;
use towline_core::cargo::PART_SIZE;
use towline_core::marks::{HOLD_CONTAINER, SETUP_CONTAINER};
use towline_core::syntax::route::Fetch;
use towline_core::view::Meta;

const CHUNK: u64 = 64 << 10;
/// How often a transfer may go wrong for another reason than its connection.
const MOST_TRIES: u32 = 4;
const MISSING: i32 = 3;

/// Takes a part, and prints its digest. Only [`ACCEPT`] lets the pod use it.
const RECEIVE: &str = r#"cd /.towline/parts && head -c "$2" >"$1.new" && sha256sum <"$1.new" >&2"#;
const ACCEPT: &str = r#"cd /.towline/parts && { [ ! -e "$1.new" ] || mv "$1.new" "$1"; }"#;
/// The holder stays while a process has `towline-fetching` in its command line. An empty file or folder
/// from 1970 is the one that was made to be mounted.
const ARCHIVE: &str = r#": towline-fetching
case $1 in /*) path=/.towline-out$1 ;; *) path=/.towline-out${WORKDIR%/}/$1 ;; esac
path=${path%/.}
[ -e "$path" ] && [ "$(stat -c %s.%Y "$path")" != 0.0 ] || exit 3
[ ! -d "$path" ] || [ "$(stat -c %Y "$path")$(ls -A "$path" | head -n 1)" != 0 ] || exit 3
set -o pipefail
cd "${path%/*}" && { tar c "./${path##*/}" | tee /dev/fd/3 | sha256sum >&2; } 3>&1"#;
const RELEASE: &str = "cd /.towline && touch released && echo 1<>bell";

/// Why a try failed.
enum Mishap {
    /// Another try may do better.
    Passing(Failure),
    Lasting(String),
}

impl From<Failure> for Mishap {
    fn from(failure: Failure) -> Self {
        Self::Passing(failure)
    }
}

fn garbled(message: String) -> Mishap {
    Mishap::Passing(Failure::Status { code: 400, message, retry_after: None })
}

/// An outage is ridden out, since the caller drops this once the pod has moved on.
async fn persist<T, Try: Future<Output = Result<T, Mishap>>>(
    api: &Api,
    try_once: impl Fn() -> Try,
) -> Result<T, String> {
    let (mut retry, mut tries) = (Retry::new(&api.outage), 0);
    loop {
        match try_once().await {
            Ok(done) => {
                retry.succeeded();
                return Ok(done);
            }
            Err(Mishap::Lasting(cause)) => return Err(cause),
            Err(Mishap::Passing(failure)) if failure.is_passing() => retry.after(&failure).await,
            Err(Mishap::Passing(failure)) => {
                tries += 1;
                if tries == MOST_TRIES {
                    return Err(failure.to_string());
                }
                retry.pause(Duration::from_millis(300)).await;
            }
        }
    }
}

fn check(digest: Sha256, (code, stderr): (i32, String)) -> Result<(), Mishap> {
    match code {
        0 if stderr.contains(&hex(&digest.finalize())) => Ok(()),
        0 => Err(garbled("the files were damaged on their way".to_owned())),
        _ => Err(garbled(stderr.lines().next().map_or(format!("the helper exited with {code}"), str::to_owned))),
    }
}

async fn run(api: &Api, pod: &Meta, container: &str, script: &str, arguments: &[&str]) -> Result<(), Mishap> {
    match Exec::start(api, pod, container, script, arguments, false).await?.finish().await? {
        (0, _) => Ok(()),
        (_, stderr) => Err(garbled(stderr)),
    }
}

/// Sends the parcel to a pod that waits for it.
pub async fn send(api: &Api, pod: &Meta, parcel: &Parcel) -> Result<(), String> {
    let meter = std::sync::Mutex::new(api.notices.meter(Stage::Sending, Some(parcel.size)));
    for part in 0..parcel.size.div_ceil(PART_SIZE) {
        let (name, start) = (part.to_string(), part * PART_SIZE);
        let end = (start + PART_SIZE).min(parcel.size);
        let upload = || async {
            let mut exec =
                Exec::start(api, pod, SETUP_CONTAINER, RECEIVE, &[&name, &(end - start).to_string()], true).await?;
            let mut digest = Sha256::new();
            for offset in (start..end).step_by(CHUNK as usize) {
                let bytes = parcel.read(offset, CHUNK).map_err(|error| Mishap::Lasting(plain(&error)))?;
                digest.update(&bytes);
                exec.write(&bytes).await?;
                crate::task::lock(&meter).reach(offset + bytes.len() as u64);
            }
            check(digest, exec.finish().await?)
        };
        persist(api, upload).await?;
        let arguments = [name.as_str()];
        let accepted = persist(api, || run(api, pod, SETUP_CONTAINER, ACCEPT, &arguments)).await;
        // With the last part the container ends, and may take the reply with it.
        accepted.or_else(|cause| if end == parcel.size { Ok(()) } else { Err(cause) })?;
    }
    Ok(())
}

/// Hands chunks from a connection to code that blocks.
pub struct Chunks(mpsc::Receiver<Bytes>, Bytes);

impl Read for Chunks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_empty() {
            self.1 = self.0.blocking_recv().unwrap_or_default();
        }
        (&mut self.1).reader().read(buffer)
    }
}

/// Brings one path from a pod that holds its outputs. None if the command did not write it.
pub async fn fetch(
    api: &Api,
    pod: &Meta,
    index: Option<u32>,
    landing: &Landing,
    wanted: &Fetch,
) -> Result<Option<Staged>, String> {
    let (landing, own) = (landing.clone(), wanted.clone());
    fetch_with(api, pod, wanted, move |archive| landing.stage(&own, index, archive)).await
}

/// The same for any use of the archive. `stage` may block, and what it gives counts only if all came whole.
pub async fn fetch_with<T: Send + 'static>(
    api: &Api,
    pod: &Meta,
    wanted: &Fetch,
    stage: impl FnOnce(Chunks) -> io::Result<T> + Clone + Send + 'static,
) -> Result<Option<T>, String> {
    let download = || async {
        // An empty argument would not reach the pod.
        let path = Some(wanted.path.text.as_str()).filter(|path| !path.is_empty()).unwrap_or(".");
        let mut exec = Exec::start(api, pod, HOLD_CONTAINER, ARCHIVE, &[path], false).await?;
        let ((chunks, receiver), stage) = (mpsc::channel(8), stage.clone());
        let staging = tokio::task::spawn_blocking(move || stage(Chunks(receiver, Bytes::new())));
        let (mut digest, mut meter) = (Sha256::new(), api.notices.meter(Stage::Fetching, None));
        while let Some(chunk) = exec.read().await? {
            digest.update(&chunk);
            meter.add(chunk.len());
            chunks.send(chunk).await.ok();
        }
        drop(chunks);
        let staged = staging.await.map_err(io::Error::other).flatten();
        match exec.finish().await? {
            (MISSING, _) => Ok(None),
            ending => check(digest, ending)
                .and_then(|()| staged.map(Some).map_err(|error| Mishap::Lasting(crate::files::root_cause(&error)))),
        }
    };
    persist(api, download).await
}

/// Lets the pod end. If this does not get through, its hold runs out.
pub async fn release(api: &Api, pod: &Meta) {
    let once = || async {
        let exec = Exec::start(api, pod, HOLD_CONTAINER, RELEASE, &[], false).await?;
        match exec.finish().await {
            Err(failure) if failure.is_passing() => Err(failure.into()),
            _ => Ok(()),
        }
    };
    tokio::time::timeout(api.patience(), persist(api, once)).await.ok();
}
