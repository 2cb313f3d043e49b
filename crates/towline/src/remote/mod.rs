//! The client that leaves the work to a service.

mod admin;
mod api;
mod connect;
mod containers;
mod control;
mod files;
mod process;
mod query;
mod relay;
mod service;
mod socket;
mod sqs;
mod sqs_queue;
mod stream;
mod submit;
mod sync;
mod tokens;
mod warm_pods;

pub use connect::connection;
pub use sqs::enqueue;
pub use sqs_queue::{SqsMessage, SqsQueue};
pub use tokens::Tokens;
