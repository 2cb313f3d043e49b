//! The client's side of sessions with an agent, whichever backend connects to it.

mod connector;
mod outputs;
mod session;
mod status;
mod streams;
#[cfg(test)]
mod tests;

pub use connector::{Agent, Channel, Connector, SessionError};
pub use outputs::{Syncer, fetch};
pub use status::{Watch, status};
pub use streams::start;
