//! Reads the file: its limits, caps and SQS queues.

use super::policy::Policy;
use crate::model::validate_principal;
use serde::{Deserialize, Deserializer};
use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::Path;
use std::time::Duration;
use towline::internal::{Principal, Role, SMALL_FILE, read_text};
use towline_core::InputError;
use towline_core::limits::Budget;
use towline_core::syntax::{duration, quantity};

#[derive(Debug, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct Config {
    /// How long a replica may be silent before others take its jobs.
    #[serde(deserialize_with = "duration")]
    pub lease: Duration,
    #[serde(deserialize_with = "duration")]
    pub keep_for: Duration,
    pub limits: Limits,
    pub caps: Caps,
    pub policy: Policy,
    pub queues: Vec<SqsSource>,
}

#[derive(Debug, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct Limits {
    #[serde(deserialize_with = "byte_count")]
    pub body_size: usize,
    #[serde(deserialize_with = "byte_count")]
    pub files_size: usize,
    /// The size of one submission, with all that each of its jobs brings.
    #[serde(deserialize_with = "byte_count")]
    pub expanded_size: usize,
    /// The jobs in one submission.
    pub jobs: usize,
    pub nesting: usize,
    pub requests_per_second: NonZeroU32,
    pub queue_length: u32,
    pub sockets: u16,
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
pub struct SqsSource {
    pub url: String,
    principal: String,
    #[serde(default)]
    namespaces: Vec<String>,
    pub cluster: Option<String>,
}

fn duration<'de, D: Deserializer<'de>>(source: D) -> Result<Duration, D::Error> {
    let text = String::deserialize(source)?;
    let parsed = duration::parse(&text).map_err(serde::de::Error::custom)?;
    if parsed < Duration::from_secs(1) {
        return Err(serde::de::Error::custom("it must be 1s or more"));
    }
    Ok(parsed)
}

fn byte_count<'de, D: Deserializer<'de>>(source: D) -> Result<usize, D::Error> {
    quantity::bytes(&String::deserialize(source)?).map(|bytes| bytes as usize).map_err(serde::de::Error::custom)
}

impl Default for Config {
    fn default() -> Self {
        Self {
            lease: Duration::from_secs(15),
            keep_for: Duration::from_secs(30 * 86_400),
            limits: Limits::default(),
            caps: Caps::default(),
            policy: Policy::default(),
            queues: Vec::new(),
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        let requests_per_second = const { NonZeroU32::new(1000).unwrap() };
        Self {
            body_size: 4 << 20,
            files_size: 2 << 30,
            expanded_size: 8 << 20,
            jobs: 1000,
            nesting: 64,
            requests_per_second,
            queue_length: 200_000,
            sockets: 1000,
        }
    }
}

impl Default for Caps {
    fn default() -> Self {
        Self { per_cluster: 500, per_namespace: 100, clusters: BTreeMap::new(), namespaces: BTreeMap::new() }
    }
}

impl Limits {
    /// The room of a new submission.
    pub fn budget(&self) -> Budget {
        Budget::new(self.expanded_size)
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

impl SqsSource {
    pub fn principal(&self) -> Principal {
        Principal { name: self.principal.clone(), role: Role::Submit, namespaces: self.namespaces.clone() }
    }
}

impl Config {
    pub fn read(path: &Path) -> Result<Self, InputError> {
        let text = read_text(path, SMALL_FILE)?;
        let located = |error: &toml::de::Error, key: &str| {
            let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
            let line = before.matches('\n').count() + 1;
            InputError::new(format!("line {line}: {key}{}", error.message())).within(path.display())
        };
        let source = toml::Deserializer::parse(&text).map_err(|error| located(&error, ""))?;
        let config: Self = serde_path_to_error::deserialize(source)
            .map_err(|error| located(error.inner(), &format!("{}: ", error.path())))?;
        for queue in &config.queues {
            validate_principal(&queue.principal()).map_err(|error| error.within("queues").within(path.display()))?;
        }
        Ok(config)
    }
}
