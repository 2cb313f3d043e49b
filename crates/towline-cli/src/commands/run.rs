//! `towline run`.

use super::result_file::ResultFile;
use super::stream::{self, LineFlags, Show, SinkFlags, WaitFlags};
use crate::cli::Format;
use crate::console::job::address;
use crate::exit;
use crate::job_flags::JobFlags;
use crate::session::Session;
use crate::signals::Signals;
use clap::{Args, ValueEnum};
use futures::future::try_join_all;
use std::pin::pin;
use towline::{DryRun, Error, Follow, JobHandle, Submission};

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum Checker {
    Client,
    Server,
}

#[derive(Debug, Args)]
pub struct Run {
    #[command(flatten)]
    pub(super) job: JobFlags,
    /// Print the objects and create nothing; with `=server` the cluster checks them too
    #[arg(long, value_name = "WHERE", num_args = 0..=1, require_equals = true, default_missing_value = "client", help_heading = "Output")]
    pub(super) dry_run: Option<Checker>,
    #[command(flatten)]
    lines: LineFlags,
    #[command(flatten)]
    pub(super) wait: WaitFlags,
    #[command(flatten)]
    sinks: SinkFlags,
}

impl Run {
    pub(super) fn needs_a_follower(&self, has_service: bool) -> impl Iterator<Item = &'static str> {
        let spec = &self.job.0;
        let flags = [
            (spec.start_timeout.is_some() && !has_service, "--start-timeout"),
            (spec.log_fraction.is_some() && !has_service, "--log-fraction"),
            (!self.sinks.sink.is_empty(), "--sink"),
            (spec.sidecars.as_deref() == Some("stop") && !has_service, "--sidecars stop"),
        ];
        flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| flag)
    }

    /// Starts the jobs, or prints them if this is a dry run.
    pub(super) async fn start(&self, session: &Session, stays: bool) -> Result<Option<(Submission, Follow)>, Error> {
        let (client, spec) = (session.client().await?, self.job.0.clone());
        let Some(checker) = self.dry_run else {
            let follow = self.wait.follow(self.sinks.follow(&client)?);
            let submission = if stays { client.apply(spec).await? } else { client.apply_detached(spec).await? };
            submission.warnings.iter().for_each(|warning| session.console.warn(warning));
            let is_queued = submission.jobs.iter().filter_map(JobHandle::first_status).any(|job| !job.id.is_empty());
            let verb = if is_queued { "queued" } else { "applied" };
            let is_job = |resource: &&String| {
                ["job/", "pod/", "secret/towline-cargo-"].iter().any(|start| resource.starts_with(start))
            };
            submission
                .resources
                .iter()
                .filter(|resource| !is_job(resource))
                .for_each(|resource| session.console.info(format!("{verb} {resource}")));
            return Ok(Some((submission, follow)));
        };
        let objects = client
            .dry_run(spec, if matches!(checker, Checker::Server) { DryRun::Server } else { DryRun::Client })
            .await?;
        let format = session.global.output.filter(|_| session.is_structured()).or(Some(Format::Yaml));
        let mut text = Vec::new();
        for object in &objects {
            match session.global.output {
                Some(Format::Name) => text.extend(format!("{}\n", towline_core::manifest::title(object)).bytes()),
                _ => crate::console::write_item(&mut text, format, object),
            }
        }
        session.console.print(text);
        Ok(None)
    }

    /// Gives the exit code; as an error if a signal asks to leave at once.
    pub async fn execute(self, session: &Session, signals: &mut Signals) -> Result<i32, i32> {
        let refuse = |error, file| {
            stream::refuse(session, &error, exit::of_error(&error), self.job.0.name.as_deref(), Show::Everything, file)
        };
        let result_file = match ResultFile::prepare(self.wait.result_file.as_deref()) {
            Ok(file) => file,
            Err(error) => return Ok(refuse(error, ResultFile::default())),
        };
        // A request in flight may create the job, so the first signal waits to know what to cancel.
        let (mut starting, mut signal) = (pin!(self.start(session, true)), None);
        let started = loop {
            tokio::select! {
                started = &mut starting => break started,
                code = signals.next() => {
                    if signal.replace(code).is_some() || self.dry_run.is_some() {
                        return Err(code);
                    }
                    session.console.info("waiting to learn whether the job was created; interrupt again to leave at once");
                }
            }
        };
        let (jobs, follow) = match started {
            Ok(Some((submission, follow))) if !submission.jobs.is_empty() => (submission.jobs, follow),
            Ok(_) => return Ok(signal.unwrap_or(0)),
            Err(error) => return Ok(signal.into_iter().fold(refuse(error, result_file), |_, signal| signal)),
        };
        result_file.clear();
        for job in &jobs {
            let verb = match job.first_status() {
                _ if !job.is_new() => "following the existing",
                Some(status) if !status.id.is_empty() => "queued",
                _ => "created",
            };
            session.console.info(format!("{verb} job {}", address(job.kind(), job.name())));
        }
        let mut following = pin!(stream::follow(session, &jobs, &follow, self.lines, Show::Everything));
        let code = match signal {
            Some(code) => code,
            None => tokio::select! {
                followed = &mut following => return Ok(stream::conclude(session, &jobs, followed, Show::Everything, result_file)),
                code = signals.next() => code,
            },
        };
        if !jobs.iter().all(JobHandle::cancels_on_interrupt) {
            let left = jobs.iter().filter(|job| !job.cancels_on_interrupt());
            left.for_each(|job| {
                session.console.info(format!(
                    "detached; follow the job again with `towline attach {}`",
                    address(job.kind(), job.name())
                ))
            });
        }
        let cancelled: Vec<_> = jobs.iter().filter(|job| job.cancels_on_interrupt()).collect();
        if cancelled.is_empty() {
            return Err(code);
        }
        session.console.info("cancelling the job; interrupt again to leave at once");
        let cancelling = try_join_all(cancelled.iter().map(|job| job.cancel()));
        let draining = async { Ok(if cancelled.len() == jobs.len() { following.await } else { Vec::new() }) };
        tokio::select! {
            ended = futures::future::try_join(cancelling, draining) => match ended {
                Ok((_, followed)) => drop(stream::conclude(session, &jobs, followed, Show::Everything, result_file)),
                Err(error) => session.console.error(&error),
            },
            code = signals.next() => return Err(code),
        }
        Ok(code)
    }
}
