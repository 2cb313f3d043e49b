//! All that one submission creates, checked and in order.

use super::patch::{self, Merger};
use super::{Document, copy, expansion, helm};
use crate::json::remove;
use crate::limits::{Budget, size_of};
use crate::object::{for_each_variable, is_workload, kind, meta, title};
use crate::option::Property;
use crate::render::{self, Context, restricted};
use crate::syntax::names;
use crate::{InputError, JobOptions};
use serde_json::Value;
use std::collections::HashSet;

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
    /// The Secrets that carry `--secret` and small files, which the workloads own.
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

/// Merges the patch of `file` into an object.
fn merge(merger: &mut Merger, object: &mut Value, change: &Value, file: &str) -> Result<(), InputError> {
    merger.merge(object, change).and_then(|()| check_identity(object)).map_err(|error| error.within(file))
}

impl Bundle {
    /// The one job that options describe.
    pub fn built(options: &JobOptions, context: &Context, patches: &[Document]) -> Result<Self, InputError> {
        let object = render::build(options, &render::job_name(options, &context.submission), context)?;
        let has_fixed_name = options.has_fixed_name();
        let workloads = vec![Workload { document: Document { object, file: String::new() }, has_fixed_name }];
        Self { workloads, ..Self::default() }.finish(options, context, patches)
    }

    /// The user's own objects, with only those changes that `options` and `patches` name.
    /// `namespace_was_named` says whether a manifest that names another deserves a warning.
    pub fn of(
        documents: &[Document],
        options: &JobOptions,
        context: &Context,
        patches: &[Document],
        namespace_was_named: bool,
    ) -> Result<Self, InputError> {
        let mut bundle = Self::default();
        expansion::check_estimate(documents, options, context)?;
        let documents = helm::without_undoing_hooks(documents, &mut bundle.warnings);
        let job_count = documents.iter().filter(|document| is_workload(&document.object)).count();
        if options.name.is_some() && job_count > 1 {
            return Err(InputError::new(format!("--name cannot name {job_count} jobs")).hint("use --prefix"));
        }
        if !options.fetch.is_empty() && job_count > 1 {
            return Err(InputError::new(format!("--fetch cannot bring the outputs of {job_count} jobs to one place")));
        }
        if job_count == 0 && !options.command.is_empty() {
            return Err(InputError::new("the manifests have no Job or Pod to run the command")
                .hint("to run a CronJob once, apply it, then use --from cronjob/NAME"));
        }
        if options.pod == Some(true) {
            return Err(InputError::new("--pod is for a job that options describe; a manifest keeps its kind"));
        }
        let mut budget = context.budget;
        let mut generated_names = HashSet::new();
        for mut document in documents.into_iter().cloned() {
            let file = document.file.clone();
            bundle.place(&mut document.object, context, namespace_was_named).map_err(|error| error.within(&file))?;
            if is_workload(&document.object) {
                let added = bundle.add_workload(document, options, context, &mut budget, &mut generated_names);
                added.map_err(|error| error.within(&file))?;
            } else {
                render::label(&mut document.object, options);
                bundle.supports.push(document);
            }
        }
        let rank = |document: &Document| {
            ORDER.iter().position(|known| *known == kind(&document.object)).unwrap_or(ORDER.len())
        };
        bundle.supports.sort_by_key(rank);
        let unused = options.flags(|option| !option.has(Property::WithoutJob));
        if job_count == 0 && !unused.is_empty() {
            bundle.warnings.push(format!("there is no Job or Pod for {} to change", unused.join(", ")));
        }
        bundle.finish(options, context, patches)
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

    fn add_workload(
        &mut self,
        mut document: Document,
        options: &JobOptions,
        context: &Context,
        budget: &mut Budget,
        generated_names: &mut HashSet<String>,
    ) -> Result<(), InputError> {
        let object = &mut document.object;
        expansion::check_workload(object)?;
        let position = self.workloads.len();
        let keeps_name = !meta(object, "name").is_empty() && options.name.is_none() && options.prefix.is_none();
        let name = match &options.name {
            Some(name) => name.clone(),
            None if keeps_name => meta(object, "name").to_owned(),
            None => {
                let prefix = options.prefix.as_deref().unwrap_or(meta(object, "generateName"));
                let key = options
                    .key
                    .as_ref()
                    .map(|key| if position == 0 { key.clone() } else { format!("{key} {position}") });
                let mut seed = format!("{} {position}", context.submission);
                let mut name = render::generated_name(options, Some(prefix), key.as_deref(), &seed);
                // Among a thousand jobs, two short suffixes are equal in one submission of thirty.
                while key.is_none() && !generated_names.insert(name.clone()) {
                    seed.push('+');
                    name = render::generated_name(options, Some(prefix), None, &seed);
                }
                name
            }
        };
        rename(object, &name);
        remove(&mut object["metadata"], "generateName");
        render::apply(object, options, context)?;
        copy::complete(object, &context.variables, &context.secret_name(), budget)?;
        budget.spend(1, size_of(object))?;
        self.workloads.push(Workload { document, has_fixed_name: keeps_name || options.has_fixed_name() });
        Ok(())
    }

    /// Patches the objects, and adds to each job what Towline needs there.
    fn patch(&mut self, options: &JobOptions, context: &Context, patches: &[Document]) -> Result<(), InputError> {
        let mut budget = context.budget;
        expansion::check_patches(self.objects(), patches, &budget)?;
        let mut merger = Merger::default();
        for Document { object: change, file } in patches {
            if !self.objects().any(|object| patch::targets(change, object)) {
                return Err(InputError::new("the patch is for no object of this submission").within(file));
            }
            for document in &mut self.supports {
                if patch::targets(change, &document.object) {
                    merge(&mut merger, &mut document.object, change, file)?;
                }
            }
        }
        for Workload { document, .. } in &mut self.workloads {
            let object = &mut document.object;
            let main_name = render::main_name(object, options);
            let mut helper_patches = Vec::new();
            for Document { object: change, file } in patches {
                if patch::targets(change, object) {
                    let mut change = change.clone();
                    helper_patches.push((render::helpers::split_patch(&mut change), file));
                    merge(&mut merger, object, &change, file)?;
                }
            }
            let in_file =
                |error: InputError| if document.file.is_empty() { error } else { error.within(&document.file) };
            expansion::check_workload(object).map_err(in_file)?;
            if options.restricted == Some(true) {
                if restricted::restrict(object) {
                    let user = restricted::NOBODY;
                    self.warnings.push(format!(
                        "--restricted runs {} as user {user}; choose another with --user",
                        title(object)
                    ));
                }
                restricted::check(object).map_err(in_file)?;
            }
            render::complete(object, options, context, main_name.as_deref()).map_err(in_file)?;
            for (change, file) in helper_patches {
                merge(&mut merger, object, &change, file)?;
            }
            budget.spend(1, size_of(object))?;
        }
        budget.spend(1, self.supports.iter().map(|document| size_of(&document.object)).sum())
    }

    fn finish(mut self, options: &JobOptions, context: &Context, patches: &[Document]) -> Result<Self, InputError> {
        self.patch(options, context, patches)?;
        self.secrets = if self.workloads.is_empty() { Vec::new() } else { render::secrets(context)? };
        let mut seen = HashSet::new();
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
            render::mark(object, options, context);
        }
        Ok(self)
    }

    /// Every object, in the order of creation.
    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        let workloads = self.workloads.iter().map(|workload| &workload.document);
        self.supports.iter().chain(workloads).map(|document| &document.object).chain(&self.secrets)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn generated_names_differ_also_where_their_first_suffixes_are_equal() {
        let context = Context { namespace: "default".into(), submission: "75456".into(), ..Context::default() };
        let options = JobOptions::default();
        let first_choice =
            |position| render::generated_name(&options, Some("a"), None, &format!("{} {position}", context.submission));
        assert_eq!((0..20).map(first_choice).collect::<HashSet<_>>().len(), 19);

        let object = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"generateName": "a"},
            "spec": {"containers": [{"name": "main", "image": "busybox"}]},
        });
        let documents = vec![Document { object, file: "pods.yaml".into() }; 20];
        let bundle = Bundle::of(&documents, &options, &context, &[], false).unwrap();
        assert_eq!(bundle.objects().map(|object| meta(object, "name")).collect::<HashSet<_>>().len(), 20);
    }
}
