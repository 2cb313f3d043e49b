//! Connects a process in a job to Towline's own stdin, stdout and stderr.

use crate::console::Console;
use crate::format::Encoding;
use crate::signals;
use crate::terminal::{self, RawMode};
use base64::Engine;
use serde_json::json;
use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::AsFd;
use std::time::Duration;
use tokio::signal::unix::{SignalKind, signal};
use towline::{Error, Process, ProcessControl};

/// Ctrl-C reaches all of a pipeline at once, so the input may end a moment before Towline learns why.
const SIGNAL_LAG: Duration = Duration::from_millis(20);
/// How long a process is given to hear of a hangup before Towline leaves.
const HANGUP_TIME: Duration = Duration::from_secs(2);

/// What `-i` and `-t` ask for.
#[derive(Clone, Copy)]
pub struct Streams {
    pub stdin: bool,
    pub tty: bool,
}

/// A stream with no buffer. One that was closed from the start is like `/dev/null`, which `std` has put there.
fn unbuffered(stream: impl AsFd) -> Result<File, Error> {
    let copy = stream.as_fd().try_clone_to_owned();
    copy.map(File::from).map_err(|error| Error::new(towline::ErrorKind::Store, format!("cannot use a stream: {error}")))
}

/// Stdin, whose end is not passed on after a signal. The command would take part of a dump for all of it.
struct Input(File);

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        if length == 0 && !self.0.metadata().is_ok_and(|input| input.is_file()) {
            std::thread::sleep(SIGNAL_LAG);
            while signals::has_come() {
                std::thread::park();
            }
        }
        Ok(length)
    }
}

/// One of the job's streams, as items among the others of a JSON or YAML stdout.
struct Items {
    stream: &'static str,
    encoding: Encoding,
    console: Console,
    runtime: tokio::runtime::Handle,
}

impl Write for Items {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let data = base64::engine::general_purpose::STANDARD.encode(bytes);
        let mut item = Vec::new();
        self.encoding.append(&mut item, &json!({"type": "data", "stream": self.stream, "base64": data}));
        self.runtime.block_on(self.console.print_with_room(item));
        if self.console.has_stdout_failed() { Err(io::ErrorKind::BrokenPipe.into()) } else { Ok(bytes.len()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn output(console: &Console, name: &'static str, stream: impl AsFd) -> Result<Box<dyn Write + Send>, Error> {
    Ok(match console.encoding() {
        Some(encoding) => {
            let runtime = tokio::runtime::Handle::current();
            Box::new(Items { stream: name, encoding, console: console.clone(), runtime })
        }
        None => Box::new(unbuffered(stream)?),
    })
}

async fn pass_on_sizes(control: &ProcessControl) -> std::convert::Infallible {
    let Ok(mut changes) = signal(SignalKind::window_change()) else { return std::future::pending().await };
    loop {
        // It may also have changed while the job was starting.
        let (columns, rows) = terminal::size();
        control.resize(columns, rows);
        changes.recv().await;
    }
}

/// Tells the process that nobody is coming back.
pub async fn hang_up(control: &ProcessControl) {
    control.hang_up();
    tokio::time::timeout(HANGUP_TIME, control.wait()).await.ok();
}

impl Streams {
    /// Gives the process's exit code.
    pub async fn connect(self, console: &Console, process: Process) -> Result<i32, Error> {
        let input: Box<dyn Read + Send> =
            if self.stdin { Box::new(Input(unbuffered(io::stdin())?)) } else { Box::new(io::empty()) };
        let (stdout, stderr) = (output(console, "stdout", io::stdout())?, output(console, "stderr", io::stderr())?);
        let _hidden = console.hide_status().await;
        let control = process.control.clone();
        let communicating = process.communicate(input, stdout, stderr);
        if !self.tty {
            return communicating.await;
        }
        // These would end Towline with the terminal still raw.
        let fatal = [
            SignalKind::hangup,
            SignalKind::quit,
            SignalKind::alarm,
            SignalKind::user_defined1,
            SignalKind::user_defined2,
        ];
        let fatal = signals::any_of(&fatal.map(|kind| kind()));
        let raw_mode = self.stdin.then(RawMode::enter);
        tokio::select! {
            code = communicating => code,
            never = pass_on_sizes(&control) => match never {},
            number = fatal => {
                drop(raw_mode);
                hang_up(&control).await;
                std::process::exit(128 + number)
            }
        }
    }
}

/// Warns if stdin has data waiting, which a job without `-i` does not get.
pub fn warn_of_unread_stdin(console: &Console) {
    let stdin = io::stdin();
    if !stdin.is_terminal() && rustix::io::ioctl_fionread(&stdin).is_ok_and(|waiting| waiting > 0) {
        console.warn("stdin holds data that the job does not get; pass -i to send it");
    }
}
