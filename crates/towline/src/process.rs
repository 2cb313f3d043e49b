//! A process in a job, with its streams.

use crate::error::{Error, ErrorKind, Result};
use crate::files::plain;
use futures::future::{Either, select};
use std::io::{self, Read, Write};
use std::pin::pin;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::io::SyncIoBridge;
use towline_protocol::TerminalSize;

/// How much each stream holds, as a pipe does.
pub const PIPE_SIZE: usize = 256 << 10;
/// How long to wait for a terminal or pipe that another process has made non-blocking.
const RETRY_DELAY: Duration = Duration::from_millis(2);

/// A running process, from [`crate::Container::exec`] or [`crate::JobHandle::attach`].
///
/// Its streams behave as pipes do: it is held back while they are full, so read both or drop them.
#[non_exhaustive]
pub struct Process {
    /// Dropping all its clones hangs up.
    pub control: ProcessControl,
    /// Dropping it ends the input.
    pub stdin: Box<dyn AsyncWrite + Send + Unpin>,
    /// With a terminal, it has stderr too. It is whole only if [`ProcessControl::wait`] succeeds.
    pub stdout: Box<dyn AsyncRead + Send + Unpin>,
    /// It also has the reason why a program could not be started.
    pub stderr: Box<dyn AsyncRead + Send + Unpin>,
}

/// Steers a [`Process`], and waits for it. What is asked of one that has ended does nothing.
#[derive(Debug, Clone)]
pub struct ProcessControl {
    orders: mpsc::UnboundedSender<Order>,
    exit: watch::Receiver<Option<Result<i32>>>,
}

#[derive(Debug)]
pub enum Order {
    Resize(TerminalSize),
    Signal(u8),
    HangUp,
}

/// The other ends of a [`Process`], for the task that has its connection.
pub struct Ends {
    pub stdin: DuplexStream,
    pub stdout: DuplexStream,
    pub stderr: DuplexStream,
    pub orders: mpsc::UnboundedReceiver<Order>,
}

pub fn hung_up() -> Error {
    Error::new(ErrorKind::Unknown, "the process was hung up on before it ended")
}

impl ProcessControl {
    fn order(&self, order: Order) {
        self.orders.send(order).ok();
    }

    /// Gives its terminal a new size.
    pub fn resize(&self, columns: u16, rows: u16) {
        self.order(Order::Resize(TerminalSize { columns, rows }));
    }

    /// Sends it the signal that has this number on Linux. In a job with no agent, it can only hang up.
    pub fn signal(&self, number: u8) {
        self.order(Order::Signal(number));
    }

    /// Leaves it, without ending its input as if that were complete.
    pub fn hang_up(&self) {
        self.order(Order::HangUp);
    }

    /// Waits until it has ended and all its output is in its streams, and gives its exit code as a shell would.
    pub async fn wait(&self) -> Result<i32> {
        let mut exit = self.exit.clone();
        let ended = exit.wait_for(Option::is_some).await;
        ended.ok().and_then(|exit| exit.clone()).unwrap_or_else(|| Err(hung_up()))
    }
}

impl Process {
    /// `connect` runs in a task of its own, so that it can still hang up once this is dropped.
    pub(crate) fn spawn<Connection>(connect: impl FnOnce(Ends) -> Connection) -> Self
    where
        Connection: Future<Output = Result<i32>> + Send + 'static,
    {
        let [stdin, stdout, stderr] = [(); 3].map(|()| tokio::io::duplex(PIPE_SIZE));
        let (order_sender, orders) = mpsc::unbounded_channel();
        let (publish, exit) = watch::channel(None);
        let connection = connect(Ends { stdin: stdin.0, stdout: stdout.0, stderr: stderr.0, orders });
        tokio::spawn(async move { publish.send_replace(Some(connection.await)) });
        let control = ProcessControl { orders: order_sender, exit };
        Self { control, stdin: Box::new(stdin.1), stdout: Box::new(stdout.1), stderr: Box::new(stderr.1) }
    }

    /// Connects it to streams that block, such as files or this program's own, and gives its exit code.
    ///
    /// If `input` cannot be read, it hangs up, so that the process does not take a part for the whole.
    pub async fn communicate(
        self,
        input: impl Read + Send + 'static,
        stdout: impl Write + Send + 'static,
        stderr: impl Write + Send + 'static,
    ) -> Result<i32> {
        let control = self.control;
        let mut stdin = SyncIoBridge::new(self.stdin);
        let feeding = on_thread(move || copy(input, &mut stdin).map_err(|error| (error, stdin)));
        let outputs = (SyncIoBridge::new(self.stdout), SyncIoBridge::new(self.stderr));
        let writing = [on_thread(move || copy(outputs.0, stdout)), on_thread(move || copy(outputs.1, stderr))];
        let ending = pin!(async {
            let code = control.wait().await;
            for written in writing {
                if let Ok(Err(error)) = written.await {
                    return Err(Error::new(ErrorKind::Store, format!("cannot write the output: {}", plain(&error))));
                }
            }
            code
        });
        match select(ending, feeding).await {
            Either::Left((code, _)) => code,
            Either::Right((Ok(Err((error, _open_stdin))), ending)) => {
                control.hang_up();
                ending.await.ok();
                Err(Error::invalid(format!("cannot read the input: {}", plain(&error))))
            }
            Either::Right((_, ending)) => ending.await,
        }
    }
}

/// A read of stdin may never return, and must not keep a runtime from shutting down.
fn on_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> oneshot::Receiver<T> {
    let (sender, result) = oneshot::channel();
    std::thread::spawn(move || sender.send(work()).ok());
    result
}

fn patiently<T>(mut step: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match step() {
            Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {
                std::thread::sleep(RETRY_DELAY);
            }
            result => return result,
        }
    }
}

/// Passes on each chunk at once. A reader that has had enough is no error.
fn copy(mut source: impl Read, mut sink: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; PIPE_SIZE];
    let mut copy_all = || loop {
        let length = patiently(|| source.read(&mut buffer))?;
        if length == 0 {
            return Ok(());
        }
        let mut rest = &buffer[..length];
        while !rest.is_empty() {
            match patiently(|| sink.write(rest))? {
                0 => return Err(io::Error::from(io::ErrorKind::WriteZero)),
                written => rest = &rest[written..],
            }
        }
        patiently(|| sink.flush())?;
    };
    copy_all().or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

impl std::fmt::Debug for Process {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Process").finish_non_exhaustive()
    }
}
