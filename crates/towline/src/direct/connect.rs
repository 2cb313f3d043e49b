//! Puts the parts of a direct connection together.

use super::backends::Direct;
use crate::connection::Connection;
use std::sync::Arc;

/// A connection with all of the optional parts.
pub fn connection(direct: Arc<Direct>) -> Connection {
    Connection {
        log_sources: Some(direct.clone()),
        raw_objects: Some(direct.clone()),
        idle_jobs: Some(direct.clone()),
        held_jobs: Some(direct.clone()),
        ..Connection::new(direct.settings.clone(), direct.store.clone(), direct)
    }
}
