//! What a submission may ask of a cluster. It is judged on the final objects, so no way of writing it matters.

mod pod;
mod resources;
#[cfg(test)]
mod tests;

use crate::access::Principal;
use resources::Amount;
use serde::Deserialize;
use serde_json::Value;
use towline_core::manifest::{is_workload, kind, meta, title};
use towline_core::quoted;

/// The cluster fills in or trusts Secrets of other types, such as a service account's token.
const PLAIN_SECRET_TYPES: [&str; 6] = [
    "Opaque",
    "kubernetes.io/dockerconfigjson",
    "kubernetes.io/dockercfg",
    "kubernetes.io/basic-auth",
    "kubernetes.io/ssh-auth",
    "kubernetes.io/tls",
];

/// Names that are allowed. A last `*` matches any rest.
#[derive(Debug, Default, Deserialize)]
struct Allowed(Vec<String>);

impl Allowed {
    fn has(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start)))
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct Policy {
    /// Without it, all but Kubernetes' own.
    namespaces: Option<Allowed>,
    /// Without it, any.
    registries: Option<Vec<String>>,
    max_cpu: Option<Amount>,
    max_memory: Option<Amount>,
    max_gpus: Option<Amount>,
    privileged: bool,
    host_namespaces: bool,
    host_paths: Vec<String>,
    capabilities: Allowed,
    service_accounts: Allowed,
    priority_classes: Allowed,
    secrets: Allowed,
    config_maps: Allowed,
    claims: Allowed,
    volume_types: Allowed,
    kinds: Allowed,
}

/// The judging of one object.
struct Review<'a> {
    policy: &'a Policy,
    /// All the objects of the submission.
    objects: &'a [&'a Value],
    object: &'a Value,
    violations: &'a mut Vec<String>,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Anything but a plain no counts, so that no spelling can slip through.
fn is_on(value: &Value) -> bool {
    !value.is_null() && *value != false && *value != 0
}

impl Policy {
    pub fn allows_namespace(&self, namespace: &str) -> bool {
        self.namespaces.as_ref().map_or(!namespace.starts_with("kube-"), |allowed| allowed.has(namespace))
    }

    /// Every rule that the objects break.
    pub fn violations(&self, objects: &[&Value], caller: &Principal) -> Vec<String> {
        let mut violations = Vec::new();
        for object in objects {
            Review { policy: self, objects, object, violations: &mut violations }.object(caller);
        }
        violations
    }
}

impl Review<'_> {
    /// Notes a violation, with the key of the policy that would allow it.
    fn deny(&mut self, what: impl std::fmt::Display, key: &str) {
        let key = if key.is_empty() { String::new() } else { format!(" (policy.{key})") };
        let violation = format!("{}: {what}{key}", title(self.object));
        if !self.violations.contains(&violation) {
            self.violations.push(violation);
        }
    }

    fn object(&mut self, caller: &Principal) {
        let object = self.object;
        let namespace = meta(object, if kind(object) == "Namespace" { "name" } else { "namespace" });
        if !caller.sees(namespace) {
            self.deny(format_args!("{} may not use the namespace {}", caller.name, quoted(namespace)), "");
        }
        if !namespace.is_empty() && !self.policy.allows_namespace(namespace) {
            self.deny(format_args!("the namespace {} is not allowed", quoted(namespace)), "namespaces");
        }
        match (text(&object["apiVersion"]), kind(object)) {
            _ if is_workload(object) => self.workload(),
            ("v1", "ConfigMap") => {}
            ("v1", "Secret") => {
                if !object["type"].is_null() && !PLAIN_SECRET_TYPES.contains(&text(&object["type"])) {
                    self.deny(format_args!("a Secret may not have the type {}", object["type"]), "");
                }
            }
            // A custom kind of the same name is another thing.
            (_, other) if self.policy.kinds.has(other) && !["Job", "Pod"].contains(&other) => {}
            (version, other) => {
                self.deny(format_args!("the kind {} of {version} is not allowed", quoted(other)), "kinds");
            }
        }
    }

    fn workload(&mut self) {
        let (spec, is_bare) = (&self.object["spec"], kind(self.object) == "Pod");
        let pod = if is_bare { spec } else { &spec["template"]["spec"] };
        if is_on(&spec["manualSelector"]) {
            self.deny("a selector of its own could take over the pods of others", "");
        }
        if is_bare && is_on(&pod["nodeName"]) {
            self.deny("a bare Pod with a nodeName would start before the service has recorded it", "");
        }
        self.pod(pod);
        let count = |field: &str| spec[field].as_f64().filter(|_| !is_bare);
        self.resources(pod, count("parallelism").unwrap_or(1.0).min(count("completions").unwrap_or(f64::MAX)).max(1.0));
    }

    /// Checks a reference to an object, which the submission may bring itself.
    fn reference(&mut self, wanted: &str, name: &Value) {
        if name.is_null() {
            return;
        }
        let (allowed, key) = match wanted {
            "Secret" => (&self.policy.secrets, "secrets"),
            "ConfigMap" => (&self.policy.config_maps, "config-maps"),
            _ => (&self.policy.claims, "claims"),
        };
        let is_brought = self.objects.iter().any(|other| {
            other["apiVersion"] == "v1"
                && kind(other) == wanted
                && other["metadata"]["name"] == *name
                && meta(other, "namespace") == meta(self.object, "namespace")
        });
        // Every pod is given this one, so the copy of a pod names it.
        let is_public = wanted == "ConfigMap" && name == "kube-root-ca.crt";
        if !is_brought && !is_public && !allowed.has(text(name)) {
            self.deny(format_args!("it uses the {wanted} {name}, which the submission does not bring"), key);
        }
    }
}
