//! The `[policy]` table: what submissions are allowed.

use serde::Deserialize;
use serde_json::Value;
use towline_core::syntax::quantity;

/// Names that are allowed. A last `*` matches any rest.
#[derive(Debug, Default, Deserialize)]
pub struct Allowed(Vec<String>);

impl Allowed {
    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start)))
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct Policy {
    /// Without it, all but Kubernetes' own.
    pub namespaces: Option<Allowed>,
    /// Without it, any.
    pub registries: Option<Vec<String>>,
    pub max_cpu: Option<Amount>,
    pub max_memory: Option<Amount>,
    pub max_gpus: Option<Amount>,
    pub privileged: bool,
    pub host_namespaces: bool,
    pub host_paths: Vec<String>,
    pub capabilities: Allowed,
    pub service_accounts: Allowed,
    pub priority_classes: Allowed,
    pub secrets: Allowed,
    pub config_maps: Allowed,
    pub claims: Allowed,
    pub volume_types: Allowed,
    pub kinds: Allowed,
    /// Without it, true.
    enter: Option<bool>,
}

impl Policy {
    /// Whether submitters and administrators may get into running jobs.
    pub fn allows_entering(&self) -> bool {
        self.enter != Some(false)
    }

    pub fn allows_namespace(&self, namespace: &str) -> bool {
        self.namespaces.as_ref().map_or(!namespace.starts_with("kube-"), |allowed| allowed.has(namespace))
    }
}

/// A cap, with the words that the config file has for it.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Value")]
pub struct Amount {
    pub value: f64,
    pub words: String,
}

impl TryFrom<Value> for Amount {
    type Error = String;

    fn try_from(written: Value) -> Result<Self, String> {
        let value =
            parse_amount(&written).ok_or_else(|| format!("{written} is not a quantity such as 8 or \"64Gi\""))?;
        Ok(Self { value, words: written.as_str().map_or(written.to_string(), str::to_owned) })
    }
}

/// The value of a quantity, written as a number or as text.
pub fn parse_amount(written: &Value) -> Option<f64> {
    written.as_f64().or_else(|| quantity::value(written.as_str()?)).filter(|value| *value >= 0.0)
}
