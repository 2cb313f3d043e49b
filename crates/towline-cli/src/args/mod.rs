//! The flags that several commands share. The doc comment of a flag is its help.

mod follow;
mod global;
mod job;
mod run;
mod selection;
mod values;

pub use follow::{LineFlags, SinkFlags, WaitFlags};
pub use global::GlobalFlags;
pub use run::{DryRunMode, RunFlags};
pub use selection::{FilterFlags, TargetFlags};
pub use values::{parse_duration, parse_size};
