//! Starts the agent as a process of this machine, and connects to it. It runs only on Linux.

use crate::agent::{Channel, Connector, SessionError};
use crate::files::plain;
use crate::plan::program_for;
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio_util::io::ReaderStream;
use towline_core::lifecycle::failure::Failure;
use towline_core::lifecycle::transfer::{Step, TransferTries};
use towline_protocol::Request;

const CHUNK: usize = 128 << 10;
const RETRY_PAUSE: Duration = Duration::from_millis(50);

/// The agent for this machine, if this build has one.
pub fn program() -> Option<&'static [u8]> {
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    program_for(architecture).filter(|_| cfg!(target_os = "linux")).map(|program| program.bytes)
}

/// A path at which this process can start the agent. It is in memory, so it needs no folder that allows programs.
#[cfg(target_os = "linux")]
pub fn executable() -> io::Result<PathBuf> {
    use rustix::fs::{MemfdFlags, memfd_create};
    use std::io::Write;
    use std::os::fd::AsRawFd;

    static FILE: std::sync::OnceLock<std::fs::File> = std::sync::OnceLock::new();
    let file = match FILE.get() {
        Some(file) => file,
        None => {
            let create = |flags| memfd_create("towline-agent", MemfdFlags::CLOEXEC | flags);
            // Kernels before 6.3 refuse the flag, and later ones may require it.
            let mut file = std::fs::File::from(create(MemfdFlags::EXEC).or_else(|_| create(MemfdFlags::empty()))?);
            file.write_all(program().ok_or(io::ErrorKind::Unsupported)?)?;
            FILE.get_or_init(|| file)
        }
    };
    Ok(format!("/proc/self/fd/{}", file.as_raw_fd()).into())
}

#[cfg(not(target_os = "linux"))]
pub fn executable() -> io::Result<PathBuf> {
    Err(io::ErrorKind::Unsupported.into())
}

/// The agent of one task of a local job.
pub struct LocalAgent {
    /// Its abstract socket.
    pub name: String,
}

impl LocalAgent {
    pub fn of(uid: &str, index: Option<u32>) -> Self {
        Self { name: format!("towline/{uid}/{}", index.map_or("job".to_owned(), |index| index.to_string())) }
    }

    /// Any user may take an abstract name, so the other side's is checked.
    async fn open(&self) -> io::Result<UnixStream> {
        let socket = UnixStream::connect(format!("\0{}", self.name)).await?;
        let is_own = socket.peer_cred()?.uid() == rustix::process::geteuid().as_raw();
        if is_own { Ok(socket) } else { Err(io::ErrorKind::PermissionDenied.into()) }
    }

    pub async fn is_there(&self) -> bool {
        self.open().await.is_ok()
    }

    /// Ends one that has stayed for `--keep-failed`, as a pod's deletion would.
    pub async fn dismiss(self) {
        if self.is_there().await {
            // It passes no signal on to itself for a client, but takes one from a process of its own.
            let command = ["/bin/sh", "-c", "kill $PPID"].map(str::to_owned).into();
            let process = crate::agent::start(Arc::new(self), Request::Exec { command, terminal: None });
            // It may end before it has answered.
            process.control.wait().await.ok();
        }
    }
}

#[async_trait]
impl Connector for LocalAgent {
    fn silence(&self) -> Duration {
        Duration::from_secs(15)
    }

    async fn connect(&self, tries: &mut TransferTries, last: Option<Failure>) -> Result<Channel, SessionError> {
        if let Some(failure) = last {
            if tries.failed(&failure, true, Instant::now()) == Step::GiveUp {
                return Err(SessionError::Failed(failure));
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
        let (reader, writer) = self.open().await.map_err(|_| SessionError::Ended)?.into_split();
        let broke = |error: io::Error| Failure::broken(plain(&error));
        let write = move |mut writer: tokio::net::unix::OwnedWriteHalf, frames: Vec<u8>| async move {
            writer.write_all(&frames).await.map(|()| writer).map_err(broke)
        };
        Ok(Channel {
            incoming: ReaderStream::with_capacity(reader, CHUNK).map_err(broke).boxed(),
            outgoing: Box::pin(futures::sink::unfold(writer, write)),
        })
    }
}
