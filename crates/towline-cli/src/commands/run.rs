//! `towline run`. The first signal cancels the job or detaches from it, and the second leaves at once.

use crate::args::{DryRunMode, RunFlags};
use crate::console::Console;
use crate::console::job::name_of;
use crate::exit::{self, Ending};
use crate::follow::{self, FinalReport, Followed, View};
use crate::launch;
use crate::session::Session;
use crate::signals::Signals;
use clap::Args;
use futures::future::{try_join, try_join_all};
use std::pin::pin;
use std::sync::Arc;
use tokio::sync::Notify;
use towline::{Error, Follow, JobHandle};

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
        Ok(self.start_and_follow(session, signals, report).await)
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
                Err(error) => Ending::Finished(self.fail_to_start(report, &error)),
            },
            code = signals.next() => Ending::Interrupted(code),
        }
    }

    async fn start_and_follow(&self, session: &Session, signals: &mut Signals, report: FinalReport<'_>) -> Ending {
        let console = &session.console;

        // A request in flight may create the job, so the first signal waits to know what to cancel.
        let interrupt = Arc::new(Notify::new());
        let mut starting = pin!(self.start(session, interrupt.clone()));
        let mut signal_code = None;
        let started = loop {
            tokio::select! {
                started = &mut starting => break started,
                code = signals.next() => {
                    if signal_code.is_some() {
                        return Ending::Interrupted(code);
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
                return Ending::Finished(signal_code.unwrap_or(code));
            }
        };
        if jobs.is_empty() {
            return Ending::Finished(signal_code.unwrap_or(exit::SUCCESS));
        }
        for job in &jobs {
            announce(console, job);
        }

        let mut following = pin!(follow::show_jobs(console, &jobs, &options, self.flags.lines, View::Everything));
        let signal_code = match signal_code {
            Some(code) => code,
            None => tokio::select! {
                followed = &mut following => return Ending::Finished(report.finish(&jobs, followed)),
                code = signals.next() => code,
            },
        };
        tokio::select! {
            ending = cancel_or_detach(console, &jobs, following, report, signal_code) => ending,
            code = signals.next() => Ending::Interrupted(code),
        }
    }

    /// Gives the jobs, and the options to follow them with. A manifest may hold no job at all.
    async fn start(&self, session: &Session, interrupt: Arc<Notify>) -> Result<(Vec<JobHandle>, Follow), Error> {
        let client = session.client().await?;
        let options = self.flags.sinks.follow_options(&client)?;
        let submission = client.apply_until(self.flags.job.spec.clone(), interrupt).await?;
        launch::report_resources(&session.console, &submission);
        Ok((submission.jobs, self.flags.wait.apply_to(options)))
    }

    fn fail_to_start(&self, report: FinalReport<'_>, error: &Error) -> i32 {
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
}

/// Answers the first signal: cancels the jobs that are to end with Towline, and leaves the others running.
async fn cancel_or_detach(
    console: &Console,
    jobs: &[JobHandle],
    following: impl Future<Output = Vec<Followed>>,
    report: FinalReport<'_>,
    signal_code: i32,
) -> Ending {
    let (to_cancel, to_leave): (Vec<_>, Vec<_>) = jobs.iter().partition(|job| job.cancels_on_interrupt());
    for job in &to_leave {
        console.info(format!("detached; follow the job again with `towline attach {}`", name_of(job)));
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
