//! The HTTP API and the page.

mod extract;
mod listener;
mod middleware;
mod openapi;
mod relay;
mod router;
mod routes;
mod socket;

pub use listener::Listener;
pub use router::router;
