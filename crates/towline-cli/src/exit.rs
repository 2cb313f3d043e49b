//! Exit codes.

pub use towline_core::status::exit::{NO_CODE, TIMED_OUT, UNKNOWN};

use towline::{Error, ErrorKind, JobStatus, State};

pub const SUCCESS: i32 = 0;
pub const FAILURE: i32 = 1;
pub const USAGE: i32 = 2;

/// How a command ended, with its exit code.
#[derive(Clone, Copy)]
pub enum Ending {
    /// It did its work, and all that it printed is to be written out.
    Finished(i32),
    /// A signal asked it to leave at once.
    Interrupted(i32),
}

impl Ending {
    pub fn code(self) -> i32 {
        match self {
            Self::Finished(code) | Self::Interrupted(code) => code,
        }
    }
}

/// What `run`, `attach` and `wait` exit with for a job that has ended. Only success gives 0.
pub fn of_job(status: &JobStatus) -> i32 {
    match (status.state, status.exit_code) {
        (State::Succeeded, _) => SUCCESS,
        (_, Some(code @ 1..=255)) => code,
        _ => NO_CODE,
    }
}

/// What `run` exits with when it could not start a job.
pub fn of_start_error(error: &Error) -> i32 {
    match error.kind() {
        ErrorKind::Invalid => USAGE,
        ErrorKind::Unknown => UNKNOWN,
        ErrorKind::TimedOut => TIMED_OUT,
        _ => NO_CODE,
    }
}

/// What `run`, `attach` and `wait` exit with when they cannot find or follow a job, which may still be running.
pub fn of_follow_error(error: &Error) -> i32 {
    match error.kind() {
        ErrorKind::Invalid => USAGE,
        ErrorKind::NotFound => NO_CODE,
        ErrorKind::TimedOut => TIMED_OUT,
        _ => UNKNOWN,
    }
}

/// What a command exits with for any other error.
pub fn of_command_error(error: &Error) -> i32 {
    if error.kind() == ErrorKind::Invalid { USAGE } else { FAILURE }
}
