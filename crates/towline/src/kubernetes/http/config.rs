//! Finds the cluster and its credentials as kubectl does.

use super::{kubeconfig, pem, proxy};
use crate::error::{Error, ErrorKind, Result, with_causes};
use crate::net::is_loopback;
use kube::Config;
use kube::config::{AuthInfo, Cluster, ExecAuthCluster, Kubeconfig};
use std::path::PathBuf;
use towline_core::quoted;

/// Where to look. It is read again whenever the credentials are refused.
#[derive(Debug, Clone, Default)]
pub struct ConfigSource {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

fn unusable(message: String) -> Error {
    Error::new(ErrorKind::Unreachable, message)
}

impl ConfigSource {
    /// The connection's settings, and the name of their context.
    pub fn load(&self) -> Result<(Config, String)> {
        let candidates = self.candidates();
        let places = candidates.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ");
        let merged = self.merge(&candidates)?;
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
        let config = config_of(&merged, &context)
            .map_err(|cause| unusable(format!("the context {} cannot be used: {cause}", quoted(&context))))?;
        Ok((config, context))
    }

    fn merge(&self, paths: &[PathBuf]) -> Result<Kubeconfig> {
        let mut merged = Kubeconfig::default();
        // Like kubectl, skip the missing files of a list, but not one that was named outright.
        for path in paths.iter().filter(|path| self.kubeconfig.is_some() || path.exists()) {
            let problem =
                |cause: String| unusable(format!("the kubeconfig {} cannot be used: {cause}", path.display()));
            let next = kubeconfig::read(path).map_err(problem)?;
            merged = merged.merge(next).map_err(|error| problem(error.to_string()))?;
        }
        Ok(merged)
    }

    fn candidates(&self) -> Vec<PathBuf> {
        match (&self.kubeconfig, std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty())) {
            (Some(path), _) => vec![path.clone()],
            (None, Some(list)) => std::env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect(),
            (None, None) => std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
        }
    }
}

/// The settings of one context, or what is wrong with them.
fn config_of(merged: &Kubeconfig, name: &str) -> Result<Config, String> {
    let named = merged.contexts.iter().find(|named| named.name == name);
    let context = named.and_then(|named| named.context.as_ref()).ok_or("it is empty")?;
    let named = merged.clusters.iter().find(|named| named.name == context.cluster);
    let cluster = named.and_then(|named| named.cluster.as_ref());
    let cluster = cluster.ok_or_else(|| format!("there is no cluster {}", quoted(&context.cluster)))?;

    let mut config = Config::new(server_url(cluster)?);
    if let Some(namespace) = &context.namespace {
        config.default_namespace = namespace.clone();
    }
    config.proxy_url =
        proxy::choose(&config.cluster_url, cluster.proxy_url.as_deref(), |name| std::env::var(name).ok())?;
    config.tls_server_name = cluster.tls_server_name.clone();
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    config.root_cert = authorities(cluster)?;
    if config.accept_invalid_certs && config.root_cert.is_some() {
        return Err("it has both a certificate-authority and insecure-skip-tls-verify".to_owned());
    }

    // To client-go, a user that is not there is one with no credentials.
    let named = merged.auth_infos.iter().find(|named| Some(&named.name) == context.user.as_ref());
    let user = named.and_then(|named| named.auth_info.clone()).unwrap_or_default();
    config.auth_info = login(user, cluster, &config.cluster_url)?;
    Ok(config)
}

fn server_url(cluster: &Cluster) -> Result<http::Uri, String> {
    let server = cluster.server.as_deref().ok_or("its cluster has no server")?;
    let url = if server.contains("://") { server.to_owned() } else { format!("http://{server}") };
    let url = url.parse::<http::Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
    url.ok_or_else(|| "its cluster's server is not an https:// or http:// URL".to_owned())
}

fn authorities(cluster: &Cluster) -> Result<Option<Vec<Vec<u8>>>, String> {
    let field = "certificate-authority";
    let text =
        pem::read(field, cluster.certificate_authority_data.as_deref(), cluster.certificate_authority.as_deref());
    let Some(text) = text? else { return Ok(None) };
    Ok(Some(pem::certificates(field, &text)?.iter().map(|der| der.to_vec()).collect()))
}

/// What is used of a user's entry.
fn login(mut user: AuthInfo, cluster: &Cluster, server: &http::Uri) -> Result<AuthInfo, String> {
    if user.token.is_some() && (user.username.is_some() || user.password.is_some()) {
        return Err("its user has both a token and a username or password".to_owned());
    }
    if user.exec.is_some() && user.auth_provider.is_some() {
        return Err("its user has both an exec plugin and an auth-provider".to_owned());
    }
    // Credentials never cross a network in the clear.
    if server.scheme_str() == Some("http") && !server.host().is_some_and(is_loopback) {
        return Ok(AuthInfo {
            impersonate: user.impersonate,
            impersonate_uid: user.impersonate_uid,
            impersonate_groups: user.impersonate_groups,
            impersonate_user_extra: user.impersonate_user_extra,
            ..AuthInfo::default()
        });
    }
    let has_token = user.token.is_some() || user.token_file.is_some();
    let has_certificate = user.client_certificate.is_some() || user.client_certificate_data.is_some();
    if has_token || has_certificate || user.username.is_some() {
        user.exec = None;
    }
    if let Some(exec) = user.exec.as_mut().filter(|exec| exec.provide_cluster_info) {
        exec.cluster = Some(ExecAuthCluster::try_from(cluster).map_err(|error| with_causes(&error))?);
    }
    Ok(user)
}
