//! Finds what `--from` and `rerun` start from.

use super::Embedded;
use crate::backend::{Backend, JobName};
use crate::error::{Error, ErrorKind, Result};
use crate::plan::Plan;
use serde_json::Value;
use towline_core::manifest::{Document, copy, title};
use towline_core::status::Reason;

impl Embedded {
    /// Puts a copy of the live object, or else of its stored recipe, into the plan.
    pub(super) async fn fetch_source(&self, backend: &dyn Backend, plan: &mut Plan) -> Result<()> {
        let Some(text) = plan.spec.from.clone() else { return Ok(()) };
        let name = JobName::parse(&text).map_err(|error| error.within("--from"))?;
        let source = match backend.fetch(&name, plan).await? {
            Some(source) => source,
            None => self.stored_recipe(backend, &name, &text).await?,
        };
        if backend.records_itself() {
            return crate::local::plan_again(&source, plan);
        }
        let active = source["status"]["active"][0]["name"].as_str();
        if let Some(run) =
            active.filter(|_| source["spec"]["concurrencyPolicy"] == "Forbid" && plan.spec.force != Some(true))
        {
            let message =
                format!("{} forbids concurrent runs, and its job {run} is active (AlreadyRunning)", title(&source));
            return Err(Error::refused(Reason::AlreadyRunning, message).with_hint("wait for it, or pass --force"));
        }
        plan.documents = Some(vec![Document { object: copy::copy_of(&source), file: title(&source) }]);
        Ok(())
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
        let record = self.newest_record(backend.home(), name).await.ok_or_else(|| missing(""))?;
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
