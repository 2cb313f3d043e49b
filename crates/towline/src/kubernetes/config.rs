//! Finds the cluster and its credentials as kubectl does.

use crate::error::{Error, ErrorKind, Result};
use crate::files;
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};
use std::path::PathBuf;
use towline_core::quoted;

/// Where to look. It is read again whenever the credentials are refused.
#[derive(Debug, Clone, Default)]
pub struct ConfigSource {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

/// An error with all its causes, each said once.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(|cause| cause.to_string()) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

fn unusable(message: String) -> Error {
    Error::new(ErrorKind::Unreachable, message)
}

impl ConfigSource {
    /// The connection's settings, and the name of their context.
    pub async fn load(&self) -> Result<(Config, String)> {
        let candidates = self.candidates();
        let places = candidates.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ");
        let mut merged = Kubeconfig::default();
        // Like kubectl, skip the missing files of a list, but not one that was named outright.
        for path in candidates.iter().filter(|path| self.kubeconfig.is_some() || path.exists()) {
            let problem =
                |cause: String| unusable(format!("the kubeconfig {} cannot be used: {cause}", path.display()));
            path.metadata().map_err(|error| problem(files::plain(&error)))?;
            // A parser's report goes on to quote the file, which holds credentials.
            let first_line = |error: kube::config::KubeconfigError| {
                problem(with_causes(&error).lines().next().unwrap_or_default().to_owned())
            };
            merged = Kubeconfig::read_from(path).and_then(|next| merged.merge(next)).map_err(first_line)?;
        }
        if merged.contexts.is_empty() && self.context.is_none() && self.kubeconfig.is_none() {
            return Config::incluster().map(|config| (config, "in-cluster".to_owned())).map_err(|_| {
                unusable(format!(
                    "no cluster is set up: there is no kubeconfig with a context in {places}, and this is not a pod"
                ))
                .with_hint("set KUBECONFIG or pass --kubeconfig; or pass --local to run on this machine")
            });
        }
        let known: Vec<_> = merged.contexts.iter().map(|context| context.name.as_str()).collect();
        let choose = format!("pass --context with one of: {}", known.join(", "));
        let context = match self.context.clone().or(merged.current_context.clone()).filter(|name| !name.is_empty()) {
            Some(name) if known.contains(&name.as_str()) => name,
            _ if known.is_empty() => {
                return Err(unusable(format!("there is no kubeconfig with a context in {places}")));
            }
            Some(name) => {
                return Err(unusable(format!("there is no context {} in {places}", quoted(&name))).with_hint(choose));
            }
            None => return Err(unusable(format!("no context is current in {places}")).with_hint(choose)),
        };
        let options = KubeConfigOptions { context: Some(context.clone()), ..KubeConfigOptions::default() };
        let has_own_proxy = merged
            .clusters
            .iter()
            .any(|named| named.cluster.as_ref().is_some_and(|cluster| cluster.proxy_url.is_some()));
        let config = Config::from_custom_kubeconfig(merged, &options).await;
        let mut config = config.map_err(|error| {
            unusable(format!("the context {} cannot be used: {}", quoted(&context), with_causes(&error)))
        })?;
        // Go never sends loopback traffic to a proxy that the environment names.
        if !has_own_proxy && config.cluster_url.host().is_some_and(is_loopback) {
            config.proxy_url = None;
        }
        Ok((config, context))
    }

    fn candidates(&self) -> Vec<PathBuf> {
        match (&self.kubeconfig, std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty())) {
            (Some(path), _) => vec![path.clone()],
            (None, Some(list)) => std::env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect(),
            (None, None) => std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
        }
    }
}

pub fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
}
