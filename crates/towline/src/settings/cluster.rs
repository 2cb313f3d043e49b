//! A cluster, as the config file names it.

/// One `[clusters.NAME]` table.
#[derive(Debug, Clone, Default, serde::Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct Cluster {
    /// Empty for the kubeconfig's own context.
    #[serde(skip)]
    pub name: String,
    /// The default is the cluster's name.
    pub context: Option<String>,
    /// The kubeconfig file, if it is not the usual one.
    pub kubeconfig: Option<String>,
    /// The region, by which several clusters can be named at once.
    pub region: Option<String>,
    /// Whether deleted pods' logs are looked for in CloudWatch, in Container Insights' own group.
    pub cloudwatch: bool,
    /// The CloudWatch log group, if it is another.
    pub log_group: Option<String>,
    /// The URL of the SQS queue that `submit` sends its jobs to.
    pub sqs: Option<String>,
}

impl Cluster {
    /// Where its logs are shipped, if anywhere.
    pub fn log_group(&self) -> Option<String> {
        self.log_group
            .clone()
            .or_else(|| self.cloudwatch.then(|| format!("/aws/containerinsights/{}/application", self.name)))
    }
}
