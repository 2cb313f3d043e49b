//! Exit codes.

pub use towline_core::status::exit::{NO_CODE, TIMED_OUT, UNKNOWN};

use towline::{Error, ErrorKind, JobStatus, State};

pub const FAILURE: i32 = 1;
pub const USAGE: i32 = 2;

/// What `run`, `attach` and `wait` exit with for a job that has ended. Only success gives 0.
pub fn of_job(status: &JobStatus) -> i32 {
    match status.state {
        State::Succeeded => 0,
        _ => status.exit_code.filter(|code| (1..=255).contains(code)).unwrap_or(NO_CODE),
    }
}

/// What they exit with when there is no job to report on, and nothing was created.
pub fn of_error(error: &Error) -> i32 {
    match error.kind() {
        ErrorKind::Invalid => USAGE,
        ErrorKind::Unknown => UNKNOWN,
        ErrorKind::TimedOut => TIMED_OUT,
        _ => NO_CODE,
    }
}

/// The same for a job that exists, or may: what cannot be seen may still be running.
pub fn of_lost_sight(error: &Error) -> i32 {
    match error.kind() {
        ErrorKind::Invalid | ErrorKind::NotFound | ErrorKind::TimedOut => of_error(error),
        _ => UNKNOWN,
    }
}

/// What the other commands exit with.
pub fn plain(error: &Error) -> i32 {
    if error.kind() == ErrorKind::Invalid { USAGE } else { FAILURE }
}
