//! Talks to the API server: its address and credentials, requests, retries and connections.

mod api;
mod certificate;
mod client;
mod config;
mod credentials;
mod errors;
pub mod exec;
mod identity;
mod kubeconfig;
mod pem;
mod pool;
mod proxy;
pub mod request;
mod retry;
mod socket;
mod verifier;

pub use api::Api;
pub use config::ConfigSource;
pub use errors::{Status, parse};
pub use identity::{RecentIdentity, confirm_cluster, served_by};
pub use pool::Http2Connection;
pub use request::Request;
pub use retry::Retry;
pub use socket::Socket;
pub use towline_core::lifecycle::failure::Failure;
