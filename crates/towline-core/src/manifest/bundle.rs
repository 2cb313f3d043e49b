//! All that one submission creates, checked and in order.

use super::{Document, copy, for_each_variable, is_workload, kind, meta, patch, title};
use crate::render::{self, Context};
use crate::syntax::names;
use crate::{InputError, JobSpec};
use serde_json::Value;

/// What others depend on comes first. Kinds that are not here come last, in the order of their files.
const ORDER: [&str; 16] = [
    "Namespace",
    "CustomResourceDefinition",
    "PriorityClass",
    "RuntimeClass",
    "StorageClass",
    "ResourceQuota",
    "LimitRange",
    "ServiceAccount",
    "Secret",
    "ConfigMap",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "ClusterRole",
    "Role",
    "ClusterRoleBinding",
    "RoleBinding",
];
/// Only a server knows for sure; this is for a dry run without one.
const OUTSIDE_NAMESPACES: [&str; 8] = [
    "Namespace",
    "CustomResourceDefinition",
    "PriorityClass",
    "RuntimeClass",
    "StorageClass",
    "PersistentVolume",
    "ClusterRole",
    "ClusterRoleBinding",
];

/// A Job or Pod to start.
#[derive(Clone)]
pub struct Workload {
    /// The object, named and marked.
    pub document: Document,
    /// Whether its name was chosen, so that `--if-exists` decides a collision.
    pub has_fixed_name: bool,
}

/// The objects of one submission.
#[derive(Clone, Default)]
pub struct Bundle {
    /// What is applied first, in dependency order.
    pub supports: Vec<Document>,
    /// What is then started and followed.
    pub workloads: Vec<Workload>,
    /// The Secrets that carry `--secret` and small cargo, which the workloads own.
    pub secrets: Vec<Value>,
    /// What the user should know.
    pub warnings: Vec<String>,
}

/// Gives a job another name, in its `TOWLINE_JOB` too.
pub fn rename(object: &mut Value, name: &str) {
    object["metadata"]["name"] = name.into();
    for_each_variable(object, |variable| {
        if variable.get("name").is_some_and(|variable| variable == "TOWLINE_JOB") && variable.contains_key("value") {
            variable["value"] = name.into();
        }
    });
}

fn check_identity(object: &Value) -> Result<(), InputError> {
    let is_named = !meta(object, "name").is_empty() || !meta(object, "generateName").is_empty();
    let version = object["apiVersion"].as_str().unwrap_or_default();
    let is_version = version.split('/').count() <= 2 && version.split('/').all(|part| names::object_name(part).is_ok());
    let fields = [(!kind(object).is_empty(), "kind"), (is_version, "apiVersion"), (is_named, "metadata.name")];
    match fields.into_iter().find(|(is_there, _)| !is_there) {
        Some((_, field)) => Err(InputError::new(format!("an object has no {field}, or one that is not valid text"))),
        None => Ok(()),
    }
}

impl Bundle {
    /// The one job that options describe.
    pub fn built(spec: &JobSpec, context: &Context, patches: &[Document]) -> Result<Self, InputError> {
        let object = render::build(spec, &render::job_name(spec, &context.submission)?, context)?;
        let has_fixed_name = spec.name.is_some() || spec.key.is_some();
        let workloads = vec![Workload { document: Document { object, file: String::new() }, has_fixed_name }];
        Self { workloads, ..Self::default() }.finish(spec, context, patches)
    }

    /// The user's own objects, with only those changes that `spec` and `patches` name.
    /// `namespace_was_named` says whether a manifest that names another deserves a warning.
    pub fn of(
        documents: Vec<Document>,
        spec: &JobSpec,
        context: &Context,
        patches: &[Document],
        namespace_was_named: bool,
    ) -> Result<Self, InputError> {
        let mut bundle = Self::default();
        let job_count = documents.iter().filter(|document| is_workload(&document.object)).count();
        if spec.name.is_some() && job_count > 1 {
            return Err(InputError::new(format!("--name cannot name {job_count} jobs")).hint("use --prefix"));
        }
        if !spec.fetch.is_empty() && job_count > 1 {
            return Err(InputError::new(format!("--fetch cannot bring the outputs of {job_count} jobs to one place")));
        }
        if job_count == 0 && !spec.command.is_empty() {
            return Err(InputError::new("the manifests have no Job or Pod to run the command")
                .hint("to run a CronJob once, apply it, then use --from cronjob/NAME"));
        }
        if spec.pod == Some(true) {
            return Err(InputError::new("--pod is for a job that options describe; a manifest keeps its kind"));
        }
        for mut document in documents {
            let added =
                bundle.place(&mut document.object, context, namespace_was_named).and_then(|()| {
                    match is_workload(&document.object) {
                        true => bundle.add_workload(document.clone(), spec, context),
                        false => {
                            render::label(&mut document.object, spec).map(|()| bundle.supports.push(document.clone()))
                        }
                    }
                });
            added.map_err(|error| error.within(&document.file))?;
        }
        let rank = |document: &Document| {
            ORDER.iter().position(|known| *known == kind(&document.object)).unwrap_or(ORDER.len())
        };
        bundle.supports.sort_by_key(rank);
        let unused: Vec<_> = crate::spec::options_set(spec)
            .into_iter()
            .filter(|option| {
                job_count == 0
                    && !["filename", "set", "patch", "label", "registry", "create-namespace", "hold"]
                        .contains(&option.as_str())
            })
            .collect();
        if !unused.is_empty() {
            bundle.warnings.push(format!("there is no Job or Pod for --{} to change", unused.join(", --")));
        }
        bundle.finish(spec, context, patches)
    }

    fn place(&mut self, object: &mut Value, context: &Context, namespace_was_named: bool) -> Result<(), InputError> {
        check_identity(object)?;
        copy::drop_server_fields(object);
        match &object["metadata"]["namespace"] {
            Value::Null if OUTSIDE_NAMESPACES.contains(&kind(object)) => {}
            Value::String(own) if !own.is_empty() => {
                names::short_name(own).map_err(|error| error.within("metadata.namespace"))?;
                if namespace_was_named && *own != context.namespace {
                    self.warnings.push(format!(
                        "{} names the namespace {own}, so it goes there and not to {}",
                        title(object),
                        context.namespace
                    ));
                }
            }
            Value::Null | Value::String(_) => object["metadata"]["namespace"] = context.namespace.as_str().into(),
            _ => return Err(InputError::new("metadata.namespace must be text").hint("put it in quotes")),
        }
        Ok(())
    }

    fn add_workload(&mut self, mut document: Document, spec: &JobSpec, context: &Context) -> Result<(), InputError> {
        let object = &mut document.object;
        let (own_name, position) = (meta(object, "name").to_owned(), self.workloads.len());
        let keeps_name = !own_name.is_empty() && spec.name.is_none() && spec.prefix.is_none();
        let mut naming = spec.clone().prefix(spec.prefix.as_deref().unwrap_or(meta(object, "generateName")));
        naming.key = spec.key.as_ref().map(|key| if position == 0 { key.clone() } else { format!("{key} {position}") });
        let name = if keeps_name {
            own_name
        } else {
            render::job_name(&naming, &format!("{} {position}", context.submission))?
        };
        rename(object, &name);
        object["metadata"].as_object_mut().map(|fields| fields.shift_remove("generateName"));
        render::apply(object, spec, context)
            .and_then(|()| copy::complete(object, &context.variables, &context.secret_name()))?;
        self.workloads
            .push(Workload { document, has_fixed_name: keeps_name || spec.name.is_some() || spec.key.is_some() });
        Ok(())
    }

    fn finish(mut self, spec: &JobSpec, context: &Context, patches: &[Document]) -> Result<Self, InputError> {
        for Document { object: change, file } in patches {
            let all = self.supports.iter_mut().chain(self.workloads.iter_mut().map(|workload| &mut workload.document));
            let mut targets = all.filter(|document| patch::targets(change, &document.object)).peekable();
            if targets.peek().is_none() {
                return Err(InputError::new("the patch is for no object of this submission").within(file));
            }
            targets
                .try_for_each(|document| {
                    patch::merge(&mut document.object, change).and_then(|()| check_identity(&document.object))
                })
                .map_err(|error| error.within(file))?;
        }
        self.secrets = if self.workloads.is_empty() { Vec::new() } else { render::secrets(context)? };
        let mut seen = std::collections::HashSet::new();
        for Workload { document: Document { object, file }, .. } in &mut self.workloads {
            if !seen.insert((title(object), meta(object, "namespace").to_owned())) {
                return Err(InputError::new(format!("{} is there twice", title(object))).within(file));
            }
            if !self.secrets.is_empty() && meta(object, "namespace") != context.namespace {
                return Err(InputError::new(format!(
                    "--secret, --send and --each need {} to be in the namespace {}",
                    title(object),
                    context.namespace
                ))
                .hint("name its namespace with -n"));
            }
            render::mark(object, spec, context);
        }
        Ok(self)
    }

    /// Every object, in the order of creation.
    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        let workloads = self.workloads.iter().map(|workload| &workload.document);
        self.supports.iter().chain(workloads).map(|document| &document.object).chain(&self.secrets)
    }
}
