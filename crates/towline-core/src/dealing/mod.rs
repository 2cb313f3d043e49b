//! Deals a job's tasks to workers, so that each task has exactly one outcome.
//!
//! All that is known of the tasks follows from a list of [`Change`]s. A driver stores each step's changes before it
//! carries out that step's orders. So a client that takes another's place replays them, repeats the orders that are
//! still open, and asks the workers what has happened since.
//!
//! `ledger` holds what the changes say, and `report` makes a status of that. `dealer`, `events` and `losses` decide
//! the next changes.

mod change;
mod dealer;
mod dismissal;
mod events;
mod ledger;
mod losses;
mod report;
mod rules;
mod verdicts;

pub use change::{Change, WorkerId, WorkerPod};
pub use dealer::{Dealing, RunningAttempt, Step};
pub use dismissal::{Dismissal, WarmStart};
pub use report::note_unattended;
pub use rules::Rules;
