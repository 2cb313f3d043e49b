//! The settings in force, checked and read into their types.

use super::cluster::Cluster;
use super::definitions::SETTINGS;
use super::source::{Entry, texts};
use crate::error::{Error, Result};
use crate::notices::Notices;
use std::path::{Path, PathBuf};
use std::time::Duration;
use towline_core::syntax::{duration, names, quantity};
use towline_core::{InputError, JobSpec};

/// Where jobs go, and the defaults that they take.
#[derive(Clone)]
pub struct Settings {
    /// Lowest precedence first.
    pub(super) entries: Vec<Entry>,
    pub(crate) notices: Notices,
    pub(crate) supervisor: Option<Vec<PathBuf>>,
    pub(crate) job_defaults: JobSpec,
    /// The part of those that the caller's own profiles give, which applies to manifests too.
    pub(crate) chosen_options: JobSpec,
    pub(crate) clusters: Vec<Cluster>,
    pub(crate) namespace: Option<String>,
    pub(crate) timeouts: Timeouts,
    pub(crate) retention: Retention,
    pub(crate) create_limit: usize,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Timeouts {
    pub connect: Duration,
    pub request: Duration,
    pub idle: Duration,
    pub stall: Duration,
    pub send: Duration,
}

/// How much the store keeps.
#[derive(Debug, Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub struct Retention {
    pub age: Duration,
    pub bytes: u64,
}

pub(super) fn job_options(entries: &[Entry]) -> Result<JobSpec> {
    let is_option = |entry: &&Entry| SETTINGS.iter().all(|(setting, _)| setting.field != entry.definition.field);
    entries.iter().filter(is_option).try_fold(JobSpec::default(), |lower, entry| {
        let upper = serde_json::from_value(serde_json::json!({entry.definition.key(): entry.value}));
        let upper = upper.map_err(|error| Error::invalid(format!("{}: {error}", entry.place())))?;
        Ok(towline_core::spec::overlay(lower, upper))
    })
}

fn login() -> Option<String> {
    ["USER", "LOGNAME", "USERNAME"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok().filter(|login| !login.is_empty()))
}

impl Settings {
    pub(super) fn from_entries(
        entries: Vec<Entry>,
        explicit_from: usize,
        clusters: Vec<Cluster>,
        notices: Notices,
        supervisor: Option<Vec<PathBuf>>,
    ) -> Result<Self> {
        let job_defaults = job_options(&entries)?;
        let chosen_options = job_options(&entries[explicit_from..])?;

        let mut settings = Self {
            entries,
            notices,
            supervisor,
            job_defaults,
            chosen_options,
            clusters,
            namespace: None,
            timeouts: Timeouts::default(),
            retention: Retention::default(),
            create_limit: 1,
        };
        let timeout = |field| {
            let positive = |text: &str| match duration::parse(text)? {
                Duration::ZERO => Err(InputError::expected(text, "longer than zero")),
                timeout => Ok(timeout),
            };
            settings.parsed(field, positive).map(Option::unwrap_or_default)
        };
        settings.timeouts = Timeouts {
            connect: timeout("connect_timeout")?,
            request: timeout("request_timeout")?,
            idle: timeout("idle_timeout")?,
            stall: timeout("stall_timeout")?,
            send: timeout("send_timeout")?,
        };
        let count = |text: &str| {
            let count = text.parse().ok().filter(|count| (1..=1000).contains(count));
            count.ok_or_else(|| InputError::expected(text, "a number from 1 to 1000"))
        };
        settings.create_limit = settings.parsed("create_limit", count)?.unwrap_or(1);
        settings.parsed("helper_image", |image| names::image(image, None))?;
        settings.retention = Retention {
            age: settings.parsed("keep_for", duration::parse)?.unwrap_or_default(),
            bytes: settings.parsed("keep_size", quantity::bytes)?.unwrap_or_default() as u64,
        };
        settings.namespace = settings.parsed("namespace", |template| names::namespace(template, login().as_deref()))?;
        settings.parsed("namespace_variable", |name| names::variable(name).map(drop))?;
        settings.parsed("azure_pod_identity", |name| names::label_value(name).map(drop))?;
        if !settings.uses_service() {
            settings.target()?;
        } else if settings.is_flag("context") || settings.is_flag("kubeconfig") {
            return Err(Error::invalid(
                "a service has its own clusters, so it takes neither --context nor --kubeconfig",
            )
            .with_hint("choose among them with --cluster"));
        }
        Ok(settings)
    }

    pub(super) fn sources(&self, field: &str) -> impl DoubleEndedIterator<Item = &Entry> {
        self.entries.iter().filter(move |entry| entry.definition.field == field)
    }

    /// A setting's text, or its default.
    pub(crate) fn text(&self, field: &str) -> Option<String> {
        let default =
            || SETTINGS.iter().find(|(setting, _)| setting.field == field).map(|(_, default)| (*default).to_owned());
        self.sources(field)
            .next_back()
            .and_then(|entry| texts(&entry.value).pop())
            .or_else(default)
            .filter(|text| !text.is_empty())
    }

    fn parsed<T>(
        &self,
        field: &str,
        parse: impl FnOnce(&str) -> Result<T, InputError>,
    ) -> Result<Option<T>, InputError> {
        self.text(field).map(|text| parse(&text)).transpose().map_err(|error| match self.sources(field).next_back() {
            Some(entry) => error.within(entry.place()),
            None => error,
        })
    }

    /// What a project's file says of a job option, each value with that file's folder.
    pub(crate) fn project_values(&self, field: &str) -> Vec<(&Path, String)> {
        let mut values = Vec::new();
        for entry in self.sources(field) {
            let Some(folder) = &entry.project else { continue };
            values.extend(texts(&entry.value).into_iter().map(|text| (folder.as_path(), text)));
        }
        values
    }

    /// The namespace that they name, if any.
    #[doc(hidden)]
    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    /// Whether a flag sets this.
    pub(crate) fn is_flag(&self, field: &str) -> bool {
        self.sources(field).any(|entry| entry.origin.starts_with("--"))
    }

    /// A flag that names a cluster wins over a setting that says `local`.
    pub(crate) fn is_local(&self) -> bool {
        self.text("local").as_deref() == Some("true")
            && (self.is_flag("local") || !(self.is_flag("cluster") || self.is_flag("context")))
    }

    pub(crate) fn state_dir(&self) -> Option<PathBuf> {
        let folder =
            self.text("state_dir").map(PathBuf::from).or_else(|| base_folder("XDG_STATE_HOME", ".local/state"))?;
        std::path::absolute(folder).ok()
    }

    /// The labels that give a pod in `namespace` its Azure identity.
    pub(crate) fn identity_labels(&self, namespace: &str) -> Vec<(String, String)> {
        let covers = |pattern: String| match pattern.strip_suffix('*') {
            Some(start) => namespace.starts_with(start),
            None => names::namespace(&pattern, login().as_deref()).is_ok_and(|listed| listed == namespace),
        };
        if self.sources("azure_workload_identity_namespaces").flat_map(|entry| texts(&entry.value)).any(covers) {
            return vec![("azure.workload.identity/use".into(), "true".into())];
        }
        self.text("azure_pod_identity").map(|identity| ("aadpodidbinding".into(), identity)).into_iter().collect()
    }
}

/// Towline's folder under an XDG base folder.
pub fn base_folder(variable: &str, in_home: &str) -> Option<PathBuf> {
    let named = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(named.or_else(|| Some(std::env::home_dir()?.join(in_home)))?.join("towline"))
}
