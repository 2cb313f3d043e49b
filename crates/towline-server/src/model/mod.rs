//! The service's own types. Those that it shares with its clients are in the library's `wire`.

mod job;
mod launch;
mod principal;
mod stored_options;
mod template;
mod webhook;

pub use job::{Job, Phase, QueueKey, Removal};
pub use launch::{JobDefinition, Launch};
pub use principal::validate_principal;
pub use stored_options::{StoredOptions, Upload};
pub use template::Template;
pub use webhook::WebhookAddress;
