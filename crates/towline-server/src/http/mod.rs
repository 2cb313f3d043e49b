//! The HTTP API and the page.

mod extract;
mod listener;
mod middleware;
mod openapi;
mod router;
mod routes;

pub use listener::Listener;
pub use router::router;
