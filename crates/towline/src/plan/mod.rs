//! A job description with everything read that it takes from this machine.

mod agent;
mod agent_request;
mod call;
mod defaults;
mod job_files;
mod kept_options;
mod kept_pods;
mod manifests;
mod originals;
mod rerun;
mod variables;

pub use agent::{Guess, program_for};
pub use agent_request::AgentRequest;
pub use call::{CallOptions, NO_FILE, call_back};
pub use kept_pods::WarmHost;
pub use originals::{Inherited, Originals};
pub use rerun::stored_options;

use crate::error::{Error, Result};
use crate::per_process::PerProcess;
use crate::settings::Settings;
use crate::store::Guesses;
use crate::task::{blocking, unique_id};
use crate::transfer::{FileList, InputArchive, ProjectOutputs};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use std::sync::Arc;
use towline_core::job_files::JobFiles;
use towline_core::manifest::bundle::Bundle;
use towline_core::manifest::{Document, copy, helm};
use towline_core::object::{is_workload, meta};
use towline_core::option::Property;
use towline_core::redaction::Values;
use towline_core::render::{Context, Lifetime};
use towline_core::spec::select;
use towline_core::syntax::items::Items;
use towline_core::syntax::names;
use towline_core::{JobOptions, JobSpec};

static RUNNER: PerProcess<String> = PerProcess::new(unique_id);

/// What marks the jobs that this process builds.
pub fn runner() -> &'static str {
    &RUNNER
}

#[derive(Clone)]
pub struct Plan {
    pub call: CallOptions,
    /// The options as they were written, to store or send. Change them only through [`Self::edit_spec`].
    pub spec: JobSpec,
    /// The same, parsed.
    pub options: JobOptions,
    pub context: Context,
    pub lifetime: Lifetime,
    pub creates_namespace: bool,
    /// The user's own objects; none for a job that options describe.
    pub documents: Option<Vec<Document>>,
    /// The tasks of `--each`.
    pub items: Option<Arc<Items>>,
    /// The files of `--send`.
    pub input_archive: Option<InputArchive>,
    /// The same for a warm pod, which is sent only those that it lacks.
    pub file_list: Option<Arc<FileList>>,
    /// For a local job, how many tasks its `--workers` would run at once.
    pub local_slots: Option<u32>,
    pub patches: Vec<Document>,
    /// What became of earlier guesses about agents.
    pub guesses: Option<Arc<Guesses>>,
    pub project_outputs: ProjectOutputs,
    /// For a copy, the settings' options for variables. They give back the values that its source took from them.
    default_variables: Option<Box<JobSpec>>,
    /// Whether it copies a job that had the agent.
    source_had_agent: bool,
    namespace_was_named: bool,
}

impl Plan {
    /// [`Self::new`] for a caller's own description, whose files may be pipes that keep it waiting.
    pub async fn read(spec: JobSpec, call: CallOptions, settings: &Settings) -> Result<Self> {
        let has_manifests = spec.from.is_some() || !spec.filename.is_empty();
        if has_manifests && spec.registry.is_some() && spec.image.is_none() {
            let message =
                "--registry does not change the images that a manifest names, only --image and Towline's helpers";
            settings.notices.warn_once("registry", message);
        }
        if spec.filename.is_empty() && spec.patch.is_empty() && spec.env_file.is_empty() {
            return Self::new(spec, call, settings);
        }
        let settings = settings.clone();
        *blocking(move || Box::new(Self::new(spec, call, &settings))).await
    }

    /// Reads the files and variables, once. [`Self::place`] then says where the job goes.
    pub fn new(spec: JobSpec, call: CallOptions, settings: &Settings) -> Result<Self> {
        if spec.from.is_some() && !spec.filename.is_empty() {
            return Err(Error::invalid("--from and --filename both say what to run").with_hint("pass one of them"));
        }
        if !spec.set.is_empty() && spec.filename.is_empty() && spec.patch.is_empty() {
            return Err(Error::invalid("--set fills placeholders in files, and there is no --filename or --patch")
                .with_hint("to set a variable, use -e"));
        }
        if spec.failed == Some(true) && spec.from.is_none() {
            return Err(Error::invalid("--failed chooses among the tasks of an earlier array")
                .with_hint("use towline rerun, with that array's name"));
        }
        // Defaults never alter what a manifest says.
        let is_built = spec.from.is_none() && spec.filename.is_empty();
        let lower = if is_built { &settings.job_defaults } else { &settings.chosen_options };
        // Each layer is read by itself, so that a caller's env file wins over a default's value.
        let variables = [variables::read_variables(lower)?, variables::read_variables(&spec)?].concat();
        let mut spec = defaults::apply(lower, spec, &call, settings)?;
        let local_slots = kept_options::adapt_to_call(&mut spec, &call)?;
        let defaults = select(&settings.job_defaults, |option| option.has(Property::AlwaysDefaulted));
        // These two only complete what the caller names: an image, and something to fetch.
        spec.registry = spec.registry.or(defaults.registry.clone());
        spec.hold = spec.hold.or(defaults.hold.clone());
        let options = JobOptions::parse(&spec)?;
        let defaults = JobOptions::parse(&defaults)?;
        let helper_image = settings.text("helper_image").unwrap_or_default();
        let helper_image = names::helper_image(&helper_image, spec.registry.as_deref());
        let context = Context {
            submission: unique_id(),
            runner: runner().to_owned(),
            variables,
            secrets: variables::read_secrets(&spec)?,
            namespace_variable: settings.text("namespace_variable"),
            files: JobFiles {
                helper_image: helper_image.map_err(|error| error.within("helper-image"))?,
                send_timeout: settings.timeouts.send.as_secs().max(1),
                ..JobFiles::default()
            },
            ..Context::default()
        };
        let mut plan = Self {
            lifetime: Lifetime::of(&options, &defaults),
            creates_namespace: options.create_namespace.or(defaults.create_namespace) == Some(true),
            documents: (!is_built).then(|| manifests::read(&options.filename, &options.set)).transpose()?,
            patches: manifests::read(&options.patch, &options.set)?,
            options,
            namespace_was_named: settings.is_flag("namespace"),
            guesses: None,
            project_outputs: ProjectOutputs::of(settings),
            default_variables: (!is_built).then(|| Box::new(variables::options_of(&settings.job_defaults))),
            source_had_agent: false,
            items: None,
            input_archive: None,
            file_list: None,
            local_slots,
            spec,
            call,
            context,
        };
        plan.keep_values_out_of_name()?;
        plan.check_agent_options()?;
        Ok(plan)
    }

    /// A job with no image is named after its program, which may be a secret that was typed there by mistake.
    pub fn keep_values_out_of_name(&mut self) -> Result<()> {
        let JobOptions { image, prefix, key, command, .. } = &self.options;
        let is_named_after_program = image.is_none() && prefix.is_none() && key.is_none() && self.documents.is_none();
        if is_named_after_program && command.first().is_some_and(|program| self.values().occur_in(program)) {
            self.edit_spec(|spec| spec.prefix = Some("job".to_owned()))?;
        }
        Ok(())
    }

    /// Changes the options, as copying a job does.
    pub fn edit_spec(&mut self, edit: impl FnOnce(&mut JobSpec)) -> Result<()> {
        edit(&mut self.spec);
        self.options = JobOptions::parse(&self.spec)?;
        Ok(())
    }

    pub fn place(&mut self, namespace: &str, settings: &Settings) {
        self.context.namespace = namespace.to_owned();
        self.context.pod_labels = settings.identity_labels(namespace);
    }

    /// Refuses, before anything is created, manifests with another number of jobs than the caller can take.
    pub fn check_job_count(&self) -> Result<()> {
        let documents = helm::without_undoing_hooks(self.documents.as_deref().unwrap_or_default(), &mut Vec::new());
        let count = documents.iter().filter(|document| is_workload(&document.object)).count();
        if self.call.wants_one_job && !self.spec.filename.is_empty() && count != 1 {
            return Err(Error::invalid("the manifests must have exactly one Job or Pod")
                .with_hint("use `apply` for any other number"));
        }
        let has_one_client = self.options.stdin == Some(true) || !self.options.port.is_empty();
        if has_one_client && count > 1 {
            return Err(Error::invalid("--stdin and --port are for one job, and the manifests have several"));
        }
        Ok(())
    }

    /// The objects to create.
    pub fn bundle(&self) -> Result<Bundle> {
        Ok(match &self.documents {
            Some(documents) => {
                Bundle::of(documents, &self.options, &self.context, &self.patches, self.namespace_was_named)?
            }
            None => Bundle::built(&self.options, &self.context, &self.patches)?,
        })
    }

    /// Passes each job through the transform hook, which cannot take away what marks it as this submission's.
    pub async fn transformed(&self, mut bundle: Bundle) -> Result<Bundle> {
        let Some(transform) = &self.call.transform else { return Ok(bundle) };
        for workload in &mut bundle.workloads {
            let transform = transform.clone();
            let mut object = workload.document.object.take();
            let mut object = call_back("transform hook", move || transform(&mut object).map(|()| object)).await?;
            if !is_workload(&object) || ["name", "namespace"].iter().any(|field| meta(&object, field).is_empty()) {
                return Err(Error::invalid("the transform hook must leave a Job or Pod with a name and a namespace"));
            }
            towline_core::render::mark(&mut object, &self.options, &self.context);
            workload.document.object = object;
        }
        Ok(bundle)
    }

    /// The values of the variables and Secrets that the submission carries.
    pub fn values(&self) -> Values {
        let own = self.context.variables.iter().chain(&self.context.secrets).map(|(_, value)| value.clone());
        let in_object = |Document { object, .. }: &Document| {
            let data = ["data", "stringData"]
                .into_iter()
                .filter_map(|field| object[field].as_object())
                .filter(|_| object["kind"] == "Secret");
            let texts = data.flat_map(|data| data.values()).filter_map(Value::as_str);
            let decoded = texts.clone().filter_map(|text| String::from_utf8(STANDARD.decode(text).ok()?).ok());
            texts.map(str::to_owned).chain(decoded).chain(copy::variable_values(object)).collect::<Vec<_>>()
        };
        own.chain(self.documents.iter().flatten().flat_map(in_object)).collect()
    }

    /// What a status says of the command in its options.
    pub fn shown_command(&self) -> Vec<String> {
        self.values().shown_command(self.options.argv().unwrap_or_default())
    }

    /// Takes those values out of an error, in case the server quoted one.
    pub fn redact(&self, error: Error) -> Error {
        error.map_message(|message| self.values().hide_in(&message))
    }
}

/// Leaves the values out of the Secrets of a dry run.
pub fn hide_secrets(objects: &mut [Value]) {
    for secret in objects.iter_mut().filter(|object| object["kind"] == "Secret") {
        for field in ["data", "stringData"] {
            let Some(values) = secret.get_mut(field).and_then(Value::as_object_mut) else { continue };
            for value in values.values_mut() {
                *value = "(hidden)".into();
            }
        }
    }
}
