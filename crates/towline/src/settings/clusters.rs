//! The clusters that the config file names, and which of them is meant.

use super::{Setting, Settings};
use towline_core::{InputError, quoted};

/// One `[clusters.NAME]` table.
#[derive(Debug, Clone, Default, serde::Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct Cluster {
    /// Empty for the kubeconfig's own context.
    #[serde(skip)]
    pub name: String,
    /// The default is the cluster's name.
    pub context: Option<String>,
    pub kubeconfig: Option<String>,
    pub region: Option<String>,
    /// Whether deleted pods' logs are looked for in CloudWatch, in Container Insights' own group.
    pub cloudwatch: bool,
    pub log_group: Option<String>,
    /// The URL of the SQS queue that `submit` sends its jobs to.
    pub sqs: Option<String>,
}

/// Where the settings send jobs.
pub enum Target {
    One(Cluster),
    /// Whichever of these suits each job.
    Among(Vec<Cluster>),
}

impl Cluster {
    pub fn log_group(&self) -> Option<String> {
        self.log_group
            .clone()
            .or_else(|| self.cloudwatch.then(|| format!("/aws/containerinsights/{}/application", self.name)))
    }

    pub(super) fn describe(&self) -> Setting {
        let context = Some(self.context.clone().unwrap_or(self.name.clone()));
        let parts = [
            ("context", context),
            ("region", self.region.clone()),
            ("log-group", self.log_group()),
            ("sqs", self.sqs.clone()),
        ];
        let parts: Vec<_> = parts.into_iter().filter_map(|(key, value)| Some(format!("{key}={}", value?))).collect();
        Setting {
            key: format!("clusters.{}", self.name),
            value: Some(parts.join(" ")),
            source: "config.toml".to_owned(),
        }
    }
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
