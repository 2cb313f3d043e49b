//! The file that `serve --config` names. `docs/service.md` has each key.

use crate::access::{Principal, Role};
use crate::policy::Policy;
use serde::{Deserialize, Deserializer};
use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::Path;
use std::time::Duration;
use towline_core::InputError;
use towline_core::syntax::{duration, quantity};

#[derive(Debug, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct Config {
    /// How long a replica may be silent before others take its jobs.
    #[serde(deserialize_with = "span")]
    pub lease: Duration,
    #[serde(deserialize_with = "span")]
    pub keep_for: Duration,
    pub limits: Limits,
    pub caps: Caps,
    pub policy: Policy,
    pub queues: Vec<Queue>,
}

#[derive(Debug, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct Limits {
    #[serde(deserialize_with = "size")]
    pub body_size: usize,
    #[serde(deserialize_with = "size")]
    pub files_size: usize,
    pub nesting: usize,
    pub requests_per_second: NonZeroU32,
    pub queue_length: u32,
}

/// The most jobs that may be active at once.
#[derive(Debug, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct Caps {
    per_cluster: u32,
    per_namespace: u32,
    clusters: BTreeMap<String, u32>,
    namespaces: BTreeMap<String, u32>,
}

/// An SQS queue to read, and whom its messages act as.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Queue {
    pub url: String,
    principal: String,
    #[serde(default)]
    namespaces: Vec<String>,
    pub cluster: Option<String>,
}

fn span<'de, D: Deserializer<'de>>(source: D) -> Result<Duration, D::Error> {
    match duration::parse(&String::deserialize(source)?).map_err(serde::de::Error::custom)? {
        span if span < Duration::from_secs(1) => Err(serde::de::Error::custom("it must be 1s or more")),
        span => Ok(span),
    }
}

fn size<'de, D: Deserializer<'de>>(source: D) -> Result<usize, D::Error> {
    quantity::bytes(&String::deserialize(source)?).map(|bytes| bytes as usize).map_err(serde::de::Error::custom)
}

impl Default for Config {
    fn default() -> Self {
        let (limits, caps, policy, queues) = Default::default();
        Self {
            lease: Duration::from_secs(15),
            keep_for: Duration::from_secs(30 * 86_400),
            limits,
            caps,
            policy,
            queues,
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        let requests_per_second = const { NonZeroU32::new(1000).unwrap() };
        Self { body_size: 4 << 20, files_size: 2 << 30, nesting: 64, requests_per_second, queue_length: 200_000 }
    }
}

impl Default for Caps {
    fn default() -> Self {
        Self { per_cluster: 500, per_namespace: 100, clusters: BTreeMap::new(), namespaces: BTreeMap::new() }
    }
}

impl Caps {
    pub fn of_cluster(&self, name: &str) -> i64 {
        self.clusters.get(name).copied().unwrap_or(self.per_cluster).into()
    }

    pub fn of_namespace(&self, name: &str) -> i64 {
        self.namespaces.get(name).copied().unwrap_or(self.per_namespace).into()
    }

    pub fn named_clusters(&self) -> impl Iterator<Item = &String> {
        self.clusters.keys()
    }
}

impl Queue {
    pub fn principal(&self) -> Principal {
        Principal { name: self.principal.clone(), role: Role::Submit, namespaces: self.namespaces.clone() }
    }
}

impl Config {
    pub fn read(path: &Path) -> Result<Self, InputError> {
        let text = towline::hosting::read_config(path)?;
        let config: Self = toml::from_str(&text).map_err(|error| {
            let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
            let error = InputError::new(format!("line {}: {}", before.matches('\n').count() + 1, error.message()));
            error.within(path.display())
        })?;
        for queue in &config.queues {
            queue.principal().validate().map_err(|error| error.within("queues").within(path.display()))?;
        }
        Ok(config)
    }
}
