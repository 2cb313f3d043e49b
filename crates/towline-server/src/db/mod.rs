//! All that the service must not forget, in SQLite or PostgreSQL. One set of statements serves both.

mod database;
mod entries;
mod jobs;
mod kept_pods;
mod leases;
mod outputs;
mod pool;
mod progress;
mod queue_writer;
mod samples;
mod schema;
mod statement;
mod templates;
#[cfg(test)]
mod tests;
mod tokens;
mod webhooks;

pub use database::Database;
pub use jobs::JobFilter;
pub use leases::{Capacity, Lease, LeasedJob};
pub use progress::SegmentRow;
pub use queue_writer::{EnqueueOutcome, IdempotencyRecord, NewJob, NewSubmission, QueueWriter};
pub use statement::{ago, now};
pub use webhooks::{Delivery, WebhookRow};
