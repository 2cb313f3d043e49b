//! A job description with everything read that it takes from this machine.

mod cargo;
mod manifests;
mod variables;

use crate::client::CallbackError;
use crate::error::{Error, Result};
use crate::settings::Settings;
use crate::task::unique_id;
use crate::transfer::Parcel;
use serde_json::Value;
use std::sync::{Arc, LazyLock};
use towline_core::JobSpec;
use towline_core::cargo::Cargo;
use towline_core::manifest::bundle::Bundle;
use towline_core::manifest::{Document, copy, is_workload, meta};
use towline_core::render::{Context, Lifetime};
use towline_core::spec::overlay;
use towline_core::syntax::items::Items;

static RUNNER: LazyLock<String> = LazyLock::new(unique_id);
/// Hiding shorter values would garble messages, and hide nothing of worth.
const SHORTEST_HIDDEN: usize = 4;

/// What marks the jobs that this process builds.
pub fn runner() -> &'static str {
    &RUNNER
}

pub type Transform = dyn Fn(&mut Value) -> Result<(), CallbackError> + Send + Sync;

/// What a launcher adds to a job description.
#[derive(Clone, Default)]
pub struct Extras {
    pub transform: Option<Arc<Transform>>,
    pub local: bool,
    /// Whether the submitter leaves at once, and so can move no files.
    pub is_detached: bool,
}

/// Runs a caller's callback where it may block.
pub async fn call_back<T: Send + 'static>(
    name: &str,
    callback: impl FnOnce() -> Result<T, CallbackError> + Send + 'static,
) -> Result<T> {
    let answer = tokio::task::spawn_blocking(callback).await.unwrap_or_else(|panic| Err(panic.into()));
    answer.map_err(|error| Error::invalid(format!("the {name} failed: {error}")))
}

#[derive(Clone)]
pub struct Plan {
    pub extras: Extras,
    /// The options that shape the job.
    pub spec: JobSpec,
    pub context: Context,
    pub lifetime: Lifetime,
    pub creates_namespace: bool,
    /// The user's own objects; none for a job that options describe.
    pub documents: Option<Vec<Document>>,
    /// The tasks of `--each`.
    pub items: Option<Arc<Items>>,
    /// The files of `--send`.
    pub parcel: Option<Parcel>,
    pub patches: Vec<Document>,
    namespace_was_named: bool,
}

impl Plan {
    /// Reads the files and variables, once. [`Self::place`] then says where the job goes.
    pub fn new(spec: JobSpec, extras: Extras, settings: &Settings) -> Result<Self> {
        if spec.from.is_some() && !spec.filename.is_empty() {
            return Err(Error::invalid("--from and --filename both say what to run").with_hint("pass one of them"));
        }
        if !spec.set.is_empty() && spec.filename.is_empty() && spec.patch.is_empty() {
            return Err(Error::invalid("--set fills placeholders in files, and there is no --filename or --patch")
                .with_hint("to set a variable, use -e"));
        }
        if spec.failed == Some(true) && spec.from.is_none() {
            return Err(Error::invalid("--failed chooses among the tasks of an earlier array")
                .with_hint("use `towline rerun NAME --failed`"));
        }
        let mut with_defaults = overlay(settings.job_defaults.clone(), spec.clone());
        if spec.from.is_some() {
            with_defaults.sidecars.get_or_insert_with(|| "stop".to_owned());
        }
        // Defaults never alter a manifest. The registry only completes an image that the caller names.
        let is_built = spec.from.is_none() && spec.filename.is_empty();
        let lower = if is_built { &settings.job_defaults } else { &settings.chosen_options };
        // Each layer is read by itself, so that a caller's env file wins over a default's value.
        let variables = [variables::read_variables(lower)?, variables::read_variables(&spec)?].concat();
        let mut spec = overlay(lower.clone(), spec);
        spec.hold = with_defaults.hold.clone();
        spec.registry = with_defaults.registry.clone();
        let context = Context {
            submission: unique_id(),
            runner: runner().to_owned(),
            variables,
            secrets: variables::read_secrets(&spec)?,
            namespace_variable: settings.text("namespace_variable"),
            cargo: Cargo {
                helper_image: settings.text("helper_image").unwrap_or_default(),
                send_timeout: settings.timeouts.send.as_secs().max(1),
                ..Cargo::default()
            },
            ..Context::default()
        };
        Ok(Self {
            lifetime: Lifetime::of(&with_defaults)?,
            creates_namespace: with_defaults.create_namespace == Some(true),
            documents: (!is_built).then(|| manifests::read(&spec.filename, &spec)).transpose()?,
            patches: manifests::read(&spec.patch, &spec)?,
            namespace_was_named: settings.is_flag("namespace"),
            items: None,
            parcel: None,
            spec,
            extras,
            context,
        })
    }

    pub fn place(&mut self, namespace: &str, settings: &Settings) {
        self.context.namespace = namespace.to_owned();
        self.context.pod_labels = settings.identity_labels(namespace);
    }

    /// The objects to create.
    pub fn bundle(&self) -> Result<Bundle> {
        Ok(match &self.documents {
            Some(documents) => {
                Bundle::of(documents.clone(), &self.spec, &self.context, &self.patches, self.namespace_was_named)?
            }
            None => Bundle::built(&self.spec, &self.context, &self.patches)?,
        })
    }

    /// Passes each job through the transform hook, which cannot take away what marks it as this submission's.
    pub async fn transformed(&self, mut bundle: Bundle) -> Result<Bundle> {
        let Some(transform) = &self.extras.transform else { return Ok(bundle) };
        for workload in &mut bundle.workloads {
            let (transform, mut object) = (transform.clone(), workload.document.object.take());
            let mut object = call_back("transform hook", move || transform(&mut object).map(|()| object)).await?;
            if !is_workload(&object) || ["name", "namespace"].iter().any(|field| meta(&object, field).is_empty()) {
                return Err(Error::invalid("the transform hook must leave a Job or Pod with a name and a namespace"));
            }
            towline_core::render::mark(&mut object, &self.spec, &self.context);
            workload.document.object = object;
        }
        Ok(bundle)
    }

    /// The values of the variables and Secrets that the submission carries.
    pub fn values(&self) -> Vec<String> {
        let own = self.context.variables.iter().chain(&self.context.secrets).map(|(_, value)| value.clone());
        let in_object = |Document { object, .. }: &Document| {
            let data = ["data", "stringData"]
                .into_iter()
                .filter_map(|field| object[field].as_object())
                .filter(|_| object["kind"] == "Secret");
            let data = data.flat_map(|data| data.values()).filter_map(Value::as_str).map(str::to_owned);
            data.chain(copy::variable_values(object)).collect::<Vec<_>>()
        };
        own.chain(self.documents.iter().flatten().flat_map(in_object)).collect()
    }

    /// Takes those values out of an error, in case the server quoted one.
    pub fn redact(&self, error: Error) -> Error {
        let hide = |message: String, value: String| {
            let quoted = serde_json::json!(value.replace('$', "$$")).to_string();
            message.replace(&format!("value: {quoted}"), "value: \"…\"").replace(&format!("\":{quoted}"), "\":\"…\"")
        };
        error.map_message(|message| {
            self.values().into_iter().filter(|value| value.len() >= SHORTEST_HIDDEN).fold(message, hide)
        })
    }
}
