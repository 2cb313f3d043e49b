//! Where the service can run jobs.

use towline::internal::ClusterSettings;

/// A cluster. The service's own machine counts as one, with the name `local`.
pub struct Cluster {
    pub name: String,
    pub region: Option<String>,
    /// None for the service's own machine.
    pub(super) kubernetes: Option<ClusterSettings>,
}

impl Cluster {
    /// What a job may ask for to run here. The empty target is any Kubernetes cluster.
    pub fn targets(&self) -> Vec<&str> {
        let mut targets = vec![self.name.as_str()];
        if let Some(region) = &self.region {
            targets.push(region);
        }
        if self.kubernetes.is_some() {
            targets.push("");
        }
        targets
    }
}

impl std::fmt::Display for Cluster {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.region {
            Some(region) => write!(formatter, "{} ({region})", self.name),
            None => formatter.write_str(&self.name),
        }
    }
}
