//! The thread that writes stdout and stderr, and keeps the status line clear of both.

use super::status_line::{REDRAW_INTERVAL, StatusLine};
use crate::terminal;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, oneshot, watch};

/// How long to wait before writing again to a non-blocking stdout that is full.
const RETRY_DELAY: Duration = Duration::from_millis(2);

pub enum Message {
    /// The permit is held until the bytes are written, which limits how many batches wait.
    Stdout {
        bytes: Vec<u8>,
        permit: Option<OwnedSemaphorePermit>,
    },
    Stderr(String),
    Status(Option<String>),
    Transfer(Option<String>),
    HideStatus(bool),
    /// Takes the status line away, and answers once all earlier messages are written.
    Flush(oneshot::Sender<()>),
}

pub struct Writer {
    /// Stdout without a buffer, for as long as it can be written.
    stdout: Option<File>,
    stdout_is_terminal: bool,
    stdout_error: watch::Sender<Option<io::ErrorKind>>,
    /// Whether the terminal's cursor is in a line that the job has not finished.
    is_mid_line: bool,
    status_line: StatusLine,
    hides_status: bool,
}

impl Writer {
    pub fn new(wants_status_line: bool, stdout_error: watch::Sender<Option<io::ErrorKind>>) -> Self {
        // A pager or filter writes to the same terminal when it likes, and nothing can keep clear of that.
        let is_piped = std::fs::metadata("/dev/stdout").is_ok_and(|stdout| stdout.file_type().is_fifo());
        // A stdout that was closed from the start discards what it is given, as `std::io::Stdout` does.
        let stdout = io::stdout().as_fd().try_clone_to_owned().ok();
        Self {
            stdout: stdout.map(File::from),
            stdout_is_terminal: io::stdout().is_terminal(),
            stdout_error,
            is_mid_line: false,
            hides_status: false,
            status_line: StatusLine::new(wants_status_line && !is_piped),
        }
    }

    /// Writes messages until every console is dropped.
    pub fn run(mut self, inbox: &Receiver<Message>) {
        loop {
            let received = if self.status_line.is_active() {
                inbox.recv_timeout(REDRAW_INTERVAL)
            } else {
                inbox.recv().map_err(RecvTimeoutError::from)
            };
            match received {
                Ok(message) => self.handle(message),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            if !self.hides_status {
                self.status_line.redraw_if_due(self.is_mid_line);
            }
        }
    }

    fn handle(&mut self, message: Message) {
        match message {
            Message::Stdout { bytes, permit } => {
                self.write_stdout(&bytes);
                drop(permit);
            }
            Message::Stderr(mut text) => {
                if self.is_mid_line {
                    text.insert(0, '\n');
                    self.is_mid_line = false;
                }
                if terminal::is_raw() && io::stderr().is_terminal() {
                    text = text.replace('\n', "\r\n");
                }
                self.write_stderr(&text);
            }
            Message::Status(status) => self.status_line.status = status,
            Message::Transfer(transfer) => self.status_line.transfer = transfer,
            Message::HideStatus(hides) => self.hides_status = hides,
            Message::Flush(done) => {
                self.status_line.status = None;
                self.status_line.transfer = None;
                self.status_line.erase();
                // Whoever asked may have stopped waiting.
                done.send(()).ok();
            }
        }
    }

    fn write_stdout(&mut self, bytes: &[u8]) {
        if self.stdout_is_terminal {
            self.status_line.erase();
            if let Some(last) = bytes.last() {
                self.is_mid_line = *last != b'\n';
            }
        }
        let Some(stdout) = &mut self.stdout else { return };
        if let Err(error) = write_all_blocking(stdout, bytes) {
            self.stdout = None;
            if error.kind() != io::ErrorKind::BrokenPipe {
                self.write_stderr(&format!("error: cannot write to stdout: {error}\n"));
            }
            self.stdout_error.send_replace(Some(error.kind()));
        }
    }

    fn write_stderr(&mut self, text: &str) {
        self.status_line.erase();
        // If stderr fails, there is nowhere left to say so.
        io::stderr().write_all(text.as_bytes()).ok();
    }
}

/// Like `write_all`, even if another process on the same terminal or pipe has made it non-blocking.
fn write_all_blocking(out: &mut File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match out.write(bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {
                std::thread::sleep(RETRY_DELAY);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
