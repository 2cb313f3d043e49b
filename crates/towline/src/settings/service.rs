//! The settings of a service's callers, and of the service itself.

use super::{Settings, layer};
use crate::error::Result;
use std::path::{Path, PathBuf};

impl Settings {
    /// Whether calls go to a service. A flag that names a kubeconfig or context wins over a setting that names one.
    pub(crate) fn uses_service(&self) -> bool {
        self.text("service").is_some()
            && (self.is_flag("service") || !(self.is_flag("context") || self.is_flag("kubeconfig")))
    }

    /// These with one more setting, over all others.
    pub(crate) fn with(mut self, field: &str, text: &str) -> Result<Self> {
        self.entries.push(layer::from_text(field, text, "the service".to_owned())?);
        Ok(self)
    }

    /// A job takes its defaults from its submitter, and never from the service's own files or variables.
    pub(crate) fn for_hosting(mut self, scratch: &Path, supervisor: Option<Vec<PathBuf>>) -> Result<Self> {
        self.entries.retain(|entry| !["service", "token", "local", "cluster"].contains(&entry.definition.field));
        (self.job_defaults, self.chosen_options, self.supervisor) =
            (Default::default(), Default::default(), supervisor);
        self.with("state_dir", &scratch.to_string_lossy())
    }
}
