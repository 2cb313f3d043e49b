//! The file that `serve --config` names. `docs/operating.md` has each key.

mod file;
mod policy;

pub use file::{Config, Limits, SqsSource};
pub use policy::{Policy, parse_amount};
