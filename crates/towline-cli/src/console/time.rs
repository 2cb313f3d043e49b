//! How long ago something happened.

use jiff::Timestamp;
use std::time::Duration;
use towline_core::syntax::duration;

/// In whole seconds. It is zero for a time that another machine's clock has put in the future.
pub fn elapsed_since(time: Timestamp) -> Duration {
    let seconds = Timestamp::now().duration_since(time).as_secs();
    Duration::from_secs(seconds.max(0).unsigned_abs())
}

/// The time that has passed, in brief. It is empty if there is no time to count from.
pub fn age(time: Option<Timestamp>) -> String {
    match time {
        Some(time) => duration::brief(elapsed_since(time)),
        None => String::new(),
    }
}

/// Such as `4m12s`; none if the number is no length of time.
pub fn brief_seconds(seconds: f64) -> Option<String> {
    Duration::try_from_secs_f64(seconds).ok().map(duration::brief)
}
