//! The settings of a service's callers, and of the service itself.

use super::cluster::Cluster;
use super::source;
use super::values::Settings;
use crate::error::Result;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

impl Settings {
    /// Whether calls go to a service. A flag that names a kubeconfig or context wins over a setting that names one.
    pub(crate) fn uses_service(&self) -> bool {
        self.text("service").is_some()
            && (self.is_flag("service") || !(self.is_flag("context") || self.is_flag("kubeconfig")))
    }

    /// These with one more setting, over all others.
    pub(crate) fn with(mut self, field: &str, text: &str) -> Result<Self> {
        self.entries.push(source::from_text(field, text, "the service".to_owned())?);
        Ok(self)
    }
}

/// The settings that a service runs jobs with, and what it may read of them.
#[derive(Clone)]
pub struct ServiceSettings(Arc<Settings>);

impl ServiceSettings {
    /// Where a service keeps its data unless it is told.
    pub fn default_folder(settings: &Settings) -> Option<PathBuf> {
        Some(settings.state_dir()?.join("service"))
    }

    /// A job takes its defaults from its submitter, and never from the service's own files or variables.
    pub fn new(mut settings: Settings, scratch: &Path, supervisor: Option<Vec<PathBuf>>) -> Result<Self> {
        // A project's `fetch` is read from the entries too, and not only through the defaults.
        let callers_own = ["service", "token", "local", "cluster", "fetch"];
        settings.entries.retain(|entry| !callers_own.contains(&entry.definition.field));
        settings.job_defaults = Default::default();
        settings.chosen_options = Default::default();
        settings.supervisor = supervisor;
        Ok(Self(Arc::new(settings.with("state_dir", &scratch.to_string_lossy())?)))
    }

    /// All of them, for the library's parts.
    pub fn all(&self) -> &Settings {
        &self.0
    }

    /// The same with another namespace.
    pub fn in_namespace(&self, namespace: &str) -> Settings {
        let mut settings = self.all().clone();
        settings.namespace = Some(namespace.to_owned());
        settings
    }

    /// The namespace that they name.
    pub fn namespace(&self) -> Option<&str> {
        self.0.namespace()
    }

    /// The clusters that they know.
    pub fn clusters(&self) -> Vec<Cluster> {
        self.0.all_clusters()
    }

    /// How long a cluster may take over one request.
    pub fn request_timeout(&self) -> Duration {
        self.0.timeouts.request
    }

    /// Tells their listener for notices.
    pub fn warn(&self, message: String) {
        self.0.notices.warn(message);
    }
}
