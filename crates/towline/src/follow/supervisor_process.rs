//! A supervisor in a process of its own.
//!
//! It reads its job on stdin. On stdout it sends the job's first status, then any frames that it
//! could not store, for as long as its submitter listens. SIGTERM cancels the job.

use super::sender;
use super::supervisor::{self, Supervisor};
use crate::error::{Error, ErrorKind, Result};
use crate::files::plain;
use crate::local::LocalJobConfig;
use crate::notices::Notices;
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
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStdout, Command};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use towline_core::status::{JobStatus, Notice, Report, Verdict};

/// What the process reads on stdin.
#[derive(Serialize, Deserialize)]
struct Input {
    config: LocalJobConfig,
    store_folder: OsString,
    retention: Retention,
}

/// Starts the supervisor, and returns once it has recorded the job.
pub async fn start(
    command: &[PathBuf],
    config: LocalJobConfig,
    store_folder: &Path,
    retention: Retention,
) -> Result<(JobStatus, Supervisor)> {
    let input = Input { config, store_folder: store_folder.into(), retention };
    let (child, mut stdout, status) = spawn(command, &input).await.map_err(|error| {
        Error::new(ErrorKind::Refused, format!("cannot start the local job's supervisor: {}", plain(&error)))
    })?;
    let (sender, receiver) = sender::channel();
    tokio::spawn(async move {
        while let Ok(frame) = read_frame(&mut stdout).await {
            sender.send_unstored(frame).await;
        }
    });
    let (stop, stop_requests) = mpsc::channel(1);
    tokio::spawn(terminate_on_request(child, stop_requests));
    Ok((status, Supervisor { stop, unstored: Some(receiver.unstored) }))
}

async fn spawn(command: &[PathBuf], input: &Input) -> io::Result<(Child, ChildStdout, JobStatus)> {
    let (program, arguments) = command.split_first().ok_or(io::ErrorKind::NotFound)?;
    let mut child = Command::new(program)
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let mut stdin = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let mut stdout = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
    stdin.write_all(&serde_json::to_vec(input)?).await?;
    drop(stdin);
    match read_frame(&mut stdout).await?.notes.pop() {
        Some(Note::Report(report)) => Ok((child, stdout, report.status)),
        _ => Err(io::ErrorKind::InvalidData.into()),
    }
}

async fn read_frame(source: &mut ChildStdout) -> io::Result<Frame> {
    let mut header = [0; frame::HEADER];
    source.read_exact(&mut header).await?;
    let mut bytes = header.to_vec();
    bytes.resize(frame::length(&header).ok_or(io::ErrorKind::InvalidData)?, 0);
    source.read_exact(&mut bytes[frame::HEADER..]).await?;
    Frame::decode(&bytes, true)
}

/// Lasts as long as the process, so that `requests` closes when that ends.
async fn terminate_on_request(mut child: Child, mut requests: mpsc::Receiver<Verdict>) {
    loop {
        tokio::select! {
            _ = child.wait() => return,
            Some(_) = requests.recv() => {}
        }
        if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            // It fails only if the process has just ended.
            kill_process(pid, Signal::TERM).ok();
        }
    }
}

/// Is the supervisor of one local job, until that ends.
pub async fn supervise() -> io::Result<()> {
    // Out of the terminal's session, neither Ctrl-C nor a hangup reaches it. A group's leader cannot leave,
    // and is then apart from its submitter already.
    rustix::process::setsid().ok();
    let mut terminate = signal(SignalKind::terminate())?;
    let Input { config, store_folder, retention } = serde_json::from_reader(io::stdin().lock())?;
    let warnings: Arc<Mutex<Vec<Notice>>> = Arc::default();
    let collected = warnings.clone();
    let notices = Notices::new(Some(Arc::new(move |notice: &Notice| lock(&collected).push(notice.clone()))));
    let store = Store::open(Some(store_folder.into()), retention, notices).await;
    let (status, supervisor) = supervisor::start(config, Arc::new(store)).await.map_err(io::Error::other)?;
    let mut unstored = supervisor.unstored.ok_or(io::ErrorKind::NotFound)?;

    let forwarding = async {
        let first = Note::Report(Box::new(Report::from(status)));
        tell_submitter(Frame { notes: vec![first], ..Frame::default() }).await?;
        while let Some(mut frame) = unstored.recv().await {
            frame.notes.extend(lock(&warnings).drain(..).map(Note::Notice));
            tell_submitter(frame).await?;
        }
        Ok(())
    };
    let cancelling = async {
        while terminate.recv().await.is_some() {
            // It fails only if the job has been told already, or has ended.
            supervisor.stop.try_send(Verdict::cancelled()).ok();
        }
        std::future::pending().await
    };
    tokio::select! {
        ended = forwarding => ended,
        ended = cancelling => ended,
    }
}

async fn tell_submitter(frame: Frame) -> io::Result<()> {
    let mut stdout = tokio::io::stdout();
    // The submitter may be gone, and the job goes on without it.
    if stdout.write_all(&frame.encode()?).await.is_ok() {
        stdout.flush().await.ok();
    }
    Ok(())
}
