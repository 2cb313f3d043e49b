//! Puts the parts of a connection to a service together.

use super::service::Remote;
use crate::connection::Connection;
use crate::settings::Settings;
use crate::store::Store;
use std::sync::Arc;

/// A connection to the service that the settings name, which is first contacted when a call needs it.
pub async fn connection(settings: Settings) -> Connection {
    let store = Arc::new(Store::open(settings.state_dir(), settings.retention, settings.notices.clone()).await);
    let remote = Remote::new(settings.clone(), store.clone());
    Connection::new(settings, store, Arc::new(remote))
}
