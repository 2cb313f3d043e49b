//! The settings as `towline config` shows them.

use super::cluster::Cluster;
use super::definitions::{SETTINGS, definitions};
use super::source::texts;
use super::values::Settings;
use towline_core::option::{Definition, Property, Shape};

/// One setting as it stands. The values of variables are left out.
#[derive(Debug, Clone, serde::Serialize)]
#[non_exhaustive]
pub struct Setting {
    /// Its name in a config file.
    pub key: String,
    /// Its value, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// The flag, variable, file or profile that set it, or `default`.
    pub source: String,
}

impl Settings {
    /// Every setting, and each job option that has a default, with where it came from.
    pub fn describe(&self) -> Vec<Setting> {
        let mut described: Vec<_> = definitions().flat_map(|definition| self.describe_one(definition)).collect();
        described.extend(self.clusters.iter().map(describe_cluster));
        described
    }

    /// One entry for each value that counts: all of a list's, and otherwise the last.
    fn describe_one(&self, definition: &Definition) -> Vec<Setting> {
        let setting = |value, source: &str| Setting { key: definition.key(), value, source: source.to_owned() };
        let mut sources: Vec<_> = self.sources(definition.field).collect();
        if sources.is_empty() && SETTINGS.iter().any(|(setting, _)| setting.field == definition.field) {
            let default = match definition.field {
                "state_dir" => self.state_dir().map(|folder| folder.display().to_string()),
                field => self.text(field),
            };
            return vec![setting(default, "default")];
        }
        if definition.shape != Shape::List {
            sources = sources.pop().into_iter().collect();
        }
        let mut described = Vec::new();
        for entry in sources {
            for text in texts(&entry.value) {
                described.push(setting(Some(shown(definition, text)), &entry.origin));
            }
        }
        described
    }
}

/// As much of a value as may be shown.
fn shown(definition: &Definition, text: String) -> String {
    match text.split_once('=') {
        _ if definition.has(Property::Confidential) => "…".to_owned(),
        Some((name, _)) if definition.field == "env" => format!("{name}=…"),
        _ => text,
    }
}

fn describe_cluster(cluster: &Cluster) -> Setting {
    let parts = [
        ("context", Some(cluster.context.clone().unwrap_or(cluster.name.clone()))),
        ("region", cluster.region.clone()),
        ("log-group", cluster.log_group()),
        ("sqs", cluster.sqs.clone()),
    ];
    let parts: Vec<_> = parts.into_iter().filter_map(|(key, value)| Some(format!("{key}={}", value?))).collect();
    Setting {
        key: format!("clusters.{}", cluster.name),
        value: Some(parts.join(" ")),
        source: "config.toml".to_owned(),
    }
}

impl std::fmt::Debug for Settings {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_list().entries(self.describe()).finish()
    }
}
