//! The client's side of sessions with an agent, whichever backend connects to it.

mod connector;
mod multiplex;
mod outputs;
mod session;
mod status;
mod streams;
#[cfg(test)]
mod tests;
mod update;
mod work;

pub use connector::{Agent, Channel, Connector, SessionError};
pub use multiplex::multiplexed;
pub use outputs::{OutputSource, Syncer};
pub use status::{Watch, status, worker_state};
pub use streams::start;
pub use update::{SentFiles, update_files};
pub use work::{WorkNews, WorkSession};
