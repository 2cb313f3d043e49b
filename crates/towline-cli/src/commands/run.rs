//! `towline run`. The first signal cancels the job or detaches from it, and the second leaves at once.

use crate::args::{DryRunMode, RunFlags};
use crate::console::Console;
use crate::console::job::{describe_forward, name_of};
use crate::exit::{self, Ending};
use crate::follow::{self, FinalReport, Followed, View};
use crate::session::Session;
use crate::signals::Signals;
use crate::streams::{self, Streams};
use crate::terminal;
use crate::{launch, lookup};
use clap::Args;
use futures::future::{try_join, try_join_all};
use std::pin::pin;
use std::sync::Arc;
use tokio::sync::Notify;
use towline::{Error, Follow, JobHandle, State};
use towline_core::syntax::duration;

#[derive(Debug, Args)]
pub struct Run {
    #[command(flatten)]
    flags: RunFlags,
}

impl From<RunFlags> for Run {
    fn from(flags: RunFlags) -> Self {
        Self { flags }
    }
}

impl Run {
    pub async fn execute(self, session: &Session, signals: &mut Signals) -> Result<Ending, Error> {
        if let Some(mode) = self.flags.dry_run {
            return Ok(self.dry_run(session, signals, mode).await);
        }
        let report = FinalReport::prepare(&session.console, &self.flags.wait, View::Everything)?;
        let report = report.started_with(&self.flags.job.spec);
        let mut can_restart = true;
        loop {
            match self.start_and_follow(session, signals, &report, can_restart).await {
                Some(ending) => return Ok(ending),
                None => can_restart = false,
            }
        }
    }

    async fn dry_run(&self, session: &Session, signals: &mut Signals, mode: DryRunMode) -> Ending {
        let report = FinalReport::without_result_file(&session.console, View::Everything);
        let printing = async {
            let client = session.client().await?;
            launch::dry_run(&client, &session.console, self.flags.job.spec.clone(), mode).await
        };
        tokio::select! {
            printed = printing => match printed {
                Ok(()) => Ending::Finished(exit::SUCCESS),
                Err(error) => Ending::Finished(self.fail_to_start(&report, &error)),
            },
            code = signals.next() => Ending::Interrupted(code),
        }
    }

    /// Gives nothing if the job is to be started again, for a wrong guess about its agent.
    async fn start_and_follow(
        &self,
        session: &Session,
        signals: &mut Signals,
        report: &FinalReport<'_>,
        can_restart: bool,
    ) -> Option<Ending> {
        let console = &session.console;

        // A request in flight may create the job, so the first signal waits to know what to cancel.
        let interrupt = Arc::new(Notify::new());
        let mut starting = pin!(self.start(session, interrupt.clone(), can_restart));
        let mut signal_code = None;
        let started = loop {
            tokio::select! {
                started = &mut starting => break started,
                code = signals.next() => {
                    if signal_code.is_some() {
                        return Some(Ending::Interrupted(code));
                    }
                    signal_code = Some(code);
                    interrupt.notify_one();
                    console.info("waiting to learn whether the job was created; interrupt again to leave at once");
                }
            }
        };
        let (jobs, options) = match started {
            Ok(started) => started,
            Err(error) => {
                let code = self.fail_to_start(report, &error);
                return Some(Ending::Finished(signal_code.unwrap_or(code)));
            }
        };
        if jobs.is_empty() {
            return Some(Ending::Finished(signal_code.unwrap_or(exit::SUCCESS)));
        }
        for job in &jobs {
            announce(console, job);
        }
        if can_restart {
            self.warn_of_unread_stdin(console, &jobs[0]);
        }

        let mut following = pin!(self.follow(console, &jobs, options));
        let signal_code = match signal_code {
            Some(code) => code,
            None => tokio::select! {
                followed = &mut following => {
                    if followed[0].error.as_ref().is_some_and(Error::asks_for_restart) {
                        return None;
                    }
                    let has_failed = followed[0].status.as_ref().is_some_and(|status| status.state == State::Failed);
                    let code = report.finish(&jobs, followed);
                    if has_failed {
                        tell_of_kept_container(console, &jobs[0]).await;
                    }
                    return Some(Ending::Finished(code));
                }
                code = signals.next() => code,
            },
        };
        tokio::select! {
            ending = cancel_or_detach(console, &jobs, following, report, signal_code) => Some(ending),
            code = signals.next() => Some(Ending::Interrupted(code)),
        }
    }

    fn warn_of_unread_stdin(&self, console: &Console, job: &JobHandle) {
        match self.flags.job.spec.stdin {
            None => streams::warn_of_unread_stdin(console),
            Some(true) if !job.awaits_client() => {
                console.warn("the job was there already, so it does not get this stdin")
            }
            Some(_) => {}
        }
    }

    async fn follow(&self, console: &Console, jobs: &[JobHandle], options: Follow) -> Vec<Followed> {
        let show = async |options| follow::show_jobs(console, jobs, &options, self.flags.lines, View::Everything).await;
        let Some(job) = jobs.first().filter(|job| job.awaits_client()) else { return show(options).await };
        let spec = &self.flags.job.spec;
        let streams = Streams { stdin: spec.stdin == Some(true), tty: spec.tty == Some(true) };
        // The streams have the output, so the log is only stored.
        let options = if self.flags.wait.no_logs { options } else { options.quietly() };
        let talk = |process| streams.connect(console, process);
        let has_ended = |followed: &Vec<Followed>| followed[0].error.is_none();
        let (mut followed, error) = job.with_streams(terminal::size(), talk, show(options), has_ended).await;
        // Without stdin, the log has all that the streams had.
        followed[0].stream_error = error.filter(|_| streams.stdin);
        followed
    }

    /// Gives the jobs, and the options to follow them with. A manifest may hold no job at all.
    async fn start(
        &self,
        session: &Session,
        interrupt: Arc<Notify>,
        can_restart: bool,
    ) -> Result<(Vec<JobHandle>, Follow), Error> {
        let client = session.client().await?;
        let options = self.flags.sinks.follow_options(&client)?;
        let spec = &self.flags.job.spec;
        let submission = client.apply_until(spec.clone(), interrupt, can_restart).await;
        let submission = lookup::suggesting(&client, spec.from.as_deref(), submission).await?;
        launch::report_resources(&session.console, spec, &submission);
        Ok((submission.jobs, self.flags.wait.apply_to(options)))
    }

    fn fail_to_start(&self, report: &FinalReport<'_>, error: &Error) -> i32 {
        report.fail(self.flags.job.spec.name.as_deref(), error, exit::of_start_error(error))
    }
}

fn announce(console: &Console, job: &JobHandle) {
    let verb = if !job.is_new() {
        "following the existing"
    } else if launch::is_from_service(job) {
        "queued"
    } else {
        "created"
    };
    console.info(format!("{verb} job {}", name_of(job)));
    for port in job.forwarded_ports() {
        console.info(describe_forward(port));
    }
}

async fn tell_of_kept_container(console: &Console, job: &JobHandle) {
    if let Some(time) = job.kept_for().await {
        let (time, name) = (duration::brief(time), name_of(job));
        console.info(format!("its container is kept for {time}; look inside with `towline exec -it {name} -- sh`"));
    }
}

/// Answers the first signal: cancels the jobs that are to end with Towline, and leaves the others running.
async fn cancel_or_detach(
    console: &Console,
    jobs: &[JobHandle],
    following: impl Future<Output = Vec<Followed>>,
    report: &FinalReport<'_>,
    signal_code: i32,
) -> Ending {
    let (to_cancel, to_leave): (Vec<_>, Vec<_>) = jobs.iter().partition(|job| job.cancels_on_interrupt());
    for job in &to_leave {
        console.info(format!("detached; follow the job again with `towline attach {}`", name_of(job)));
        if job.deals_tasks() {
            console.warn("until then it starts no further command, and its pods end with what they hold after --idle");
        }
    }
    if to_cancel.is_empty() {
        return Ending::Interrupted(signal_code);
    }

    console.info("cancelling the job; interrupt again to leave at once");
    let cancelling = try_join_all(to_cancel.iter().map(|job| job.cancel()));
    // The last output is waited for only if every job is about to end.
    let draining = async { Ok(if to_leave.is_empty() { following.await } else { Vec::new() }) };
    match try_join(cancelling, draining).await {
        Ok((_, followed)) => {
            // The exit code is the signal's, however the jobs ended.
            report.finish(jobs, followed);
        }
        Err(error) => console.error(&error),
    }
    Ending::Finished(signal_code)
}
