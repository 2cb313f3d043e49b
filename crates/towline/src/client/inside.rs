//! The calls of a job's handle that reach into its running containers.

use super::container::{Container, await_containers};
use super::follow::Follow;
use super::handle::JobHandle;
use super::outcome::Outcome;
use super::port_forward::PortForward;
use super::transfer_task::TransferTask;
use crate::agent;
use crate::error::{Error, ErrorKind, Result};
use crate::model::ResourceUse;
use crate::ports::Listener;
use crate::process::Process;
use crate::transfer::{FetchTarget, ProjectOutputs, TransferPlan};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use towline_core::status::{Reason, State, Verdict, last_attempts};
use towline_core::syntax::values::Port;
use towline_protocol::{Request, TerminalSize};

impl JobHandle {
    /// The main container of its running pod, or of the one that `keep_failed` has kept. In an array, `index` picks
    /// the task, and may be left out while only one has a container. It waits a minute for a pod that is starting.
    pub async fn container(&self, index: Option<u32>) -> Result<Container> {
        let patience = self.job.connection.settings.timeouts.request * 4;
        let mut running = await_containers(&self.job, index, Some(patience)).await?;
        let mut indexes: Vec<_> = running.iter().filter_map(|container| container.running.index()).collect();
        indexes.dedup();
        if indexes.len() > 1 {
            let indexes = towline_core::syntax::indexes::write(&indexes);
            return Err(Error::invalid(format!("job {} has several tasks to choose from", self.name()))
                .with_hint(format!("pass --index with one of {indexes}")));
        }
        Ok(running.swap_remove(0))
    }

    /// Takes the streams of a job that was started with `stdin`, once it runs. Its command waits for this.
    /// [`Self::wait`] then gives the outcome, with the reason for a failure.
    pub async fn attach(&self) -> Result<Process> {
        if !self.job.awaits_client {
            return Err(Error::invalid(format!("job {} has no streams to attach to", self.name()))
                .with_hint("they go to the caller that starts a job with the option stdin"));
        }
        tokio::select! {
            biased;
            process = self.take_streams(TerminalSize::default()) => process,
            // Only a follower finds out that a job can never start.
            outcome = self.wait_with(Follow::default().quietly(), |_| {}) => {
                let cause = outcome?.status.message.unwrap_or_default();
                Err(Error::new(ErrorKind::NotFound, format!("job {} has ended: {cause}", self.name())))
            }
        }
    }

    async fn take_streams(&self, size: TerminalSize) -> Result<Process> {
        let running = await_containers(&self.job, None, None).await?;
        let agent = running[0].running.agent().ok_or_else(|| Error::new(ErrorKind::Refused, "the job has no agent"))?;
        Ok(agent::start(agent, Request::Attach { size }))
    }

    /// Whether its command waits for this handle to take its streams.
    #[doc(hidden)]
    pub fn awaits_client(&self) -> bool {
        self.job.awaits_client
    }

    /// For how long the container of a job that has ended is kept for a look inside, if it is.
    #[doc(hidden)]
    pub async fn kept_for(&self) -> Option<Duration> {
        let seconds = self.job.keep_failed?;
        let kept = self.job.connection.containers.containers(self.reference(), None, Duration::ZERO).await.ok()?;
        (!kept.is_empty()).then(|| Duration::from_secs(seconds))
    }

    /// Has `talk` take the streams, if the job starts while `following` lasts. Gives what that gives, and the error
    /// that cut the streams short. If `has_ended` holds, the job's last output is waited for.
    #[doc(hidden)]
    pub async fn with_streams<T, Talk: Future<Output = Result<i32>>>(
        &self,
        (columns, rows): (u16, u16),
        talk: impl FnOnce(Process) -> Talk,
        following: impl Future<Output = T>,
        has_ended: impl FnOnce(&T) -> bool,
    ) -> (T, Option<Error>) {
        let mut following = pin!(following);
        let process = tokio::select! {
            followed = &mut following => return (followed, None),
            process = self.take_streams(TerminalSize { columns, rows }) => process,
        };
        let mut talking = pin!(async { talk(process?).await });
        let (followed, talked) = tokio::select! {
            talked = &mut talking => {
                // The command may go on for long, so its user must not be left to wonder until it ends.
                if let Some(error) = talked.as_ref().err().filter(|error| error.kind() != ErrorKind::NotFound) {
                    self.job.notices().warn(format!("job {} goes on without its streams: {error}", self.name()));
                }
                (following.await, talked.err())
            }
            followed = &mut following => {
                let talked = if has_ended(&followed) { talking.await.err() } else { None };
                (followed, talked)
            }
        };
        (followed, talked)
    }

    /// Waits as [`Self::wait_with`] does, with this program's own streams as those of a job that has `stdin`.
    #[doc(hidden)]
    pub async fn wait_with_own_streams(
        &self,
        follow: Follow,
        progress: impl FnMut(&towline_core::status::JobStatus) + Send,
    ) -> Result<Outcome> {
        let waiting = self.wait_with(follow, progress);
        if !self.job.awaits_client {
            return waiting.await;
        }
        let talk = |process: Process| process.communicate(std::io::stdin(), std::io::stdout(), std::io::stderr());
        let TerminalSize { columns, rows } = TerminalSize::default();
        let (outcome, error) = Box::pin(self.with_streams((columns, rows), talk, waiting, Result::is_ok)).await;
        let mut outcome = outcome?;
        if let Some(error) = error.filter(|_| outcome.status.state == State::Succeeded) {
            let message = format!("the command succeeded, but its streams were cut short: {error}");
            Verdict::failed(Reason::ClientLost, message).write_to(&mut outcome.status);
        }
        Ok(outcome)
    }

    /// Listens on loopback at `local`, or with 0 at any free port, and passes each connection on to the job's `port`.
    /// In an array they go to the task with `index`, or else to the lowest that runs.
    pub async fn forward_port(&self, local: u16, port: u16, index: Option<u32>) -> Result<PortForward> {
        let patience = self.job.connection.settings.timeouts.request * 4;
        await_containers(&self.job, index, Some(patience)).await?;
        let listener = Listener::bind(Port { local, remote: port }).await?;
        Ok(self.job.forward(Arc::new(listener), index))
    }

    /// The ports that its `port` options have opened. They are forwarded for as long as this handle lives.
    pub fn forwarded_ports(&self) -> &[PortForward] {
        &self.job.ports
    }

    /// What each of its running pods uses now. It needs no metrics server.
    pub async fn resource_use(&self) -> Result<Vec<ResourceUse>> {
        self.job.connection.containers.resource_use(self.reference()).await
    }

    /// Takes up the `sync` of a job that has one and is still running, for as long as this handle lives. Its
    /// outputs then go to the current folder, at the end too.
    #[doc(hidden)]
    pub async fn resume_sync(&mut self, overwrite: bool) -> Result<()> {
        if self.is_history {
            return Ok(());
        }
        let Some(seconds) = self.job.connection.containers.sync_interval(self.reference()).await? else {
            return Ok(());
        };
        let status = self.status().await?;
        let files = self.job.connection.files.clone();
        let target = FetchTarget::new(files.fetches(self.reference()).await?, ".".as_ref(), overwrite);
        let Some(target) = target.filter(|_| !status.state.is_final()) else { return Ok(()) };
        let target = target.in_project(ProjectOutputs::of(&self.job.connection.settings));
        let indexes: Option<Vec<_>> = status.tasks.map(|_| last_attempts(&status).into_keys().flatten().collect());
        target.check(indexes.as_deref()).map_err(|error| error.within("--sync does not go on"))?;
        let plan = TransferPlan { input_archive: None, fetch_target: Some(target.synced_every(Some(seconds))) };
        self.job.transfers = Some(Arc::new(TransferTask::start(files, self.reference().clone(), plan)));
        Ok(())
    }
}
