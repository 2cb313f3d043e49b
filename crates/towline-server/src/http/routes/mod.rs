//! The handlers. Their doc comments are the text of the OpenAPI document.

pub mod files;
pub mod inside;
pub mod jobs;
pub mod public;
pub mod status;
pub mod streams;
pub mod submit;
pub mod tasks;
pub mod templates;
pub mod tokens;
pub mod usage;
pub mod warm_pods;
pub mod webhooks;
