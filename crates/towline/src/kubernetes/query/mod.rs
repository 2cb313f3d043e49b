//! Answers questions about a cluster and its jobs, and changes nothing.

mod doctor;
mod events;
mod find;
mod list;
mod load;
mod namespace;
mod source;

pub use doctor::{check_answers, check_ready, examine};
pub use events::recent_events;
pub use find::find_job;
pub use list::list_jobs;
pub use load::{Load, load, nodes};
pub use source::{read_files, read_source};
