//! Runs a script in one of a pod's containers, over the API's WebSocket protocol.
//!
//! The first byte of each message names its channel: stdin, stdout, stderr, or the final status.

use super::api::Api;
use super::errors::parse;
use super::request::{self, Request};
use bytes::Bytes;
use futures::{Sink, SinkExt, Stream, StreamExt};
use std::pin::Pin;
use std::time::Duration;
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::{Error, Message};
use towline_core::lifecycle::failure::Failure;
use towline_core::view::Meta;

const LONGEST_STDERR: usize = 4096;

const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const STATUS: u8 = 3;

trait Socket: Stream<Item = Result<Message, Error>> + Sink<Message, Error = Error> + Send {}
impl<T: Stream<Item = Result<Message, Error>> + Sink<Message, Error = Error> + Send> Socket for T {}

pub struct Exec {
    socket: Pin<Box<dyn Socket>>,
    patience: Duration,
    stderr: Vec<u8>,
    code: Option<i32>,
}

fn broke() -> Failure {
    Failure::broken("the connection broke")
}

impl Exec {
    /// The arguments reach the script as `$1` and so on, never as shell text.
    pub async fn start(
        api: &Api,
        pod: &Meta,
        container: &str,
        script: &str,
        arguments: &[&str],
        with_stdin: bool,
    ) -> Result<Self, Failure> {
        let request = Request::get(format!("{}/exec", request::object(&pod.namespace, "pods", &pod.name)));
        let mut request =
            request.with("container", container).with("stdin", with_stdin).with("stdout", true).with("stderr", true);
        for word in ["/bin/sh", "-c", script, "towline"].iter().chain(arguments) {
            request = request.with("command", word);
        }
        let connection = api.upgrade(&request).await?;
        Ok(Self {
            socket: Box::pin(connection.into_stream()),
            patience: api.patience() / 2,
            stderr: Vec::new(),
            code: None,
        })
    }

    pub async fn write(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        let sending = self.socket.send(Message::binary([&[STDIN], bytes].concat()));
        match timeout(self.patience, sending).await {
            Ok(Ok(())) => Ok(()),
            Ok(Err(_)) | Err(_) => Err(broke()),
        }
    }

    /// The next bytes of stdout, or none once the script has ended.
    pub async fn read(&mut self) -> Result<Option<Bytes>, Failure> {
        // The pings of a server that is only alive must not pass for progress.
        let next = async {
            while self.code.is_none() {
                let Some(Ok(message)) = self.socket.next().await else { return Err(broke()) };
                let Message::Binary(message) = message else { continue };
                match message.split_first() {
                    Some((&STDOUT, [_, ..])) => return Ok(Some(message.slice(1..))),
                    Some((&STDERR, text)) => {
                        self.stderr.extend(text);
                        self.stderr.drain(..self.stderr.len().saturating_sub(LONGEST_STDERR));
                    }
                    Some((&STATUS, status @ [_, ..])) => self.code = Some(exit_code(status)?),
                    _ => {}
                }
            }
            Ok(None)
        };
        timeout(self.patience, next).await.map_err(|_| Failure::broken("the connection went silent"))?
    }

    /// Waits for the script's end, and gives its exit code and the end of its stderr.
    pub async fn finish(mut self) -> Result<(i32, String), Failure> {
        while self.read().await?.is_some() {}
        Ok((self.code.unwrap_or_default(), String::from_utf8_lossy(&self.stderr).trim().to_owned()))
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
