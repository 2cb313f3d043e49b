//! Runs a command in one of a pod's containers.

use super::api::Api;
use super::errors::parse;
use super::request::{self, Request};
use super::socket::{Outgoing, Socket, broke};
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{SinkExt, StreamExt};
use serde_json::json;
use towline_core::lifecycle::failure::Failure;
use towline_core::view::Meta;
use towline_protocol::TerminalSize;

const LONGEST_STDERR: usize = 4096;

pub const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const STATUS: u8 = 3;
const RESIZE: u8 = 4;
const CLOSE: u8 = 255;

/// The streams that a command gets, beside its stdout.
#[derive(Clone, Copy, PartialEq)]
pub enum Streams {
    Stderr,
    StdinAndStderr,
    Terminal,
}

pub enum ExecEvent {
    Stdout(Bytes),
    Stderr(Bytes),
    Exit(i32),
}

pub struct ExecInput {
    pub outgoing: Outgoing,
    pub can_close: bool,
}

pub struct ExecOutput {
    incoming: BoxStream<'static, Result<(u8, Bytes), Failure>>,
    stderr: Vec<u8>,
    code: Option<i32>,
}

pub async fn exec(
    api: &Api,
    pod: &Meta,
    container: &str,
    command: &[impl ToString],
    streams: Streams,
) -> Result<(ExecInput, ExecOutput), Failure> {
    let request = Request::get(format!("{}/exec", request::object(&pod.namespace, "pods", &pod.name)))
        .with("container", container)
        .with("stdin", streams != Streams::Stderr)
        .with("stdout", true)
        .with(if streams == Streams::Terminal { "tty" } else { "stderr" }, true)
        .with_each("command", command);
    let Socket { incoming, outgoing, can_close_channels } = Socket::open(api, &request).await?;
    Ok((ExecInput { outgoing, can_close: can_close_channels }, ExecOutput { incoming, stderr: Vec::new(), code: None }))
}

impl ExecInput {
    pub async fn write(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        self.outgoing.send((STDIN, bytes.to_vec())).await
    }

    pub async fn resize(&mut self, size: TerminalSize) -> Result<(), Failure> {
        self.outgoing.send((RESIZE, json!({"Width": size.columns, "Height": size.rows}).to_string().into())).await
    }

    pub async fn close(&mut self) -> Result<(), Failure> {
        self.outgoing.send((CLOSE, vec![STDIN])).await
    }
}

impl ExecOutput {
    pub async fn next(&mut self) -> Result<ExecEvent, Failure> {
        loop {
            match self.incoming.next().await.ok_or_else(broke)?? {
                (_, bytes) if bytes.is_empty() => {}
                (STDOUT, bytes) => return Ok(ExecEvent::Stdout(bytes)),
                (STDERR, bytes) => return Ok(ExecEvent::Stderr(bytes)),
                (STATUS, status) => return exit_code(&status).map(ExecEvent::Exit),
                _ => {}
            }
        }
    }

    /// The next bytes of stdout, or none once the command has ended. It keeps the end of stderr.
    pub async fn read(&mut self) -> Result<Option<Bytes>, Failure> {
        while self.code.is_none() {
            match self.next().await? {
                ExecEvent::Stdout(bytes) => return Ok(Some(bytes)),
                ExecEvent::Stderr(text) => {
                    self.stderr.extend(text);
                    self.stderr.drain(..self.stderr.len().saturating_sub(LONGEST_STDERR));
                }
                ExecEvent::Exit(code) => self.code = Some(code),
            }
        }
        Ok(None)
    }

    /// The exit code and the end of stderr, once all has been read.
    pub fn ending(&self) -> (i32, String) {
        (self.code.unwrap_or_default(), String::from_utf8_lossy(&self.stderr).trim().to_owned())
    }
}

fn exit_code(status: &[u8]) -> Result<i32, Failure> {
    let status: serde_json::Value = parse(status)?;
    let code = status["details"]["causes"][0]["message"].as_str().and_then(|code| code.parse().ok());
    match code {
        Some(code) => Ok(code),
        None if status["status"] == "Success" => Ok(0),
        None => Err(Failure::status(400, status["message"].as_str().unwrap_or_default())),
    }
}
