//! Stdout and stderr, and the text that goes there.

mod handle;
pub mod job;
mod lines;
pub mod progress;
pub mod spreadsheet;
mod status_line;
mod suggested_commands;
pub mod table;
pub mod task_failures;
pub mod time;
pub mod usage;
mod writer;

pub use handle::{Console, ConsoleOptions, ERROR, WARNING, printable};
pub use lines::LineFormat;
pub use suggested_commands::Location;
