//! The work on files. All of it blocks, so all but the quickest runs in a child process.

mod gzip;
mod outputs;
mod pack;
mod paths;
mod tree;
mod unpack;
mod update;
mod writers;

pub use gzip::gunzip;
pub use outputs::{Untouched, create_placeholders, is_empty, prepare_outputs};
pub use pack::{pack, pack_changes};
pub use paths::{NO_ACCESS, at, failure, is_folder};
pub use tree::{copy_tree, make_empty, names_in, remove_tree};
pub use unpack::{unpack_copy, unpack_job_files};
pub use update::update_files;
