//! Shows jobs as they run, for `run`, `attach`, `wait` and `logs`.

use super::result_file::ResultFile;
use crate::cli::parse_duration;
use crate::console::LineFormat;
use crate::console::job::{Narrator, address, progress_line};
use crate::exit;
use crate::session::Session;
use clap::Args;
use futures::stream::BoxStream;
use futures::{FutureExt, Stream, StreamExt, TryFutureExt};
use serde_json::json;
use std::path::PathBuf;
use std::time::Duration;
use towline::{Client, Error, ErrorKind, Follow, JobHandle, JobStatus, Sink, State, Update};
use towline_core::syntax::duration;

/// Beyond this many, `wait` tells only of their ends.
const MANY_JOBS: usize = 64;
/// Long enough to give up on a cluster that refuses connections, and find the job in the store.
const SHORTEST_SEARCH: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy, Default, Args)]
#[command(next_help_heading = "Output")]
pub struct LineFlags {
    /// Start each line with its time, pod and container
    #[arg(long)]
    timestamps: bool,
    /// Never start a line with its pod and container
    #[arg(long)]
    raw: bool,
}

#[derive(Debug, Default, Args)]
#[command(next_help_heading = "Output")]
pub struct WaitFlags {
    /// Do not read the job's output
    #[arg(long)]
    pub no_logs: bool,
    /// Write the job's final status there, as JSON
    #[arg(long, value_name = "PATH")]
    pub result_file: Option<PathBuf>,
    /// Stop waiting after this long, and leave the job as it is
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub timeout: Option<Duration>,
}

#[derive(Debug, Default, Args)]
#[command(next_help_heading = "Events")]
pub struct SinkFlags {
    /// Send events to a JSON Lines file, an HTTP URL, or `prefect+` and a Prefect API's URL
    #[arg(long, value_name = "URL")]
    pub sink: Vec<String>,
}

impl SinkFlags {
    pub fn open(&self, client: &Client) -> Result<Vec<Sink>, Error> {
        self.sink.iter().map(|url| client.sink(url)).collect()
    }

    pub fn follow(&self, client: &Client) -> Result<Follow, Error> {
        Ok(self.open(client)?.into_iter().fold(Follow::default(), Follow::sink))
    }
}

impl WaitFlags {
    /// Finds the jobs to follow, and readies the result file. A failure is reported, and gives its exit code.
    pub async fn begin<T>(
        &self,
        session: &Session,
        name: Option<&str>,
        show: Show,
        finding: impl Future<Output = Result<T, Error>>,
    ) -> Result<(T, ResultFile), i32> {
        let fail = |error, file| refuse(session, &error, exit::of_lost_sight(&error), name, show, file);
        let result_file =
            ResultFile::prepare(self.result_file.as_deref()).map_err(|error| fail(error, ResultFile::default()))?;
        match self.find(finding).await {
            Ok(found) => {
                result_file.clear();
                Ok((found, result_file))
            }
            Err(error) => Err(fail(error, result_file)),
        }
    }

    /// Gives up on finding the jobs once `--timeout` has run out.
    async fn find<T>(&self, finding: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let Some(limit) = self.timeout.map(|timeout| timeout.max(SHORTEST_SEARCH)) else { return finding.await };
        let late = || {
            Error::new(ErrorKind::TimedOut, format!("no answer about the job came within {}", duration::brief(limit)))
        };
        tokio::time::timeout(limit, finding).await.unwrap_or_else(|_| Err(late()))
    }

    pub fn follow(&self, follow: Follow) -> Follow {
        let follow = if self.no_logs { follow.without_logs() } else { follow };
        self.timeout.into_iter().fold(follow, Follow::timeout)
    }
}

/// What goes to stdout.
#[derive(Clone, Copy, PartialEq)]
pub enum Show {
    Everything,
    Output,
    Outcomes,
}

/// Where following one job got to.
#[derive(Default)]
pub struct Followed {
    /// Its latest status.
    pub status: Option<JobStatus>,
    pub error: Option<Error>,
    narrator: Narrator,
}

impl Followed {
    fn exit_code(&self) -> i32 {
        match (&self.error, &self.status) {
            (Some(error), _) => exit::of_lost_sight(error),
            (None, Some(status)) if status.state.is_final() => exit::of_job(status),
            (None, _) => exit::UNKNOWN,
        }
    }
}

/// Follows the jobs until all have ended or stdout is closed.
pub async fn follow(
    session: &Session,
    jobs: &[JobHandle],
    follow: &Follow,
    lines: LineFlags,
    show: Show,
) -> Vec<Followed> {
    if show == Show::Outcomes && jobs.len() > MANY_JOBS {
        return display(session, jobs.iter().map(|job| outcome_of(job, follow)).collect(), lines, show).await;
    }
    display(session, jobs.iter().map(|job| job.updates(follow.clone())).collect(), lines, show).await
}

/// A wait costs far less than a stream of all updates.
fn outcome_of<'a>(job: &'a JobHandle, follow: &Follow) -> BoxStream<'a, Result<Update, Error>> {
    let outcome = job.wait_with(follow.clone(), |_| {});
    outcome.map_ok(|outcome| Update::Finished(Box::new(outcome.status))).into_stream().boxed()
}

pub async fn display(
    session: &Session,
    streams: Vec<impl Stream<Item = Result<Update, Error>> + Unpin>,
    lines: LineFlags,
    show: Show,
) -> Vec<Followed> {
    let count = streams.len();
    let console = &session.console;
    let structure = session.global.output.filter(|_| session.is_structured());
    let format = LineFormat {
        structure,
        timestamps: lines.timestamps,
        raw: lines.raw,
        among_others: count > 1,
        colour: console.colours_stdout,
    };
    let mut followed: Vec<_> = streams.iter().map(|_| Followed::default()).collect();
    let numbered =
        streams.into_iter().enumerate().map(|(position, stream)| stream.map(move |update| (position, update)));
    let mut updates = std::pin::pin!(futures::stream::select_all(numbered).take_until(console.stdout_failed()));
    let mut ended = 0;
    while let Some((position, update)) = updates.next().await {
        let job = &mut followed[position];
        match update {
            Ok(Update::Output(output)) => {
                console.print_lines(&output, format).await;
                crate::runtime::pace_by(&output);
            }
            Ok(Update::Gap(gap)) if show != Show::Outcomes => {
                console.warn(&gap.to_string());
                if structure.is_some() {
                    let mut item = json!({"type": "gap"});
                    item.as_object_mut()
                        .zip(json!(gap).as_object())
                        .into_iter()
                        .for_each(|(item, gap)| item.extend(gap.clone()));
                    session.print_item(&item);
                }
            }
            Ok(Update::Event(event)) if show == Show::Everything && structure.is_some() => session.print_item(&event),
            Ok(Update::Notice(notice)) => console.notice(&notice),
            Ok(Update::Status(status)) => {
                job.narrator.tell(console, &status);
                console.progress(Some(if count == 1 {
                    progress_line(&status)
                } else {
                    format!("{ended} of {} jobs have ended", count)
                }));
                job.status = Some(*status);
            }
            Ok(Update::Finished(status)) => {
                ended += 1;
                console.progress((ended < count).then(|| format!("{ended} of {} jobs have ended", count)));
                print_result(session, &status, show);
                job.status = Some(*status);
            }
            Ok(_) => {}
            Err(error) => job.error = Some(error),
        }
    }
    followed
}

fn print_result(session: &Session, status: &JobStatus, show: Show) {
    match show {
        Show::Output if status.state == State::Succeeded => {}
        Show::Output => session.console.info(format!(
            "job {}: {}",
            progress_line(status),
            status.message.as_deref().unwrap_or_default()
        )),
        _ => session.console.outcome(status),
    }
    print_status(session, status, show);
}

fn print_status(session: &Session, status: &JobStatus, show: Show) {
    match show {
        Show::Everything if session.is_structured() => session.print_item(&json!({"type": "result", "job": status})),
        Show::Outcomes if session.is_structured() => session.print_item(status),
        _ => {}
    }
}

/// Reports what is left to say of the followed jobs, and gives the first exit code that is not 0.
pub fn conclude(
    session: &Session,
    jobs: &[JobHandle],
    followed: Vec<Followed>,
    show: Show,
    result_file: ResultFile,
) -> i32 {
    let code = followed.iter().map(Followed::exit_code).find(|code| *code != 0).unwrap_or(0);
    for (job, followed) in jobs.iter().zip(&followed) {
        let is_unfinished = followed.status.as_ref().is_none_or(|status| !status.state.is_final());
        followed.error.iter().for_each(|error| session.console.error(error));
        if is_unfinished {
            session
                .console
                .info(format!("follow the job again with `towline attach {}`", address(job.kind(), job.name())));
            followed.status.iter().for_each(|status| print_status(session, status, show));
        }
    }
    result_file.write(session, &followed.into_iter().filter_map(|job| job.status).collect::<Vec<_>>(), code)
}

/// Reports an error that left no job to follow, also to programs that read the result.
pub fn refuse(
    session: &Session,
    error: &Error,
    code: i32,
    name: Option<&str>,
    show: Show,
    result_file: ResultFile,
) -> i32 {
    session.console.error(error);
    if code == exit::USAGE {
        return code;
    }
    let mut status = JobStatus::default();
    status.name = name.unwrap_or_default().to_owned();
    status.state = if [exit::UNKNOWN, exit::TIMED_OUT].contains(&code) { State::Pending } else { State::Failed };
    (status.exit_code, status.reason) = (Some(code), error.reason());
    (status.message, status.hint) = (Some(error.to_string()), error.hint().map(str::to_owned));
    print_status(session, &status, show);
    result_file.write(session, &[status], code)
}
