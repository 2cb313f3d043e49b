//! Which of the clusters is meant.

use super::cluster::Cluster;
use super::values::Settings;
use towline_core::{InputError, quoted};

/// Where the settings send jobs.
pub enum Target {
    One(Cluster),
    /// Whichever of these suits each job.
    Among(Vec<Cluster>),
}

impl Settings {
    /// Whether a flag says which cluster is meant.
    pub(crate) fn names_a_cluster(&self) -> bool {
        ["cluster", "context", "kubeconfig"].iter().any(|field| self.is_flag(field))
    }

    fn unnamed_cluster(&self) -> Cluster {
        Cluster { context: self.text("context"), kubeconfig: self.text("kubeconfig"), ..Cluster::default() }
    }

    /// The configured clusters, or else the kubeconfig's own context.
    pub(crate) fn all_clusters(&self) -> Vec<Cluster> {
        let complete = |cluster: &Cluster| {
            let kubeconfig = cluster.kubeconfig.clone().or(self.text("kubeconfig"));
            // A kubeconfig of its own has a current context of its own.
            let context = cluster.context.clone().or(cluster.kubeconfig.is_none().then(|| cluster.name.clone()));
            Cluster { kubeconfig, context, ..cluster.clone() }
        };
        if self.clusters.is_empty() {
            vec![self.unnamed_cluster()]
        } else {
            self.clusters.iter().map(complete).collect()
        }
    }

    pub(crate) fn target(&self) -> Result<Target, InputError> {
        let is_overruled = !self.is_flag("cluster") && (self.is_flag("context") || self.is_flag("kubeconfig"));
        let Some(wanted) = self.text("cluster").filter(|_| !is_overruled) else {
            return Ok(Target::One(self.unnamed_cluster()));
        };
        if self.is_flag("cluster") && self.is_flag("context") {
            return Err(InputError::new("--cluster and --context both choose the cluster").hint("pass one of them"));
        }
        let mut clusters = self.all_clusters();
        if let Some(named) = clusters.iter().find(|cluster| cluster.name == wanted) {
            return Ok(Target::One(named.clone()));
        }
        clusters.retain(|cluster| wanted == "auto" || cluster.region.as_ref() == Some(&wanted));
        let known = self.clusters.iter().map(|cluster| {
            cluster.region.as_ref().map_or(cluster.name.clone(), |region| format!("{} ({region})", cluster.name))
        });
        match clusters.len() {
            0 => Err(InputError::new(format!("there is no cluster or region {}", quoted(&wanted))).hint(
                match self.clusters.is_empty() {
                    true => "name it under [clusters.NAME] in your towline/config.toml, or use --context".to_owned(),
                    false => format!("the clusters are: {}", known.collect::<Vec<_>>().join(", ")),
                },
            )),
            1 if wanted != "auto" => Ok(Target::One(clusters.remove(0))),
            _ => Ok(Target::Among(clusters)),
        }
    }
}
