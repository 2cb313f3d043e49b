//! Checks the clusters and the store, and trims the store.

use super::backends::Direct;
use crate::connection::Administer;
use crate::error::Result;
use crate::model::{Check, LOCAL};
use crate::settings::Cluster;
use crate::store::{PruneOptions, Pruned};
use async_trait::async_trait;
use futures::future::join_all;

impl Direct {
    async fn check_cluster(&self, cluster: &Cluster) -> Vec<Check> {
        match self.connect(cluster).await {
            Ok(backend) => backend.examine().await,
            Err(error) => vec![Check::new(&cluster.name, "kubeconfig", false, error.to_string())],
        }
    }

    fn check_store(&self) -> Check {
        let detail = match self.store.require() {
            Ok(()) => self.store.folder().map(|folder| folder.display().to_string()).unwrap_or_default(),
            Err(error) => error.to_string(),
        };
        Check { is_required: false, ..Check::new(LOCAL, "store", self.store.folder().is_some(), detail) }
    }
}

#[async_trait]
impl Administer for Direct {
    async fn doctor(&self) -> Result<Vec<Check>> {
        let is_narrowed = self.settings.names_a_cluster() || self.settings.is_flag("local");
        let clusters = self.candidates(!is_narrowed)?;
        let mut checks = join_all(clusters.iter().map(|cluster| self.check_cluster(cluster))).await.concat();
        checks.push(self.check_store());
        Ok(checks)
    }

    async fn prune(&self, options: &PruneOptions) -> Result<Pruned> {
        self.store.prune(options).await
    }
}
