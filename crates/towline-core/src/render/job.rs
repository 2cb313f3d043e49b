//! Builds a Job or Pod, and applies options to one.

use super::context::Context;
use super::{array, container, helpers, lifetime, pod};
use crate::job_files::Tasks;
use crate::json::{entry, put};
use crate::limits::VALUE_SIZE;
use crate::object::{for_each_container, pod_template};
use crate::syntax::names;
use crate::{InputError, JobOptions, marks};
use serde_json::{Value, json};

const DEFAULT_TTL_SECONDS: u64 = 3 * 86_400;

/// The variables that let a job launch jobs.
pub fn own_variables(name: &str, image: Option<&str>, context: &Context) -> Vec<(String, String)> {
    let namespace = Some(context.namespace.as_str());
    [(Some("TOWLINE_IMAGE"), image), (Some("TOWLINE_NAMESPACE"), namespace), (Some("TOWLINE_JOB"), Some(name))]
        .into_iter()
        .chain([(context.namespace_variable.as_deref(), namespace)])
        .filter_map(|(key, value)| Some((key?.to_owned(), value?.to_owned())))
        .collect()
}

/// Builds the Job, or the bare Pod, that `options` describe.
pub fn build(options: &JobOptions, name: &str, context: &Context) -> Result<Value, InputError> {
    let image = options.image.as_deref().ok_or_else(|| {
        InputError::new("no image was given").hint("pass --image IMAGE, or --local to run on this machine")
    })?;
    let main = options.container.as_deref().unwrap_or("main");
    let labels = json!({marks::RUNNER: context.runner});
    let metadata = json!({"name": name, "namespace": context.namespace, "labels": labels});
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": main, "image": image}]});
    let mut object = if options.pod == Some(true) {
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod})
    } else {
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {
            "backoffLimit": 0,
            "ttlSecondsAfterFinished": DEFAULT_TTL_SECONDS,
            "podReplacementPolicy": "Failed",
            "template": {"metadata": {"labels": labels}, "spec": pod},
        }})
    };
    let pod = pod_template(&mut object);
    for (key, value) in &context.pod_labels {
        put(pod, &["metadata", "labels", key], value.as_str());
    }
    container::set_variables(&mut pod["spec"]["containers"][0], &own_variables(name, Some(image), context));
    apply(&mut object, options, context)?;
    Ok(object)
}

/// About what the variables, labels, volumes and command add to each job, found without adding them.
pub fn least_growth(options: &JobOptions, context: &Context) -> usize {
    let variables = context.variables.iter().map(|(name, value)| 3 * VALUE_SIZE + name.len() + value.len());
    let secrets = context.secrets.iter().map(|(name, _)| 6 * VALUE_SIZE + 2 * name.len());
    let metadata =
        options.label.iter().chain(&options.annotation).map(|(key, value)| VALUE_SIZE + key.len() + value.len());
    let words = options.command.iter().map(|word| VALUE_SIZE + word.len());
    let volumes = options.volume.iter().map(|volume| 6 * VALUE_SIZE + volume.path.len());
    variables.chain(secrets).chain(metadata).chain(words).chain(volumes).sum()
}

/// Changes what `options` name in a Job or Pod, and nothing else. Patches and [`complete`] come after this.
pub fn apply(object: &mut Value, options: &JobOptions, context: &Context) -> Result<(), InputError> {
    if !object["spec"].is_object() || !pod_template(object)["spec"].is_object() {
        return Err(InputError::new("it has no pod spec").hint("a Job has it under spec.template.spec"));
    }
    context.budget.check(1, least_growth(options, context))?;
    add_metadata(object, options);
    add_metadata(pod_template(object), options);
    if !options.related.is_empty() {
        put(object, &["metadata", "annotations", marks::RELATED], json!(options.related).to_string());
    }
    let pod = pod_template(object);
    pod::apply(entry(pod, &["spec"]), options, &context.budget)?;
    container::apply(pod, options, context)?;
    lifetime::apply(object, options)?;
    let tasks = Tasks::of(options, context.files.table.as_ref().map(|table| table.rows))?;
    array::apply(object, options, tasks.as_ref())
}

/// The name of the main container of a Job or Pod, if it is clear which that is.
pub fn main_name(object: &mut Value, options: &JobOptions) -> Option<String> {
    let pod = pod_template(object);
    let position = container::main_container(pod, options).ok()?;
    pod["spec"]["containers"][position]["name"].as_str().map(str::to_owned)
}

/// Adds what depends on the pod as the patches have left it. `main_name` is from before them.
pub fn complete(
    object: &mut Value,
    options: &JobOptions,
    context: &Context,
    main_name: Option<&str>,
) -> Result<(), InputError> {
    if options.sync.is_some() && options.fetch.is_empty() {
        return Err(InputError::new("--sync copies what --fetch names, and there is no --fetch"));
    }
    helpers::apply(object, options, context, main_name)
}

fn add_metadata(object: &mut Value, options: &JobOptions) {
    label(object, options);
    for (key, value) in &options.annotation {
        put(object, &["metadata", "annotations", key], value.as_str());
    }
}

/// Adds the labels of `options` to any object.
pub fn label(object: &mut Value, options: &JobOptions) {
    for (key, value) in &options.label {
        put(object, &["metadata", "labels", key], value.as_str());
    }
}

/// Notes on the object which submission it belongs to, and what work it does.
pub fn mark(object: &mut Value, options: &JobOptions, context: &Context) {
    // What differs between two submissions of the same work stays out of the digest.
    let mut work = object["spec"].clone();
    work.sort_all_objects();
    let unique = [context.runner.clone(), context.secret_name(), context.files_secret_name()];
    let mut work = unique.iter().fold(work.to_string(), |work, unique| work.replace(unique, ""));
    work.extend(context.files.sent.iter().map(|sent| sent.digest.as_str()));
    work.extend(context.files.table.iter().map(|table| table.digest.as_str()));
    work.extend(options.setup.as_deref());
    let key = options.key.as_deref().map(|key| (marks::KEY, names::derived_id(key)));
    let marks = [(marks::SUBMISSION, context.submission.clone()), (marks::WORK, names::derived_id(&work))];
    for (name, value) in marks.into_iter().chain(key) {
        put(object, &["metadata", "annotations", name], value);
    }
    if object["kind"] == "Pod" {
        let mut names = Vec::new();
        for_each_container(object, |container| names.extend(container["name"].as_str().map(str::to_owned)));
        put(object, &["metadata", "annotations", marks::CONTAINERS], names.join(","));
    }
}
