//! Stdout and stderr. One thread writes both, so that they stay in order, and so that a reader who
//! pauses holds up neither signals nor the following of the job.

pub mod job;
mod lines;
pub mod progress;
mod screen;
pub mod table;

pub use lines::LineFormat;

use crate::cli::{Format, Global};
use anstyle::{AnsiColor, Style};
use clap::ColorChoice;
use screen::{Message, Screen};
use std::io::IsTerminal;
use std::sync::{Arc, mpsc};
use tokio::sync::{Semaphore, oneshot, watch};
use towline::{Error, Notice, Output};

/// Batches of output that may wait for stdout. The rest waits in the store.
const BATCHES_IN_FLIGHT: usize = 16;
pub const ERROR: Style = AnsiColor::Red.on_default().bold();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();
pub const HINT: Style = AnsiColor::Cyan.on_default().bold();
const QUIET: Style = Style::new().dimmed();

#[derive(Clone)]
pub struct Console {
    messages: mpsc::Sender<Message>,
    room: Arc<Semaphore>,
    stdout_error: watch::Receiver<Option<std::io::ErrorKind>>,
    is_quiet: bool,
    colours_stderr: bool,
    pub colours_stdout: bool,
}

/// Writes one item of a list or stream: a line of JSON, or a YAML document.
pub fn write_item(out: &mut Vec<u8>, format: Option<Format>, item: &impl serde::Serialize) {
    if format == Some(Format::Yaml) {
        out.extend_from_slice(b"---\n");
        out.extend(serde_saphyr::to_string(item).unwrap_or_default().into_bytes());
    } else if serde_json::to_writer(&mut *out, item).is_ok() {
        out.push(b'\n');
    }
}

/// Text from a cluster must not be able to steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', " ")
}

impl Console {
    pub fn open(global: &Global) -> Self {
        let is_capable = std::env::var_os("TERM").is_none_or(|name| name != "dumb");
        let wants_colour = is_capable && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let colours = |is_terminal| match global.color {
            ColorChoice::Always => true,
            ColorChoice::Never => false,
            ColorChoice::Auto => is_terminal && wants_colour,
        };
        let (stdout, stderr) = (std::io::stdout().is_terminal(), std::io::stderr().is_terminal());
        let (messages, inbox) = mpsc::channel();
        let (failed, stdout_error) = watch::channel(None);
        let screen = Screen::new(stderr && is_capable && !global.quiet && global.verbose == 0, failed);
        std::thread::spawn(move || screen.run(&inbox));
        let room = Arc::new(Semaphore::new(BATCHES_IN_FLIGHT));
        Self {
            messages,
            room,
            stdout_error,
            is_quiet: global.quiet,
            colours_stderr: colours(stderr),
            colours_stdout: colours(stdout),
        }
    }

    fn send(&self, message: Message) {
        self.messages.send(message).ok();
    }

    pub fn print(&self, bytes: impl Into<Vec<u8>>) {
        self.send(Message::Stdout(bytes.into(), None));
    }

    /// Prints a job's lines, once stdout has room for them.
    pub async fn print_lines(&self, output: &Output, format: LineFormat) {
        let permit = self.room.clone().acquire_owned().await.ok();
        self.send(Message::Stdout(format.render(output), permit));
    }

    /// Writes `label: text` on stderr.
    pub fn say(&self, style: Style, label: &str, text: &str) {
        let style = if self.colours_stderr { style } else { Style::new() };
        self.send(Message::Stderr(format!("{style}{label}:{style:#} {}\n", printable(text))));
    }

    pub fn info(&self, text: impl AsRef<str>) {
        if !self.is_quiet {
            self.say(QUIET, "towline", text.as_ref());
        }
    }

    pub fn warn(&self, text: &str) {
        self.say(WARNING, "warning", text);
    }

    pub fn hint(&self, text: Option<&str>) {
        text.into_iter().for_each(|text| self.say(HINT, "hint", text));
    }

    pub fn error(&self, error: &Error) {
        self.say(ERROR, "error", &error.to_string());
        self.hint(error.hint());
    }

    pub fn notice(&self, notice: &Notice) {
        if notice.is_warning { self.warn(&notice.message) } else { self.info(&notice.message) }
    }

    /// Sets the status line that a terminal shows, with the time that has passed.
    pub fn progress(&self, text: Option<String>) {
        self.send(Message::Progress(text.as_deref().map(printable)));
    }

    /// Completes once stdout can no longer be written.
    pub async fn stdout_failed(&self) {
        self.stdout_error.clone().wait_for(Option::is_some).await.ok();
    }

    /// Whether stdout failed for another reason than that its reader has had enough.
    pub fn lost_output(&self) -> bool {
        self.stdout_error.borrow().is_some_and(|kind| kind != std::io::ErrorKind::BrokenPipe)
    }

    /// Waits until all has been written.
    pub async fn flush(&self) {
        let (done, written) = oneshot::channel();
        self.send(Message::Flush(done));
        written.await.ok();
    }
}
