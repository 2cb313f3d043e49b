//! Runs a shell script in one of a pod's helper containers.

use crate::kubernetes::http::exec::{ExecInput, ExecOutput, Streams, exec};
use crate::kubernetes::http::{Api, Failure};
use bytes::Bytes;
use std::time::Duration;
use tokio::time::timeout;
use towline_core::view::Meta;

pub struct Script {
    input: ExecInput,
    output: ExecOutput,
    patience: Duration,
}

impl Script {
    /// The arguments reach the script as `$1` and so on, never as shell text.
    pub async fn start(
        api: &Api,
        pod: &Meta,
        container: &str,
        script: &str,
        arguments: &[&str],
        with_stdin: bool,
    ) -> Result<Self, Failure> {
        let command = [&["/bin/sh", "-c", script, "towline"], arguments].concat();
        let streams = if with_stdin { Streams::StdinAndStderr } else { Streams::Stderr };
        let (input, output) = exec(api, pod, container, &command, streams).await?;
        Ok(Self { input, output, patience: api.patience() / 2 })
    }

    pub async fn write(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        timeout(self.patience, self.input.write(bytes)).await.map_err(|_| Failure::broken("the connection broke"))?
    }

    /// The next bytes of stdout, or none once the script has ended.
    pub async fn read(&mut self) -> Result<Option<Bytes>, Failure> {
        timeout(self.patience, self.output.read()).await.map_err(|_| Failure::broken("the connection went silent"))?
    }

    /// Waits for the script's end, and gives its exit code and the end of its stderr.
    pub async fn finish(mut self) -> Result<(i32, String), Failure> {
        while self.read().await?.is_some() {}
        Ok(self.output.ending())
    }
}
