//! The thread that writes, and keeps the status line clear of the job's output.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use tokio::sync::{OwnedSemaphorePermit, oneshot, watch};
use towline_core::syntax::duration;

/// The status line is drawn no more often than this, so that it does not flicker in busy output.
const REDRAW: Duration = Duration::from_millis(200);
const CLEAR_LINE: &str = "\r\x1b[K";

pub enum Message {
    Stdout(Vec<u8>, Option<OwnedSemaphorePermit>),
    Stderr(String),
    Progress(Option<String>),
    /// Takes the status's place while it lasts.
    Transfer(Option<String>),
    Flush(oneshot::Sender<()>),
}

pub struct Screen {
    has_status_line: bool,
    stdout_is_terminal: bool,
    status: Option<String>,
    transfer: Option<String>,
    is_drawn: bool,
    last_drawn: Instant,
    /// Whether the terminal's cursor is in a line that the job has not finished.
    is_mid_line: bool,
    started: Instant,
    failed: watch::Sender<Option<io::ErrorKind>>,
}

fn write_stderr(text: &str) {
    io::stderr().write_all(text.as_bytes()).ok();
}

/// Another process on the same terminal or pipe may have made it non-blocking.
fn write_patiently(out: &mut File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match out.write(bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {
                std::thread::sleep(Duration::from_millis(2));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

impl Screen {
    pub fn new(has_status_line: bool, failed: watch::Sender<Option<io::ErrorKind>>) -> Self {
        let stdout_is_terminal = io::stdout().is_terminal();
        // A pager or filter writes to the same terminal when it likes, and nothing can keep clear of that.
        let is_piped = std::fs::metadata("/dev/stdout").is_ok_and(|out| out.file_type().is_fifo());
        let has_status_line = has_status_line && !is_piped;
        Self {
            has_status_line,
            stdout_is_terminal,
            status: None,
            transfer: None,
            is_drawn: false,
            last_drawn: Instant::now(),
            is_mid_line: false,
            started: Instant::now(),
            failed,
        }
    }

    pub fn run(mut self, inbox: &Receiver<Message>) {
        let mut stdout = io::stdout().as_fd().try_clone_to_owned().map(File::from).ok();
        loop {
            let message = match self.has_status_line && (self.status.is_some() || self.transfer.is_some()) {
                true => inbox.recv_timeout(REDRAW),
                false => inbox.recv().map_err(RecvTimeoutError::from),
            };
            match message {
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => self.draw(),
                Ok(Message::Progress(status)) => self.status = status,
                Ok(Message::Transfer(transfer)) => self.transfer = transfer,
                Ok(Message::Stdout(bytes, _permit)) => {
                    if self.stdout_is_terminal {
                        self.clear();
                        self.is_mid_line = bytes.last().map_or(self.is_mid_line, |last| *last != b'\n');
                    }
                    if let Some(Err(error)) = stdout.as_mut().map(|stdout| write_patiently(stdout, &bytes)) {
                        stdout = None;
                        self.give_up(&error);
                    }
                }
                Ok(Message::Stderr(text)) => {
                    self.clear();
                    write_stderr(&format!("{}{text}", if std::mem::take(&mut self.is_mid_line) { "\n" } else { "" }));
                }
                Ok(Message::Flush(done)) => {
                    (self.status, self.transfer) = (None, None);
                    self.clear();
                    done.send(()).ok();
                }
            }
            if self.has_status_line && self.last_drawn.elapsed() >= REDRAW {
                self.draw();
            }
        }
    }

    fn give_up(&mut self, error: &io::Error) {
        if error.kind() != io::ErrorKind::BrokenPipe {
            self.clear();
            write_stderr(&format!("error: cannot write to stdout: {error}\n"));
        }
        self.failed.send_replace(Some(error.kind()));
    }

    fn clear(&mut self) {
        if std::mem::take(&mut self.is_drawn) {
            write_stderr(CLEAR_LINE);
        }
    }

    fn draw(&mut self) {
        self.last_drawn = Instant::now();
        let Some(status) = self.transfer.as_ref().or(self.status.as_ref()).filter(|_| !self.is_mid_line) else {
            return;
        };
        let width = terminal_size::terminal_size_of(io::stderr()).map_or(80, |(width, _)| usize::from(width.0));
        let elapsed = duration::brief(Duration::from_secs(self.started.elapsed().as_secs()));
        // A line that wraps could not be cleared again.
        let line: String = format!("[{elapsed}] {status}").chars().take(width.saturating_sub(1)).collect();
        write_stderr(&format!("{CLEAR_LINE}{line}"));
        self.is_drawn = true;
    }
}
