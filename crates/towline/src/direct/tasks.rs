//! Finds an array's indexes and rows, in the store or else in its cluster.

use super::backends::Direct;
use super::history::History;
use crate::error::Result;
use crate::plan::stored_options;
use crate::wire::{TaskPage, TaskQuery};
use serde_json::Value;
use towline_core::job_files::FilesAnnotation;
use towline_core::syntax::indexes;
use towline_core::tracker::JobRef;

/// The indexes that an object or a recipe names. None if they just count from 0.
fn indexes_in(source: &Value) -> Option<String> {
    let array = FilesAnnotation::on(source).and_then(|files| files.array).or_else(|| stored_options(source).array)?;
    let (ranges, _) = indexes::split_limit(&array);
    (!ranges.is_empty()).then(|| ranges.to_owned())
}

fn has_table(source: &Value) -> bool {
    FilesAnnotation::on(source).is_some_and(|files| files.table.is_some())
}

impl Direct {
    pub(super) async fn task_page(&self, job: &JobRef, query: &TaskQuery) -> Result<TaskPage> {
        let report = History::of(&*self.backend_of(job).await?, self).report(job).await?;
        let mut source = self.store.record(&job.uid).await.and_then(|record| record.origin.recipe);
        let mut table = self.store.table(&job.uid);
        let store_has_all = source.as_ref().is_some_and(|recipe| table.is_some() || !has_table(recipe));
        if !store_has_all && let Some(cluster) = self.cluster_of(job).await? {
            // The states of a job that has ended can be told without its cluster.
            if let Ok(Some(object)) = cluster.read(job).await {
                table = cluster.read_table(&object).await;
                source = Some(object);
            }
        }
        let page = TaskPage::new(&report, source.as_ref().and_then(indexes_in), table.as_deref(), query)?;
        if table.is_none() && source.as_ref().is_some_and(has_table) {
            let warning = format!("the rows of job {} cannot be read from the store or the cluster", job.name);
            self.settings.notices.warn(warning);
        }
        Ok(page)
    }
}
