//! Turns what a caller sent into a plan. Nothing here reads the service's own files or variables.

use crate::model::Upload;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use towline::internal::{CallOptions, Plan, SentFiles, SubmitRequest};
use towline::{Error, Settings};
use towline_core::job_files::{ArchiveInfo, LARGEST_INLINE, TaskTable};
use towline_core::manifest::Document;
use towline_core::option::Property;
use towline_core::syntax::items::Items;
use towline_core::syntax::paths::JobPath;
use towline_core::syntax::{indexes, names};
use towline_core::{InputError, spec};

/// `id` is that of the first job, and `upload` what the request's files name. The caller has dealt with the
/// request's cluster and template.
pub fn plan_request(
    request: SubmitRequest,
    id: &str,
    namespace: &str,
    upload: Option<&Upload>,
    settings: &Settings,
) -> Result<Plan, Error> {
    check_options(&request)?;
    let call = CallOptions {
        local: request.local,
        is_for_service: true,
        shows_terminal: request.attach,
        is_pool: request.pool,
        ..CallOptions::default()
    };
    let mut plan = Plan::new(request.job, call, settings)?;
    plan.context.submission = id.to_owned();
    plan.context.secrets = request.secrets.into_iter().collect();
    plan.place(namespace, settings);
    plan.patches = documents(request.patches, "patches")?;
    if !request.manifests.is_empty() {
        plan.documents = Some(documents(request.manifests, "manifests")?);
    }
    plan.keep_values_out_of_name()?;
    if let Some(tasks) = request.tasks {
        tasks.check_size()?;
        check_tasks(&tasks)?;
        plan.edit_spec(|spec| spec.each = Some("tasks".into()))?;
        plan.context.files.table = Some(TaskTable::of(&tasks));
        plan.items = Some(tasks.into());
    }
    if let Some(files) = request.files {
        plan.context.files.sent = Some(read_files(files, upload)?);
    }
    Ok(plan)
}

fn check_options(request: &SubmitRequest) -> Result<(), InputError> {
    let job = &request.job;
    if let Some(option) = spec::given(job).find(|option| option.has(Property::ReadByCaller)) {
        return Err(InputError::new(format!("the option {} names what only the caller can read", option.key()))
            .hint("send the contents as env, secrets, manifests, patches, tasks or files"));
    }
    if job.env.iter().any(|text| !text.contains('=')) {
        return Err(InputError::new("each of env must be KEY=VALUE"));
    }
    if job.from.is_some() && !request.manifests.is_empty() {
        return Err(InputError::new("from and manifests both say what to run"));
    }
    for name in request.secrets.keys() {
        names::variable(name)?;
    }
    Ok(())
}

fn documents(objects: Vec<Value>, field: &str) -> Result<Vec<Document>, InputError> {
    let mut documents = Vec::new();
    for (index, object) in objects.into_iter().enumerate() {
        let file = format!("{field}[{index}]");
        if !object.is_object() {
            return Err(InputError::new(format!("{file} is not an object with fields")));
        }
        documents.push(Document { object, file });
    }
    Ok(documents)
}

fn check_tasks(tasks: &Items) -> Result<(), InputError> {
    let is_shell_name = |name: &String| names::variable(name).is_ok() && !name.contains(['-', '.']);
    let is_whole = |row: &Vec<String>| row.len() == tasks.names.len() && !row.iter().any(|field| field.contains('\0'));
    let most = indexes::MOST_TASKS;
    if (1..=most).contains(&tasks.rows.len())
        && tasks.names.iter().all(is_shell_name)
        && tasks.rows.iter().all(is_whole)
    {
        return Ok(());
    }
    Err(InputError::new(format!("tasks needs variables' names, and 1 to {most} rows with a value for each")))
}

fn read_files(files: SentFiles, upload: Option<&Upload>) -> Result<ArchiveInfo, InputError> {
    let malformed = || InputError::new("files needs an upload, or an archive in base64 that fits in a Secret");
    let inline = files.archive.map(|text| STANDARD.decode(text)).transpose().map_err(|_| malformed())?;
    let size = match (&inline, upload) {
        (Some(bytes), None) if bytes.len() as u64 <= LARGEST_INLINE => bytes.len() as u64,
        (None, Some(upload)) => upload.size,
        _ => return Err(malformed()),
    };
    let mut paths = Vec::new();
    for path in files.paths {
        let checked = JobPath::parse(if path.text.is_empty() { "." } else { &path.text })?;
        paths.push(JobPath { is_folder: path.is_folder, ..checked });
    }
    Ok(ArchiveInfo { paths, size, digest: files.digest, inline: inline.map(Into::into) })
}
