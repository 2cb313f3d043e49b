//! Reads the logs of a job's containers.

mod excerpt;
mod reader;
mod readers;

pub use readers::LogReaders;
