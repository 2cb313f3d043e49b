//! Whether an object is still in the cluster.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
pub(super) enum Presence {
    #[default]
    Present,
    /// Its deletion was seen, with its last state.
    Deleted,
    /// It went unseen.
    Missing,
}
