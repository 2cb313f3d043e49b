//! What the routes and the workers of one replica share.

pub mod metrics;
mod shares;
mod signals;
mod state;
mod worker_health;

pub use shares::{Shares, Work};
pub use signals::{Signals, signal_or_poll};
pub use state::App;
pub use worker_health::WorkerHealth;
