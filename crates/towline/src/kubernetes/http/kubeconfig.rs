//! Reads one kubeconfig file as client-go does.

use crate::error::with_causes;
use crate::files;
use crate::task::lock;
use kube::config::{AuthInfo, Cluster, Kubeconfig};
use secrecy::ExposeSecret;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

const LARGEST_FILE: u64 = 32 << 20;

/// A pipe, as in `--kubeconfig <(…)`, can be read only once, and a kubeconfig is read for each new client.
static PIPES: Mutex<BTreeMap<PathBuf, String>> = Mutex::new(BTreeMap::new());

fn text_of(path: &Path) -> Result<String, String> {
    let mut pipes = lock(&PIPES);
    if let Some(text) = pipes.get(path) {
        return Ok(text.clone());
    }
    let file = std::fs::File::open(path).map_err(|error| files::plain(&error))?;
    let text = files::read_from(file, LARGEST_FILE).map_err(|error| error.message)?;
    if !path.is_file() {
        pipes.insert(path.to_owned(), text.clone());
    }
    Ok(text)
}

/// The file's contents. Empty fields count as unset, and relative paths start at the file's folder.
pub fn read(path: &Path) -> Result<Kubeconfig, String> {
    // A parser's report goes on to quote the file, which holds credentials.
    let mut config = Kubeconfig::from_yaml(&text_of(path)?)
        .map_err(|error| with_causes(&error).lines().next().unwrap_or_default().to_owned())?;
    let folder = path.parent().unwrap_or(Path::new(""));
    // kube would refuse to merge files that differ in these.
    config.kind = None;
    config.api_version = None;
    unset_if_empty(&mut config.current_context);
    for context in config.contexts.iter_mut().filter_map(|named| named.context.as_mut()) {
        unset_if_empty(&mut context.namespace);
    }
    for cluster in config.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
        normalize_cluster(cluster, folder);
    }
    for user in config.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()) {
        normalize_user(user, folder);
    }
    Ok(config)
}

fn unset_if_empty(field: &mut Option<String>) {
    field.take_if(|text| text.is_empty());
}

fn resolve(field: &mut Option<String>, folder: &Path) {
    unset_if_empty(field);
    if let Some(path) = field {
        *path = folder.join(path.as_str()).display().to_string();
    }
}

fn normalize_cluster(cluster: &mut Cluster, folder: &Path) {
    for field in [
        &mut cluster.server,
        &mut cluster.proxy_url,
        &mut cluster.tls_server_name,
        &mut cluster.certificate_authority_data,
    ] {
        unset_if_empty(field);
    }
    if let Some(data) = &mut cluster.certificate_authority_data {
        // kube decodes it too, for a plugin that asks about the cluster.
        data.retain(|character| !character.is_whitespace());
    }
    resolve(&mut cluster.certificate_authority, folder);
}

fn normalize_user(user: &mut AuthInfo, folder: &Path) {
    for field in
        [&mut user.username, &mut user.client_certificate_data, &mut user.impersonate, &mut user.impersonate_uid]
    {
        unset_if_empty(field);
    }
    for secret in [&mut user.token, &mut user.password, &mut user.client_key_data] {
        secret.take_if(|secret| secret.expose_secret().is_empty());
    }
    for field in [&mut user.token_file, &mut user.client_certificate, &mut user.client_key] {
        resolve(field, folder);
    }
    // A bare name is looked up in PATH.
    if let Some(exec) = &mut user.exec
        && exec.command.as_ref().is_some_and(|command| command.contains('/'))
    {
        resolve(&mut exec.command, folder);
    }
}
