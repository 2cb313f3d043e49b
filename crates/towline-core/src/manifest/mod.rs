//! Users' own manifests. They stay JSON values, so that fields Towline does not know survive.

pub mod bundle;
pub mod copy;
mod expansion;
pub mod helm;
pub mod kueue;
pub mod ownership;
pub mod patch;
mod placeholders;
mod read;

pub use read::{LARGEST_FILE, read};

use serde_json::Value;

/// One object of a manifest.
#[derive(Clone, PartialEq)]
pub struct Document {
    /// The object.
    pub object: Value,
    /// The file that it came from, for messages; empty for a job built from options.
    pub file: String,
}
