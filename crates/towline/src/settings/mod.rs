//! Settings, from the flags, the environment and the config files.

mod blame;
mod cluster;
mod definitions;
mod describe;
mod load;
mod service;
mod source;
mod target;
mod values;

pub use cluster::Cluster;
pub use definitions::SETTINGS;
pub use describe::Setting;
pub use load::SettingsBuilder;
pub use service::ServiceSettings;
pub(crate) use target::Target;
pub(crate) use values::Timeouts;
pub use values::{Retention, Settings};
