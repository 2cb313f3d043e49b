//! The part of GNU's tar format that the agent reads and writes: files, folders and symbolic links.
//!
//! The `tar` crate, which the client uses, needs the standard library.

mod header;
mod reader;

pub use header::{END, Entry, Kind, padding};
pub use reader::{ArchiveError, Item, Reader};
