//! The client that leaves the work to a service.

mod admin;
mod api;
mod connect;
mod control;
mod files;
mod query;
mod service;
mod sqs;
mod sqs_queue;
mod stream;
mod submit;
mod tokens;

pub use connect::connection;
pub use sqs::enqueue;
pub use sqs_queue::{SqsMessage, SqsQueue};
pub use tokens::Tokens;
