//! What a client knows of its service.

use super::api::{ServiceApi, non_empty};
use crate::error::{Error, Result};
use crate::model::LOCAL;
use crate::plan::Originals;
use crate::settings::Settings;
use crate::store::Store;
use crate::wire::Identity;
use std::sync::Arc;
use tokio::sync::OnceCell;

pub struct Remote {
    /// An error in the settings is told by the first call that needs the service.
    api: Result<Arc<ServiceApi>>,
    pub(super) settings: Settings,
    /// For the caller's own sinks, and for packing files.
    pub(super) store: Arc<Store>,
    pub(super) originals: Originals,
    identity: OnceCell<Identity>,
}

impl Remote {
    pub fn new(settings: Settings, store: Arc<Store>) -> Self {
        let originals = Originals::new(&store, settings.notices.clone());
        Self { api: ServiceApi::new(&settings).map(Arc::new), settings, store, originals, identity: OnceCell::new() }
    }

    pub fn api(&self) -> Result<&Arc<ServiceApi>> {
        self.api.as_ref().map_err(Error::clone)
    }

    pub async fn identity(&self) -> Result<&Identity> {
        self.identity.get_or_try_init(async || self.api()?.get(&["whoami"], &()).await).await
    }

    pub async fn namespace(&self) -> Result<String> {
        match &self.settings.namespace {
            Some(namespace) => Ok(namespace.clone()),
            None => Ok(self.identity().await?.default_namespace.clone()),
        }
    }

    /// The cluster or region that the settings name; none for any.
    pub fn cluster(&self) -> Option<String> {
        if self.settings.is_local() {
            return Some(LOCAL.to_owned());
        }
        self.settings.text("cluster").and_then(non_empty).filter(|name| name != "auto")
    }
}
