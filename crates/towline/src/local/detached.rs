//! A supervisor in a process of its own.
//!
//! It reads its orders on stdin. On stdout it sends the job's first status, then any frames that it
//! could not store, for as long as its submitter listens. SIGTERM cancels the job.

use super::supervisor::{self, Orders, Supervised};
use crate::error::{Error, ErrorKind, Result};
use crate::files::plain;
use crate::notices::Notices;
use crate::recorder::Outlet;
use crate::settings::Retention;
use crate::store::Store;
use crate::store::frame::{self, Frame, Note};
use crate::task::lock;
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use towline_core::status::{Notice, Report, Verdict};

#[derive(Serialize, Deserialize)]
struct Briefing {
    orders: Orders,
    folder: OsString,
    retention: Retention,
}

async fn read_frame(source: &mut (impl AsyncRead + Unpin)) -> io::Result<Frame> {
    let mut header = [0; frame::HEADER];
    source.read_exact(&mut header).await?;
    let mut bytes = header.to_vec();
    bytes.resize(frame::length(&header).ok_or(io::ErrorKind::InvalidData)?, 0);
    source.read_exact(&mut bytes[frame::HEADER..]).await?;
    Frame::decode(&bytes, true)
}

/// Starts the supervisor, and returns once it has recorded the job.
pub async fn start(command: &[PathBuf], orders: Orders, folder: &Path, store: &Store) -> Result<Supervised> {
    let briefing = Briefing { orders, folder: folder.into(), retention: store.retention };
    let started = async {
        let (program, arguments) = command.split_first().ok_or(io::ErrorKind::NotFound)?;
        let mut command = tokio::process::Command::new(program);
        let mut child =
            command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (mut stdin, mut stdout) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        stdin.write_all(&serde_json::to_vec(&briefing)?).await?;
        drop(stdin);
        match read_frame(&mut stdout).await?.notes.pop() {
            Some(Note::Report(report)) => Ok((child, stdout, report.status)),
            _ => Err(io::Error::from(io::ErrorKind::InvalidData)),
        }
    };
    let failed =
        |error| Error::new(ErrorKind::Refused, format!("cannot start the local job's supervisor: {}", plain(&error)));
    let (mut child, mut stdout, status) = started.await.map_err(failed)?;
    let (outlet, _, unstored) = Outlet::new();
    tokio::spawn(async move {
        while let Ok(frame) = read_frame(&mut stdout).await {
            outlet.unstored.send(frame).await.ok();
        }
    });
    let (stop, mut requests) = mpsc::channel(1);
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = child.wait() => return,
                Some(_) = requests.recv() => drop(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)).map(|pid| kill_process(pid, Signal::TERM))),
            }
        }
    });
    Ok(Supervised { status, stop, unstored: Some(unstored) })
}

/// Is the supervisor of one local job, until that ends.
pub async fn supervise() -> io::Result<()> {
    // Out of the terminal's session, neither Ctrl-C nor a hangup reaches it.
    rustix::process::setsid().ok();
    let mut terminate = signal(SignalKind::terminate())?;
    let Briefing { orders, folder, retention } = serde_json::from_reader(io::stdin().lock())?;
    let warnings: Arc<Mutex<Vec<Notice>>> = Arc::default();
    let collected = warnings.clone();
    let notices = Notices::new(Some(Arc::new(move |notice: &Notice| lock(&collected).push(notice.clone()))));
    let store = Store::open(Some(folder.into()), retention, notices).await;
    let Supervised { status, stop, unstored } = supervisor::start(orders, Arc::new(store)).await;
    let mut unstored = unstored.ok_or(io::ErrorKind::NotFound)?;
    let forwarding = async {
        let mut stdout = tokio::io::stdout();
        let mut next = Some(Frame {
            notes: vec![Note::Report(Box::new(Report { status, standstill: None }))],
            ..Frame::default()
        });
        while let Some(frame) = next {
            // The submitter may be gone, and the job goes on without it.
            if stdout.write_all(&frame.encode()?).await.is_ok() {
                stdout.flush().await.ok();
            }
            next = unstored.recv().await;
            next.iter_mut().for_each(|frame| frame.notes.extend(lock(&warnings).drain(..).map(Note::Notice)));
        }
        Ok(())
    };
    let cancelling = async {
        while terminate.recv().await.is_some() {
            stop.try_send(Verdict::cancelled()).ok();
        }
        std::future::pending().await
    };
    tokio::select! {
        ended = forwarding => ended,
        ended = cancelling => ended,
    }
}
