//! Shows the updates of jobs as they come.

use super::outcome;
use super::view::View;
use super::wait_reasons::WaitReasons;
use crate::args::LineFlags;
use crate::console::job::summary;
use crate::console::{Console, LineFormat};
use futures::stream::{BoxStream, SelectAll};
use futures::{FutureExt, Stream, StreamExt, TryFutureExt};
use serde::Serialize;
use std::pin::pin;
use towline::{Error, Follow, Gap, JobHandle, JobStatus, Update};

/// Beyond this many jobs, `wait` tells only of their ends.
const MANY_JOBS: usize = 64;

/// Where following one job got to.
#[derive(Default)]
pub struct Followed {
    /// Its latest status.
    pub status: Option<JobStatus>,
    /// Why it could not be followed to its end.
    pub error: Option<Error>,
    /// Why its streams were cut short.
    pub stream_error: Option<Error>,
    wait_reasons: WaitReasons,
}

/// Follows the jobs until all have ended or stdout is closed.
pub async fn show_jobs(
    console: &Console,
    jobs: &[JobHandle],
    options: &Follow,
    lines: LineFlags,
    view: View,
) -> Vec<Followed> {
    if view == View::Outcomes && jobs.len() > MANY_JOBS {
        let streams = jobs.iter().map(|job| last_update(job, options)).collect();
        show_updates(console, streams, jobs, lines, view).await
    } else {
        let streams = jobs.iter().map(|job| job.updates(options.clone())).collect();
        show_updates(console, streams, jobs, lines, view).await
    }
}

/// A stream of only the job's end, which costs far less than one of all its updates.
fn last_update<'a>(job: &'a JobHandle, options: &Follow) -> BoxStream<'a, Result<Update, Error>> {
    let outcome = job.wait_with(options.clone(), |_| {});
    let update = outcome.map_ok(|outcome| Update::Finished(Box::new(outcome.status)));
    update.into_stream().boxed()
}

/// Shows one stream for each job, until all have ended or stdout is closed. `handles` is empty if they have none.
pub async fn show_updates(
    console: &Console,
    streams: Vec<impl Stream<Item = Result<Update, Error>> + Unpin>,
    handles: &[JobHandle],
    lines: LineFlags,
    view: View,
) -> Vec<Followed> {
    let mut display = Display::new(console, streams.len(), lines, view);
    let mut jobs = Vec::new();
    let mut merged = SelectAll::new();
    for (position, stream) in streams.into_iter().enumerate() {
        jobs.push(Followed::default());
        merged.push(stream.map(move |update| (position, update)));
    }
    let mut updates = pin!(merged.take_until(console.stdout_failed()));
    while let Some((position, update)) = updates.next().await {
        let job = &mut jobs[position];
        match update {
            Ok(update) => display.show(job, handles.get(position), update).await,
            Err(error) => job.error = Some(error),
        }
    }
    jobs
}

struct Display<'a> {
    console: &'a Console,
    view: View,
    line_format: LineFormat,
    job_count: usize,
    ended_count: usize,
}

/// A gap as an item of a JSON or YAML stream.
#[derive(Serialize)]
#[serde(tag = "type", rename = "gap")]
struct GapItem<'a> {
    #[serde(flatten)]
    gap: &'a Gap,
}

impl<'a> Display<'a> {
    fn new(console: &'a Console, job_count: usize, lines: LineFlags, view: View) -> Self {
        let line_format = LineFormat {
            encoding: console.encoding(),
            timestamps: lines.timestamps,
            raw: lines.raw,
            has_other_jobs: job_count > 1,
            colour: console.colours_stdout(),
        };
        Self { console, view, line_format, job_count, ended_count: 0 }
    }

    async fn show(&mut self, job: &mut Followed, handle: Option<&JobHandle>, update: Update) {
        let console = self.console;
        match update {
            Update::Output(output) => console.print_output(&output, self.line_format).await,
            Update::Gap(gap) if self.view != View::Outcomes => {
                console.warn(&gap.to_string());
                if console.is_structured() {
                    console.print_item(&GapItem { gap: &gap });
                }
            }
            Update::Event(event) if self.view == View::Everything && console.is_structured() => {
                console.print_item(&event);
            }
            Update::Notice(notice) => console.notice(&notice),
            Update::Status(status) => {
                job.wait_reasons.report_if_new(console, &status);
                if self.job_count == 1 {
                    console.set_status(&summary(&status));
                } else {
                    self.show_ended_count();
                }
                job.status = Some(*status);
            }
            Update::Finished(status) => {
                self.ended_count += 1;
                if self.ended_count < self.job_count {
                    self.show_ended_count();
                } else {
                    console.clear_status();
                }
                outcome::report(console, handle, &status, self.view).await;
                job.status = Some(*status);
            }
            _ => {}
        }
    }

    fn show_ended_count(&self) {
        self.console.set_status(&format!("{} of {} jobs have ended", self.ended_count, self.job_count));
    }
}
