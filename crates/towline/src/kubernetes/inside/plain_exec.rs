//! Runs a process in a container that has no agent, as kubectl does. It does not outlast its connection.

use crate::error::{Error, ErrorKind, Result};
use crate::kubernetes::http::exec::{ExecEvent, ExecInput, ExecOutput, Streams, exec};
use crate::kubernetes::http::{Api, Failure};
use crate::notices::Notices;
use crate::process::{Ends, Order, Process, hung_up};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::sync::{Mutex, mpsc};
use towline_core::tracker::start_error_code;
use towline_core::view::Meta;
use towline_protocol::TerminalSize;

const CHUNK: usize = 32 << 10;
const SIGPIPE: i32 = 13;
/// Ctrl-D, which is all that a terminal knows of the end of input.
const END_OF_INPUT: &[u8] = b"\x04";

pub async fn start(
    api: &Api,
    pod: &Meta,
    container: &str,
    command: &[String],
    terminal: Option<TerminalSize>,
) -> Result<Process, Failure> {
    let streams = if terminal.is_some() { Streams::Terminal } else { Streams::StdinAndStderr };
    let (mut input, output) = exec(api, pod, container, command, streams).await?;
    if let Some(size) = terminal {
        input.resize(size).await?;
    }
    let notices = api.notices.clone();
    Ok(Process::spawn(|Ends { stdin, stdout, stderr, orders }| async move {
        let input = Mutex::new(input);
        let feeding = async {
            // If the input cannot be sent, the output says why.
            feed(stdin, &input, terminal.is_some(), &notices).await.ok();
            std::future::pending().await
        };
        tokio::select! {
            biased;
            code = obey(orders, &input) => code,
            code = drain(output, stdout, stderr) => code,
            code = feeding => code,
        }
    }))
}

/// The handshake tells, whether or not the image has the command.
pub async fn can_close_stdin(api: &Api, pod: &Meta, container: &str) -> Result<bool, Failure> {
    let (input, _) = exec(api, pod, container, &["true"], Streams::Stderr).await?;
    Ok(input.can_close)
}

async fn obey(mut orders: mpsc::UnboundedReceiver<Order>, input: &Mutex<ExecInput>) -> Result<i32> {
    loop {
        match orders.recv().await {
            Some(Order::Resize(size)) => drop(input.lock().await.resize(size).await),
            Some(Order::Signal(_) | Order::HangUp) | None => return Err(hung_up()),
        }
    }
}

async fn feed(
    mut stdin: DuplexStream,
    input: &Mutex<ExecInput>,
    is_terminal: bool,
    notices: &Notices,
) -> Result<(), Failure> {
    let mut buffer = vec![0; CHUNK];
    let mut has_sent = false;
    while let Ok(length @ 1..) = stdin.read(&mut buffer).await {
        input.lock().await.write(&buffer[..length]).await?;
        has_sent = true;
    }
    let mut input = input.lock().await;
    if is_terminal {
        return input.write(END_OF_INPUT).await;
    }
    if input.can_close {
        return input.close().await;
    }
    if has_sent {
        notices.info("the job has no agent, and before Kubernetes 1.30 a command is not told that its input has ended");
    }
    Ok(())
}

async fn drain(mut output: ExecOutput, mut stdout: DuplexStream, mut stderr: DuplexStream) -> Result<i32> {
    loop {
        match output.next().await {
            Ok(ExecEvent::Stdout(bytes)) => {
                if stdout.write_all(&bytes).await.is_err() {
                    return Ok(128 + SIGPIPE);
                }
            }
            Ok(ExecEvent::Stderr(bytes)) => drop(stderr.write_all(&bytes).await),
            Ok(ExecEvent::Exit(code)) => return Ok(code),
            Err(failure) => {
                let message = failure.to_string();
                let Some(code) = start_error_code(&message) else {
                    return Err(Error::new(ErrorKind::Unknown, message));
                };
                stderr.write_all(format!("{message}\n").as_bytes()).await.ok();
                return Ok(code);
            }
        }
    }
}
