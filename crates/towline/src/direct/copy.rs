//! Gives a copy what its source had, from the cluster, the store or this machine.

use super::backends::Direct;
use super::history::History;
use crate::backend::Backend;
use crate::error::{Error, ErrorKind, Result};
use crate::model::JobName;
use crate::plan::{Inherited, NO_FILE, Plan, stored_options};
use crate::workers::is_warm_run;
use serde_json::Value;
use towline_core::job_files::FilesAnnotation;

impl Direct {
    /// Makes the plan one for a copy of the job with this name.
    pub(super) async fn plan_copy(&self, backend: &dyn Backend, name: &JobName, plan: &mut Plan) -> Result<()> {
        let source = match backend.read_source(name, plan).await? {
            Some(source) => source,
            None => self.stored_recipe(backend, name, plan.spec.from.as_deref().unwrap_or_default()).await?,
        };
        let history = History::of(backend, self);
        if plan.spec.failed == Some(true) {
            let earlier = history.find(name, &self.settings.notices).await?.job;
            plan.keep_failed_tasks(name, &history.report(&earlier).await?.status)?;
        }
        let stored_table = history.newest_record(name).await.and_then(|record| self.store.table(&record.status.uid));
        let fetches = match FilesAnnotation::on(&source) {
            Some(files) => {
                self.complete_files(&files, stored_table, plan).await?;
                files.fetch
            }
            // A local copy reads its file anew, unless that is gone or the failed indexes must keep their rows.
            None => {
                let options = stored_options(&source);
                let has_no_file = options.each.as_deref() == Some(NO_FILE);
                if let Some(packed) = stored_table.filter(|_| has_no_file || plan.spec.failed == Some(true)) {
                    plan.inherit_table(&packed);
                }
                options.fetch
            }
        };
        let files = &plan.context.files;
        let inherited = Inherited {
            files: files.sent.as_ref().map(|sent| sent.digest.clone()),
            rows: files.table.as_ref().map(|table| table.digest.clone()),
            has_outputs: !fetches.is_empty(),
        };
        self.originals.warn_of_changes(plan, &inherited).await;
        backend.plan_copy(&source, plan)
    }

    /// Finds here the files and rows of a source that its cluster does not have.
    async fn complete_files(&self, source: &FilesAnnotation, table: Option<Vec<u8>>, plan: &mut Plan) -> Result<()> {
        if let (Some(wanted), Some(packed)) = (&source.table, table)
            && plan.context.files.table.is_none()
        {
            plan.inherit_table(&packed);
            // The store's job of that name may be another.
            if plan.context.files.table.take_if(|table| table.digest != wanted.digest).is_some() {
                plan.items = None;
            }
        }
        if let Some(wanted) = source.sent.as_ref().filter(|_| plan.context.files.sent.is_none()) {
            let inherited =
                Inherited { files: Some(wanted.digest.clone()), rows: None, has_outputs: !source.fetch.is_empty() };
            self.originals.send_again(plan, &inherited).await?;
            plan.load_job_files(Some(&self.store), &self.settings.notices).await?;
        }
        Ok(())
    }

    /// What the store has kept of a job that the backend no longer has. `text` is its name as it was typed.
    async fn stored_recipe(&self, backend: &dyn Backend, name: &JobName, text: &str) -> Result<Value> {
        let info = backend.info();
        let missing = format!("there is no {text} in namespace {} of {}", info.namespace, info.cluster);
        let Some(record) = History::of(backend, self).newest_record(name).await else {
            let error = Error::new(ErrorKind::NotFound, missing);
            return Err(match History::of(&*self.local, self).newest_record(name).await {
                Some(_) => error.with_hint("there is a local job of that name: add --local"),
                None => error,
            });
        };
        let Some(recipe) = record.origin.recipe else {
            let message =
                format!("{missing}, and the store has its outcome only, since it was not submitted from here");
            return Err(Error::new(ErrorKind::NotFound, message));
        };
        if !is_warm_run(&record.status.uid) {
            self.settings.notices.info(format!("{name} has been deleted, so it is copied from the store"));
        }
        Ok(recipe)
    }
}
