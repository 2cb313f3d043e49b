//! Finds what `--from` and `rerun` start from.

use super::Embedded;
use crate::backend::{Backend, JobName};
use crate::error::{Error, ErrorKind, Result};
use crate::plan::Plan;
use serde_json::Value;
use towline_core::cargo::Waybill;
use towline_core::manifest::{Document, copy, title};
use towline_core::status::{JobStatus, Reason};
use towline_core::syntax::indexes;

impl Embedded {
    /// Puts a copy of the live object, or else of its stored recipe, into the plan.
    pub(super) async fn fetch_source(&self, backend: &dyn Backend, plan: &mut Plan) -> Result<()> {
        let Some(text) = plan.spec.from.clone() else { return Ok(()) };
        let name = JobName::parse(&text).map_err(|error| error.within("--from"))?;
        let source = match backend.fetch(&name, plan).await? {
            Some(source) => source,
            None => self.stored_recipe(backend, &name, &text).await?,
        };
        if plan.spec.failed == Some(true) {
            let status = self.look_at(backend, &self.find_in(backend, &name).await?.job).await?.status;
            plan.spec.array = Some(failed_tasks(&status, &name, plan)?);
        }
        if backend.records_itself() {
            return crate::local::plan_again(&source, plan);
        }
        plan_copy(&source, plan)
    }

    async fn stored_recipe(&self, backend: &dyn Backend, name: &JobName, text: &str) -> Result<Value> {
        let missing = |detail: &str| {
            Error::new(
                ErrorKind::NotFound,
                format!(
                    "there is no {text} in namespace {} of {}{detail}",
                    backend.home().namespace,
                    backend.home().cluster
                ),
            )
        };
        let Some(record) = self.newest_record(backend.home(), name).await else {
            let is_local = self.newest_record(self.local.home(), name).await.is_some();
            return Err(if is_local {
                missing("").with_hint("there is a local job of that name: add --local")
            } else {
                missing("")
            });
        };
        let recipe = record
            .origin
            .recipe
            .ok_or_else(|| missing(", and the store has its outcome only, since it was not submitted from here"))?;
        if !backend.records_itself() {
            self.settings.notices.info(format!("{name} has been deleted, so it is copied from the store"));
        }
        Ok(recipe)
    }
}

/// Makes the plan one for a copy of `source`.
pub fn plan_copy(source: &Value, plan: &mut Plan) -> Result<()> {
    let active = source["status"]["active"][0]["name"].as_str();
    if let Some(run) =
        active.filter(|_| source["spec"]["concurrencyPolicy"] == "Forbid" && plan.spec.force != Some(true))
    {
        let message =
            format!("{} forbids concurrent runs, and its job {run} is active (AlreadyRunning)", title(source));
        return Err(Error::refused(Reason::AlreadyRunning, message).with_hint("wait for it, or pass --force"));
    }
    Waybill::on(source).into_iter().try_for_each(|waybill| take_over_cargo(waybill, plan))?;
    plan.documents = Some(vec![Document { object: copy::copy_of(source), file: title(source) }]);
    Ok(())
}

/// `--array` for the tasks that failed, and those that a failure kept from finishing.
pub fn failed_tasks(status: &JobStatus, name: &JobName, plan: &Plan) -> Result<String> {
    let mut tasks = indexes::parse(&status.unfinished_indexes).unwrap_or_default();
    tasks.extend(&status.failed_indexes);
    tasks.sort_unstable();
    let limit = plan.spec.array.as_deref().unwrap_or_default();
    let problem = match status.tasks {
        _ if !limit.is_empty() && !limit.starts_with('%') => "takes only a limit from --array, such as %10".to_owned(),
        None => format!("is for an array, and {name} is none"),
        _ if !status.state.is_final() => format!("must wait until {name} has ended"),
        _ if tasks.is_empty() => format!("has nothing to run: no task of {name} failed"),
        _ => return Ok(format!("{}{limit}", indexes::write(&tasks))),
    };
    Err(Error::invalid(format!("--failed {problem}")))
}

/// Gives a copy the tasks and files of its source, or asks for those that are no longer there.
fn take_over_cargo(waybill: Waybill, plan: &mut Plan) -> Result<()> {
    let Plan { spec, context, .. } = plan;
    let lacks_table = waybill.table.is_some() && context.cargo.table.is_none();
    let lacks_files = waybill.sent.is_some() && context.cargo.sent.is_none();
    let wanted: Vec<_> = [(lacks_table, "--each FILE"), (lacks_files, "--send PATH")]
        .into_iter()
        .filter_map(|(lacks, flag)| lacks.then_some(flag))
        .collect();
    if !wanted.is_empty() {
        return Err(Error::invalid("the job's files are not in the cluster to be read, so they are needed again")
            .with_hint(format!("pass {}", wanted.join(" "))));
    }
    let limit = spec.array.clone().unwrap_or_default();
    if let Some(indexes) =
        waybill.array.as_ref().filter(|_| spec.each.is_none() && (limit.is_empty() || limit.starts_with('%')))
    {
        spec.array = Some(format!("{indexes}{limit}"));
    }
    if spec.fetch.is_empty() {
        spec.fetch = waybill.fetches().iter().map(ToString::to_string).collect();
    }
    spec.hold = spec.hold.take().or(waybill.hold);
    Ok(())
}
