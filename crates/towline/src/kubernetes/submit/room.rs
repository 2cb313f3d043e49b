//! Waits for room in a namespace's quota, while nothing of a job exists yet.

use crate::error::{Error, ErrorKind, Result};
use crate::notices::Notices;
use crate::plan::Plan;
use std::time::Duration;
use towline_core::quota::{self, Shortage};
use towline_core::status::Reason;
use towline_core::syntax::duration;

/// Pauses if `refusal` is a quota's and may pass, and adds the pause to `waited`. Otherwise it fails.
pub async fn wait_for_room(refusal: Error, plan: &Plan, notices: &Notices, waited: &mut Duration) -> Result<()> {
    let Some(shortage) = Shortage::parse(&refusal.to_string()).filter(Shortage::may_pass) else { return Err(refusal) };
    let Some(pause) = quota::next_pause(*waited, plan.lifetime.start_timeout) else {
        let message = format!("the job did not start within {}: {refusal}", duration::brief(*waited));
        let error = Error::refused(Reason::StartTimeout, message);
        return Err(error.with_kind(ErrorKind::TimedOut).with_hint(shortage.hint()));
    };
    if waited.is_zero() {
        notices.warn(format!("waiting for room in the quota (QuotaExceeded): {refusal}; {}", shortage.hint()));
    }
    *waited += pause;
    tokio::select! {
        () = tokio::time::sleep(pause) => Ok(()),
        () = plan.call.interrupt.notified() => Err(refusal),
    }
}
