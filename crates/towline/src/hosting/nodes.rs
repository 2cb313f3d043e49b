//! What is known of each cluster's nodes, so that a submission can be judged with no request.

use super::{Host, Prepared};
use crate::error::Result;
use crate::task::lock;
use serde_json::Value;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use towline_core::fit::fits_among;

/// By cluster. One that hides its nodes has no entry.
pub type Nodes = Mutex<HashMap<String, Arc<[Value]>>>;

impl Host {
    /// Reads the cluster's nodes anew.
    pub async fn survey(&self, cluster: &str) -> Result<()> {
        let nodes = self.backend(cluster).await?.nodes().await?;
        let mut known = lock(&self.nodes);
        known.remove(cluster);
        known.extend(nodes.map(|nodes| (cluster.to_owned(), nodes.into())));
        Ok(())
    }

    /// False if the cluster's nodes are known, and none could take one of the jobs even if it were empty.
    pub fn may_fit(&self, cluster: &str, prepared: &Prepared) -> bool {
        let nodes = lock(&self.nodes).get(cluster).cloned();
        nodes.is_none_or(|nodes| fits_among(&prepared.bundle, &nodes))
    }
}
