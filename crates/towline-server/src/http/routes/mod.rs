//! The handlers. Their doc comments are the text of the OpenAPI document.

pub mod files;
pub mod jobs;
pub mod public;
pub mod status;
pub mod streams;
pub mod submit;
pub mod templates;
pub mod tokens;
pub mod webhooks;
