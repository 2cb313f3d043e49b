//! Takes a submission into the queue, from the API and from SQS alike.

mod accept;
mod agent;
mod check;
mod dry_run;
mod names;
mod prepare;
mod prepared;
mod rerun;

pub use accept::{IdempotencyKey, Incoming, accept};
pub use check::{check, upload_name};
pub use dry_run::dry_run;
pub use rerun::rerun_request;
