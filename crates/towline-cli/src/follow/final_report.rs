//! How `run`, `attach` and `wait` close: their last messages, the result file and the exit code.

use super::display::Followed;
use super::failed_tasks::{self, GivenVariables};
use super::outcome;
use super::result_file::ResultFile;
use super::view::View;
use crate::args::WaitFlags;
use crate::console::job::name_of;
use crate::console::{Console, ERROR};
use crate::exit;
use towline::{Error, ErrorKind, JobHandle, JobSpec, JobStatus, State};

pub struct FinalReport<'a> {
    console: &'a Console,
    view: View,
    result_file: Option<ResultFile>,
    variables: GivenVariables,
}

impl<'a> FinalReport<'a> {
    /// Fails if the result file could not be written, so call it before anything starts.
    pub fn prepare(console: &'a Console, flags: &WaitFlags, view: View) -> Result<Self, Error> {
        let result_file = flags.result_file.as_deref().map(ResultFile::prepare).transpose()?;
        Ok(Self { result_file, ..Self::without_result_file(console, view) })
    }

    /// For jobs that this command has started.
    pub fn started_with(self, spec: &JobSpec) -> Self {
        Self { variables: GivenVariables::of(spec), ..self }
    }

    /// For a dry run, which has no result.
    pub fn without_result_file(console: &'a Console, view: View) -> Self {
        Self { console, view, result_file: None, variables: GivenVariables::default() }
    }

    /// Says what is left to say of the followed jobs, and gives the first exit code that is not 0.
    pub fn finish(&self, jobs: &[JobHandle], followed: Vec<Followed>) -> i32 {
        let first_failure = followed.iter().map(exit_code).find(|code| *code != exit::SUCCESS);
        let mut statuses = Vec::new();
        for (job, followed) in jobs.iter().zip(followed) {
            if let Some(error) = &followed.error {
                self.console.error(error);
            }
            // A container that has gone takes its streams with it, which its outcome has said.
            let is_news = |error: &&Error| error.kind() != ErrorKind::NotFound || has_succeeded(&followed);
            if let Some(error) = followed.stream_error.as_ref().filter(is_news) {
                self.console.labelled(ERROR, "error", &format!("the job's streams were cut short: {error}"));
            }
            let has_ended = followed.status.as_ref().is_some_and(|status| status.state.is_final());
            if !has_ended {
                self.console.info(format!("follow the job again with `towline attach {}`", name_of(job)));
            }
            if let Some(status) = followed.status {
                // The status of a job that has ended was printed then.
                if has_ended {
                    failed_tasks::suggest_rerun(self.console, &status, &self.variables);
                } else {
                    outcome::print_status(self.console, &status, self.view);
                }
                statuses.push(status);
            }
        }
        self.write_result(&statuses, first_failure.unwrap_or(exit::SUCCESS))
    }

    /// Reports an error that left no job to follow, also to programs that read the result. Gives the exit code.
    pub fn fail(&self, job_name: Option<&str>, error: &Error, code: i32) -> i32 {
        self.console.error(error);
        if code == exit::USAGE {
            return code;
        }
        let may_be_running = code == exit::UNKNOWN || code == exit::TIMED_OUT;
        let mut status = JobStatus::default();
        status.name = job_name.unwrap_or_default().to_owned();
        status.state = if may_be_running { State::Pending } else { State::Failed };
        status.exit_code = Some(code);
        status.reason = error.reason();
        status.message = Some(error.to_string());
        status.hint = error.hint().map(str::to_owned);
        outcome::print_status(self.console, &status, self.view);
        self.write_result(&[status], code)
    }

    /// Gives `code`, unless that would hide a failure to write the file.
    fn write_result(&self, statuses: &[JobStatus], code: i32) -> i32 {
        let Some(file) = &self.result_file else { return code };
        let Err(error) = file.write(statuses) else { return code };
        self.console.error(&error);
        if code == exit::SUCCESS { exit::NO_CODE } else { code }
    }
}

fn has_succeeded(job: &Followed) -> bool {
    job.status.as_ref().is_some_and(|status| status.state == State::Succeeded)
}

fn exit_code(job: &Followed) -> i32 {
    match (&job.error, &job.status) {
        _ if job.stream_error.is_some() && has_succeeded(job) => exit::NO_CODE,
        (Some(error), _) => exit::of_follow_error(error),
        (None, Some(status)) if status.state.is_final() => exit::of_job(status),
        (None, _) => exit::UNKNOWN,
    }
}
