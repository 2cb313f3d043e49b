//! The pure part of Towline: what a job is, what is true of it, and what to fetch next.
//!
//! Nothing here touches the network, a file or the clock. Use the `towline` crate: this one has no
//! stable interface beyond what that re-exports.

pub mod cursor;
pub mod dealing;
mod error;
pub mod event;
pub mod findings;
pub mod fit;
pub mod job_files;
pub mod json;
pub mod lifecycle;
pub mod limits;
pub mod manifest;
pub mod marks;
pub mod object;
pub mod option;
pub mod output;
pub mod quota;
pub mod redaction;
pub mod render;
pub mod spec;
pub mod status;
pub mod syntax;
pub mod task_rows;
pub mod tracker;
pub mod view;

pub use error::{InputError, closest, quoted};
pub use spec::{JobOptions, JobSpec};
