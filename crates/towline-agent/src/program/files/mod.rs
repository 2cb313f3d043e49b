//! The work on files. All of it blocks, so all but the quickest runs in a child process.

mod gzip;
mod outputs;
mod pack;
mod paths;
mod unpack;
mod writers;

pub use gzip::gunzip;
pub use outputs::{Untouched, create_placeholders, prepare_outputs};
pub use pack::{pack, pack_changes};
pub use paths::NO_ACCESS;
pub use unpack::{unpack_copy, unpack_job_files};
