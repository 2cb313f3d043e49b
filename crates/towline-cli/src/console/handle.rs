//! What commands print through. One thread writes both stdout and stderr, so that they stay in order,
//! and so that a reader who pauses holds up neither signals nor the following of the job.

use super::lines::LineFormat;
use super::progress;
use super::suggested_commands::Location;
use super::writer::{Message, Writer};
use crate::format::{Encoding, Format};
use anstyle::{AnsiColor, Style};
use clap::ColorChoice;
use serde::Serialize;
use std::io::{self, IsTerminal};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use tokio::sync::{Semaphore, oneshot, watch};
use towline::{Error, Notice, Output, Transfer};

/// Batches of output that may wait for stdout. The rest waits in the store.
const BATCHES_IN_FLIGHT: usize = 16;

pub const ERROR: Style = AnsiColor::Red.on_default().bold();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();
const HINT: Style = AnsiColor::Cyan.on_default().bold();
const INFO: Style = Style::new().dimmed();

pub struct ConsoleOptions {
    pub format: Option<Format>,
    pub colour: ColorChoice,
    pub is_quiet: bool,
    pub is_verbose: bool,
    pub location: Location,
}

#[derive(Clone)]
pub struct Console {
    messages: mpsc::Sender<Message>,
    batch_permits: Arc<Semaphore>,
    stdout_error: watch::Receiver<Option<io::ErrorKind>>,
    location: Arc<Mutex<Location>>,
    format: Option<Format>,
    is_quiet: bool,
    colours_stderr: bool,
    colours_stdout: bool,
}

pub struct HiddenStatus<'a>(&'a Console);

impl Drop for HiddenStatus<'_> {
    fn drop(&mut self) {
        self.0.send(Message::HideStatus(false));
    }
}

/// Replaces control characters, since text from a cluster must not be able to steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', " ")
}

fn is_smart_terminal(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

fn uses_colour(stream: &impl IsTerminal, choice: ColorChoice) -> bool {
    match choice {
        ColorChoice::Always => true,
        ColorChoice::Never => false,
        ColorChoice::Auto => {
            is_smart_terminal(stream) && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        }
    }
}

impl Console {
    pub fn open(options: ConsoleOptions) -> Self {
        let (messages, inbox) = mpsc::channel();
        let (error_sender, stdout_error) = watch::channel(None);
        let wants_status_line = is_smart_terminal(&io::stderr()) && !options.is_quiet && !options.is_verbose;
        let writer = Writer::new(wants_status_line, error_sender);
        std::thread::spawn(move || writer.run(&inbox));
        Self {
            messages,
            batch_permits: Arc::new(Semaphore::new(BATCHES_IN_FLIGHT)),
            stdout_error,
            location: Arc::new(Mutex::new(options.location)),
            format: options.format,
            is_quiet: options.is_quiet,
            colours_stderr: uses_colour(&io::stderr(), options.colour),
            colours_stdout: uses_colour(&io::stdout(), options.colour),
        }
    }

    /// What `--output` asked for.
    pub fn format(&self) -> Option<Format> {
        self.format
    }

    pub fn encoding(&self) -> Option<Encoding> {
        self.format?.encoding()
    }

    /// Whether stdout is JSON or YAML, for programs to read.
    pub fn is_structured(&self) -> bool {
        self.encoding().is_some()
    }

    pub fn colours_stdout(&self) -> bool {
        self.colours_stdout
    }

    /// What is added to the commands that its messages suggest.
    pub fn location(&self) -> MutexGuard<'_, Location> {
        self.location.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Writes on stdout.
    pub fn print(&self, bytes: impl Into<Vec<u8>>) {
        self.send(Message::Stdout { bytes: bytes.into(), permit: None });
    }

    pub fn print_line(&self, text: impl std::fmt::Display) {
        self.print(format!("{text}\n"));
    }

    /// Prints one item of a list or stream, as JSON unless YAML was asked for.
    pub fn print_item(&self, item: &impl Serialize) {
        self.print_encoded(item, self.encoding().unwrap_or(Encoding::Json));
    }

    pub fn print_items(&self, items: &[impl Serialize]) {
        for item in items {
            self.print_item(item);
        }
    }

    /// Prints a Kubernetes object, as YAML unless JSON was asked for.
    pub fn print_manifest(&self, object: &impl Serialize) {
        self.print_encoded(object, self.encoding().unwrap_or(Encoding::Yaml));
    }

    fn print_encoded(&self, item: &impl Serialize, encoding: Encoding) {
        let mut bytes = Vec::new();
        encoding.append(&mut bytes, item);
        self.print(bytes);
    }

    /// Prints a job's lines, once stdout has room for them.
    pub async fn print_output(&self, output: &Output, format: LineFormat) {
        self.print_with_room(format.render(output)).await;
    }

    /// Writes on stdout, once that has room.
    pub async fn print_with_room(&self, bytes: Vec<u8>) {
        // Acquiring fails only on a closed semaphore, and this one is never closed.
        let permit = self.batch_permits.clone().acquire_owned().await.ok();
        self.send(Message::Stdout { bytes, permit });
    }

    /// Writes `label: text` on stderr.
    pub fn labelled(&self, style: Style, label: &str, text: &str) {
        let style = if self.colours_stderr { style } else { Style::new() };
        let text = printable(&self.location().complete(text));
        self.send(Message::Stderr(format!("{style}{label}:{style:#} {text}\n")));
    }

    pub fn info(&self, text: impl AsRef<str>) {
        if !self.is_quiet {
            self.labelled(INFO, "towline", text.as_ref());
        }
    }

    pub fn warn(&self, text: &str) {
        self.labelled(WARNING, "warning", text);
    }

    pub fn hint(&self, text: &str) {
        self.labelled(HINT, "hint", text);
    }

    pub fn error(&self, error: &Error) {
        self.labelled(ERROR, "error", &error.to_string());
        if let Some(hint) = error.hint() {
            self.hint(hint);
        }
    }

    pub fn notice(&self, notice: &Notice) {
        if notice.is_warning { self.warn(&notice.message) } else { self.info(&notice.message) }
    }

    /// Sets the status line that a terminal shows, after the time that has passed.
    pub fn set_status(&self, text: &str) {
        self.send(Message::Status(Some(printable(text))));
    }

    pub fn clear_status(&self) {
        self.send(Message::Status(None));
    }

    /// Keeps the status line off the terminal until the result is dropped, for a job that writes there itself.
    pub async fn hide_status(&self) -> HiddenStatus<'_> {
        self.send(Message::HideStatus(true));
        self.flush().await;
        HiddenStatus(self)
    }

    pub fn has_stdout_failed(&self) -> bool {
        self.stdout_error.borrow().is_some()
    }

    /// Shows a transfer in the status line until it is done.
    pub fn show_transfer(&self, transfer: &Transfer) {
        self.send(Message::Transfer(progress::of_transfer(transfer)));
    }

    /// Completes once stdout can no longer be written.
    pub async fn stdout_failed(&self) {
        // An error means that the writer is gone, and then stdout cannot be written either.
        self.stdout_error.clone().wait_for(Option::is_some).await.ok();
    }

    /// Whether stdout failed for another reason than that its reader has had enough.
    pub fn has_lost_output(&self) -> bool {
        self.stdout_error.borrow().is_some_and(|kind| kind != io::ErrorKind::BrokenPipe)
    }

    /// Waits until all has been written.
    pub async fn flush(&self) {
        let (done, written) = oneshot::channel();
        self.send(Message::Flush(done));
        // If the writer is gone, there is nothing to wait for.
        written.await.ok();
    }

    fn send(&self, message: Message) {
        // The writer outlives every console unless it panics, and then nothing can be printed.
        self.messages.send(message).ok();
    }
}
