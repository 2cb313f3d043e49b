//! Turns what a caller sent into a plan. Nothing here reads the service's own files or variables.

use super::prepared::{Prepared, Terms};
use super::{Host, LOCAL};
use crate::backend::{Backend, JobName};
use crate::embedded::{failed_tasks, plan_copy};
use crate::error::{Error, ErrorKind, Result};
use crate::kubernetes::Kubernetes;
use crate::plan::{Extras, Plan};
use base64::Engine;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use towline_core::cargo::{LARGEST_INLINE, Sent, Table};
use towline_core::manifest::{Document, meta};
use towline_core::status::JobStatus;
use towline_core::syntax::items::Items;
use towline_core::syntax::route::JobPath;
use towline_core::syntax::{indexes, names};
use towline_core::{JobSpec, marks, spec};

/// The options that name a caller's files or variables, and so mean nothing to the service.
pub const READ_BY_THE_CALLER: [&str; 7] = ["env-file", "secret", "filename", "set", "patch", "each", "send"];

/// What `--send` packed.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Files {
    /// Where each `--send` goes.
    pub paths: Vec<JobPath>,
    /// A digest of the names, modes and contents.
    pub digest: String,
    /// The archive in base64, if it is small enough for a Secret.
    pub archive: Option<String>,
    /// Otherwise, the id that its upload was given.
    pub upload: Option<String>,
}

/// An archive that the service keeps.
#[derive(Clone, Serialize, Deserialize)]
pub struct Upload {
    /// Its name in the log store.
    pub name: String,
    /// Its size.
    pub size: u64,
}

/// A job of the service that is to be copied.
pub struct Source {
    /// Its latest status.
    pub status: JobStatus,
    /// What was kept of its submission.
    pub terms: Terms,
    /// Whether the caller may have its secrets and files.
    pub is_own: bool,
}

/// A submission, as it arrives.
#[derive(Default)]
pub struct Order {
    /// The id of its first job.
    pub id: String,
    /// Where jobs go that name no namespace.
    pub namespace: String,
    /// The places that may run it.
    pub clusters: Vec<String>,
    /// Its options.
    pub spec: JobSpec,
    /// The values of `--secret`.
    pub secrets: Vec<(String, String)>,
    /// Its objects.
    pub manifests: Vec<Value>,
    /// The patches for them.
    pub patches: Vec<Value>,
    /// The tasks of `--each`.
    pub tasks: Option<Items>,
    /// The files of `--send`.
    pub files: Option<Files>,
    /// The upload that those name.
    pub upload: Option<Upload>,
    /// What `from` names, if the service ran it.
    pub source: Option<Source>,
}

fn documents(objects: Vec<Value>, field: &str) -> Result<Vec<Document>> {
    let document = |(index, object): (usize, Value)| match object.is_object() {
        true => Ok(Document { object, file: format!("{field}[{index}]") }),
        false => Err(Error::invalid(format!("{field}[{index}] is not an object with fields"))),
    };
    objects.into_iter().enumerate().map(document).collect()
}

fn sent(files: Files, upload: Option<&Upload>) -> Result<Sent> {
    let malformed = || Error::invalid("files needs an upload, or an archive in base64 that fits in a Secret");
    let decode = |text| base64::engine::general_purpose::STANDARD.decode(text).map_err(|_| malformed());
    let inline = files.archive.map(decode).transpose()?;
    let size = match (&inline, upload) {
        (Some(bytes), None) if bytes.len() as u64 <= LARGEST_INLINE => bytes.len() as u64,
        (None, Some(upload)) => upload.size,
        _ => return Err(malformed()),
    };
    let check = |path: JobPath| {
        let checked = JobPath::parse(if path.text.is_empty() { "." } else { &path.text })?;
        Ok(JobPath { is_folder: path.is_folder, ..checked })
    };
    let paths = files.paths.into_iter().map(check).collect::<Result<_>>()?;
    Ok(Sent { paths, size, digest: files.digest, inline: inline.map(Into::into) })
}

fn check_tasks(tasks: &Items) -> Result<()> {
    let is_shell_name = |name: &String| names::variable(name).is_ok() && !name.contains(['-', '.']);
    let is_whole = |row: &Vec<String>| row.len() == tasks.names.len() && !row.iter().any(|field| field.contains('\0'));
    let is_counted = (1..=indexes::MOST_TASKS).contains(&tasks.rows.len());
    if is_counted && tasks.names.iter().all(is_shell_name) && tasks.rows.iter().all(is_whole) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "tasks needs variables' names, and 1 to {} rows with a value for each",
        indexes::MOST_TASKS
    )))
}

impl Host {
    pub(super) fn plan(&self, order: Order) -> Result<Plan> {
        let Order { id, namespace, spec, secrets, manifests, patches, tasks, files, upload, .. } = order;
        if let Some(option) = spec::options_set(&spec).iter().find(|set| READ_BY_THE_CALLER.contains(&set.as_str())) {
            return Err(Error::invalid(format!("the option {option} names what only the caller can read"))
                .with_hint("send the contents as env, secrets, manifests, patches, tasks or files"));
        }
        if spec.env.iter().any(|text| !text.contains('=')) {
            return Err(Error::invalid("each of env must be KEY=VALUE"));
        }
        if spec.from.is_some() && !manifests.is_empty() {
            return Err(Error::invalid("from and manifests both say what to run"));
        }
        secrets.iter().try_for_each(|(name, _)| names::variable(name).map(drop))?;
        let mut plan = Plan::new(spec, Extras::default(), &self.settings)?;
        (plan.context.submission, plan.context.secrets) = (id, secrets);
        plan.place(&namespace, &self.settings);
        plan.patches = documents(patches, "patches")?;
        if !manifests.is_empty() {
            plan.documents = Some(documents(manifests, "manifests")?);
        }
        if let Some(tasks) = tasks {
            check_tasks(&tasks)?;
            (plan.spec.each, plan.context.cargo.table) = (Some("tasks".into()), Some(Table::of(&tasks)));
            plan.items = Some(tasks.into());
        }
        plan.context.cargo.sent = files.map(|files| sent(files, upload.as_ref())).transpose()?;
        Ok(plan)
    }

    /// Renders the final objects.
    pub async fn prepare(&self, mut order: Order) -> Result<Prepared> {
        let (clusters, source) = (std::mem::take(&mut order.clusters), order.source.take());
        let (mut upload, files) = (order.upload.clone(), order.files.clone());
        let mut plan = self.plan(order)?;
        if clusters == [LOCAL] {
            return self.prepare_local(plan, source, files).await;
        }
        let mut cluster = None;
        if let Some(from) = plan.spec.from.clone() {
            let name = JobName::parse(&from).map_err(|error| error.within("--from"))?;
            let object = match source {
                Some(source) => self.own_source(&name, source, &mut plan, &mut upload).await?,
                None => {
                    let (object, place) = self.foreign_source(&name, &clusters, &plan).await?;
                    cluster = Some(place);
                    object
                }
            };
            plan_copy(&object, &mut plan)?;
        }
        Prepared::for_cluster(plan, cluster, upload)
    }

    /// Reads an object with the service's rights. The plan that it gives has the object's secrets and files.
    async fn read_object(&self, cluster: &str, name: &JobName, plan: &Plan) -> Result<Option<(Value, Plan)>> {
        let (mut settings, mut plan) = (self.settings.clone(), plan.clone());
        settings.namespace = Some(plan.context.namespace.clone());
        let backend = Kubernetes::new(&settings, self.cluster(cluster)?).await?;
        Ok(backend.fetch(name, &mut plan).await?.map(|object| (object, plan)))
    }

    /// The live object if it is still there, and else its recipe.
    async fn own_source(
        &self,
        name: &JobName,
        source: Source,
        plan: &mut Plan,
        upload: &mut Option<Upload>,
    ) -> Result<Value> {
        let Source { status, terms, is_own } = source;
        if status.cluster == LOCAL {
            return Err(Error::invalid(format!("{name} is a local job, so its copy must be one too")));
        }
        if plan.spec.failed == Some(true) {
            plan.spec.array = Some(failed_tasks(&status, name, plan)?);
        }
        if is_own && plan.context.cargo.sent.is_none() {
            (plan.context.cargo.sent, *upload) = terms.upload.map(|(upload, sent)| (sent, upload)).unzip();
        }
        let live = if status.uid.is_empty() { Ok(None) } else { self.read_object(&status.cluster, name, plan).await };
        let is_the_job = |(object, _): &(Value, _)| {
            meta(object, "uid") == status.uid && object["metadata"]["labels"][marks::HELD].is_null()
        };
        let Some((mut object, with_secrets)) = live.ok().flatten().filter(is_the_job) else { return Ok(terms.recipe) };
        if is_own {
            *plan = with_secrets;
        }
        if let Some(ttl) = terms.ttl {
            object["spec"]["ttlSecondsAfterFinished"] = ttl.into();
        }
        Ok(object)
    }

    /// An object that the service did not run, from the first cluster that has it.
    async fn foreign_source(&self, name: &JobName, clusters: &[String], plan: &Plan) -> Result<(Value, String)> {
        if plan.spec.failed == Some(true) {
            return Err(Error::invalid(format!("--failed is for an array that the service ran, and {name} is none")));
        }
        let answers = futures::future::join_all(clusters.iter().map(|cluster| self.read_object(cluster, name, plan)));
        let from = plan.spec.from.as_deref().unwrap_or_default();
        let mut failure =
            Error::new(ErrorKind::NotFound, format!("there is no {from} in namespace {}", plan.context.namespace));
        for (cluster, answer) in clusters.iter().zip(answers.await) {
            match answer {
                Ok(Some((object, _))) => return Ok((object, cluster.clone())),
                Ok(None) => {}
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }
}
