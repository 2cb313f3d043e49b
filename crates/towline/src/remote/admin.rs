//! Checks the connection to the service, and has it prune its jobs.

use super::api::Retry;
use super::service::Remote;
use crate::connection::Administer;
use crate::error::{ErrorKind, Result};
use crate::model::Check;
use crate::store::{PruneOptions, Pruned};
use crate::wire::{ClusterStatus, Principal, PruneRequest};
use async_trait::async_trait;

#[async_trait]
impl Administer for Remote {
    async fn doctor(&self) -> Result<Vec<Check>> {
        let api = self.api()?;
        let check = |name, is_ok, detail| Check::new("service", name, is_ok, detail);
        let Principal { name, role, namespaces } = match self.identity().await {
            Ok(identity) => &identity.principal,
            Err(error) if error.kind() == ErrorKind::Refused => {
                return Ok(vec![check("credentials", false, error.to_string())]);
            }
            Err(error) => return Ok(vec![check("connection", false, error.to_string())]),
        };
        let scope = if namespaces.is_empty() { "all namespaces".to_owned() } else { namespaces.join(", ") };
        let mut checks = vec![
            check("connection", true, api.origin()),
            check("credentials", true, format!("you are {name}, with the role {role} in {scope}")),
        ];
        for cluster in api.get::<Vec<ClusterStatus>>(&["clusters"], &()).await? {
            let is_ok = cluster.error.is_none();
            let load = format!("{} of at most {} jobs are active", cluster.active, cluster.cap);
            checks.push(Check::new(&cluster.name, "connection", is_ok, cluster.error.unwrap_or(load)));
        }
        Ok(checks)
    }

    async fn prune(&self, options: &PruneOptions) -> Result<Pruned> {
        let older_than = options.older_than.map(|age| format!("{}s", age.as_secs()));
        let request = PruneRequest { older_than, max_bytes: options.max_bytes, dry_run: options.dry_run };
        self.api()?.post(Retry::WithoutTimeout, &["prune"], &request).await
    }
}
