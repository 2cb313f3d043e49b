//! What can be done to a job that the service has, whoever asks.

mod containers;
mod enter;
mod find;
mod prune;
mod stop;
pub mod stream;
mod tail;
mod tasks;
pub mod warm_pods;

pub use containers::{await_containers, containers};
pub use enter::{Entrance, find_to_enter};
pub use find::{find, find_to_change, search};
pub use prune::{prune, purge};
pub use stop::{end, end_unstarted, finish, stop};
pub use tail::last_output;
pub use tasks::{keep_tasks, packed_tasks, task_page};
