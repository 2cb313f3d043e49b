//! Turns a job description into Kubernetes objects.
//!
//! A job built from flags starts as a skeleton, and takes its options the way a manifest does.

mod container;
pub mod helpers;
pub mod json;
mod lifetime;
mod many;
mod pod;

pub use lifetime::{IfExists, Lifetime};

use crate::cargo::{Cargo, Tasks};
use crate::syntax::names;
use crate::{InputError, JobSpec, marks, quoted};
use base64::Engine;
use json::{entry, put};
use serde_json::{Value, json};

const DEFAULT_TTL_SECONDS: u64 = 3 * 86_400;
const SUFFIX_LENGTH: usize = 5;
/// Leaves an array's name room for the longest suffix, and for the index that its pods add.
const LONGEST_ARRAY_STEM: usize = 44;
/// Long enough that two keys never share a name.
const KEY_SUFFIX_LENGTH: usize = 12;

/// What a job takes from outside its description.
#[derive(Clone, Default)]
pub struct Context {
    /// Where the job goes.
    pub namespace: String,
    /// Unique to this submission.
    pub submission: String,
    /// Unique to the submitting process.
    pub runner: String,
    /// Variables with their values, files and the caller's environment already read.
    pub variables: Vec<(String, String)>,
    /// Variables that travel in a Secret.
    pub secrets: Vec<(String, String)>,
    /// A second variable that carries the namespace.
    pub namespace_variable: Option<String>,
    /// Labels for the pods alone.
    pub pod_labels: Vec<(String, String)>,
    /// The files and tasks that go with it.
    pub cargo: Cargo,
}

impl Context {
    pub(crate) fn secret_name(&self) -> String {
        names::with_suffix(marks::SECRET_PREFIX, &self.submission, KEY_SUFFIX_LENGTH)
    }

    fn cargo_secret_name(&self) -> String {
        names::with_suffix(marks::CARGO_PREFIX, &self.submission, KEY_SUFFIX_LENGTH)
    }
}

/// Runs `parse` on an option's value, naming the flag in its error.
fn flag<'a, T>(
    name: &str,
    value: &'a str,
    parse: impl FnOnce(&'a str) -> Result<T, InputError>,
) -> Result<T, InputError> {
    parse(value).map_err(|error| error.within(format_args!("--{name}")))
}

/// The name that `spec` asks for. Without an exact name or a key, `submission` makes it unique.
pub fn job_name(spec: &JobSpec, submission: &str) -> Result<String, InputError> {
    if let Some(name) = &spec.name {
        let valid = flag("name", name, names::job_name);
        return valid.map(str::to_owned).map_err(|error| error.hint("--prefix makes a valid name from any text"));
    }
    let is_array = spec.array.is_some() || spec.each.is_some();
    let fitted = |stem| names::made_valid(stem, if is_array { LONGEST_ARRAY_STEM } else { usize::MAX });
    if let Some(key) = &spec.key {
        if key.is_empty() {
            return Err(InputError::new("--key is empty"));
        }
        return Ok(names::with_suffix(&fitted(spec.prefix.as_ref().unwrap_or(key)), key, KEY_SUFFIX_LENGTH));
    }
    let source = spec.image.as_ref().or(spec.command.first());
    let stem = source.and_then(|text| text.split([' ', '@']).next()?.rsplit('/').next()?.split(':').next());
    Ok(names::with_suffix(&fitted(spec.prefix.as_deref().or(stem).unwrap_or_default()), submission, SUFFIX_LENGTH))
}

/// `name` with a fresh suffix, for when it is taken.
pub fn renamed(name: &str, seed: &str) -> String {
    names::with_suffix(name, seed, SUFFIX_LENGTH)
}

/// The program and arguments that `spec` runs.
pub fn command(spec: &JobSpec) -> Result<Vec<String>, InputError> {
    if spec.command.iter().any(|word| word.contains('\0')) {
        return Err(InputError::new("COMMAND holds a NUL character, which no program can receive"));
    }
    match spec.shell {
        Some(true) if spec.command.is_empty() => Err(InputError::new("--shell needs a COMMAND")),
        Some(true) => Ok(vec!["/bin/sh".into(), "-c".into(), spec.command.join(" ")]),
        _ => Ok(spec.command.clone()),
    }
}

/// The variables that let a job launch jobs.
pub fn own_variables(name: &str, image: Option<&str>, context: &Context) -> Vec<(String, String)> {
    let namespace = Some(context.namespace.as_str());
    [(Some("TOWLINE_IMAGE"), image), (Some("TOWLINE_NAMESPACE"), namespace), (Some("TOWLINE_JOB"), Some(name))]
        .into_iter()
        .chain([(context.namespace_variable.as_deref(), namespace)])
        .filter_map(|(key, value)| Some((key?.to_owned(), value?.to_owned())))
        .collect()
}

/// Builds the Job, or the bare Pod, that `spec` describes.
pub fn build(spec: &JobSpec, name: &str, context: &Context) -> Result<Value, InputError> {
    let image = spec.image.as_deref().ok_or_else(|| {
        InputError::new("no image was given").hint("pass --image IMAGE, or --local to run on this machine")
    })?;
    let image = flag("image", image, |image| names::image(image, spec.registry.as_deref()))?;
    let main = flag("container", spec.container.as_deref().unwrap_or("main"), names::short_name)?;
    let labels = json!({marks::RUNNER: context.runner});
    let metadata = json!({"name": name, "namespace": context.namespace, "labels": labels});
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": main, "image": image}]});
    let mut object = if spec.pod == Some(true) {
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
    for (key, value) in own_variables(name, Some(&image), context) {
        container::set_variable(&mut pod["spec"]["containers"][0], &key, &value);
    }
    apply(&mut object, spec, context)?;
    Ok(object)
}

/// Changes what `spec` names in a Job or Pod, and nothing else.
pub fn apply(object: &mut Value, spec: &JobSpec, context: &Context) -> Result<(), InputError> {
    if !object["spec"].is_object() || !pod_template(object)["spec"].is_object() {
        return Err(InputError::new("it has no pod spec").hint("a Job has it under spec.template.spec"));
    }
    for is_template in [false, true] {
        let target = if is_template { pod_template(object) } else { &mut *object };
        label(target, spec)?;
        for text in &spec.annotation {
            let (key, value) = flag("annotation", text, names::pair)?;
            put(target, &["metadata", "annotations", flag("annotation", key, names::label_key)?], value);
        }
    }
    if !spec.related.is_empty() {
        put(object, &["metadata", "annotations", marks::RELATED], json!(related(spec)?).to_string());
    }
    let pod = pod_template(object);
    pod::apply(entry(pod, &["spec"]), spec)?;
    container::apply(pod, spec, context)?;
    lifetime::apply(object, spec)?;
    let tasks = Tasks::of(spec, context.cargo.table.as_ref().map(|table| table.rows))?;
    many::apply(object, spec, tasks.as_ref())?;
    helpers::apply(object, spec, context, tasks.as_ref())
}

/// The roles and names that `spec` adds to the job's events.
pub fn related(spec: &JobSpec) -> Result<Vec<(String, String)>, InputError> {
    let read =
        |text| names::pair(text).and_then(|(role, name)| Ok((names::short_name(role)?.to_owned(), name.to_owned())));
    spec.related.iter().map(|text| flag("related", text, read)).collect()
}

/// Adds the labels of `spec` to any object.
pub fn label(object: &mut Value, spec: &JobSpec) -> Result<(), InputError> {
    for text in &spec.label {
        let (key, value) = flag("label", text, names::label)?;
        if key.starts_with("towline.dev/") {
            return Err(InputError::new(format!("--label: {} is one of Towline's own", quoted(key))));
        }
        put(object, &["metadata", "labels", key], value);
    }
    Ok(())
}

/// Notes on the object which submission it belongs to, and what work it does.
pub fn mark(object: &mut Value, spec: &JobSpec, context: &Context) {
    // What differs between two submissions of the same work stays out of the digest.
    let mut work = object["spec"].clone();
    work.sort_all_objects();
    let unique = [context.runner.clone(), context.secret_name(), context.cargo_secret_name()];
    let mut work = unique.iter().fold(work.to_string(), |work, unique| work.replace(unique, ""));
    work.extend(context.cargo.sent.iter().map(|sent| sent.digest.as_str()));
    work.extend(context.cargo.table.iter().map(|table| table.digest.as_str()));
    let key = spec.key.as_deref().map(|key| (marks::KEY, names::derived_id(key)));
    let marks = [(marks::SUBMISSION, context.submission.clone()), (marks::WORK, names::derived_id(&work))];
    for (name, value) in marks.into_iter().chain(key) {
        put(object, &["metadata", "annotations", name], value);
    }
}

/// The Secrets that carry the values of `--secret`, and small cargo.
pub fn secrets(context: &Context) -> Result<Vec<Value>, InputError> {
    let encode = |value| Value::from(base64::engine::general_purpose::STANDARD.encode(value));
    let values = context.secrets.iter().map(|(key, value)| (key.clone(), encode(value))).collect();
    Ok(owned_secret(&context.secret_name(), values, context).into_iter().chain(helpers::secret(context)?).collect())
}

fn owned_secret(name: &str, data: serde_json::Map<String, Value>, context: &Context) -> Option<Value> {
    let annotations = json!({marks::SUBMISSION: context.submission});
    let metadata = json!({"name": name, "namespace": context.namespace, "annotations": annotations});
    (!data.is_empty())
        .then(|| json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "immutable": true, "data": data}))
}

/// The value of one key of a Secret.
pub fn secret_value(secret: &Value, key: &str) -> Option<Vec<u8>> {
    base64::engine::general_purpose::STANDARD.decode(secret["data"][key].as_str()?).ok()
}

/// The part of a Job or Pod that has the pod's metadata and spec.
pub fn pod_template(object: &mut Value) -> &mut Value {
    if object["kind"] == "Pod" { object } else { entry(object, &["spec", "template"]) }
}
