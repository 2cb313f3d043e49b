//! What can be done to a job that the service has, whoever asks.

mod find;
mod prune;
mod stop;
pub mod stream;

pub use find::{find, find_to_change, search};
pub use prune::{prune, purge};
pub use stop::{end, end_unstarted, stop};
