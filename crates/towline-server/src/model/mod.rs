//! The service's own types. Those that it shares with its clients are in the library's `wire`.

mod entry;
mod job;
mod kept_pod;
mod launch;
mod principal;
mod stored_options;
mod template;
mod usage;
mod webhook;

pub use entry::{Action, Entry};
pub use job::{Job, Phase, QueueKey, Removal};
pub use kept_pod::KeptPod;
pub use launch::{JobDefinition, Launch};
pub use principal::validate_principal;
pub use stored_options::{StoredOptions, Upload};
pub use template::Template;
pub use usage::{Resources, Sample};
pub use webhook::WebhookAddress;
