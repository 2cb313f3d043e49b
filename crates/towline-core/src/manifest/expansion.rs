//! Finds out whether a submission is going to pass its limits, before its objects are expanded.

use super::{Document, patch};
use crate::job_files::Tasks;
use crate::limits::{Budget, MOST_CONTAINERS, MOST_OBJECTS, MOST_PATCHES, VALUE_SIZE, check_count, size_of};
use crate::object::{containers_in, is_workload, meta, template_of};
use crate::render::{self, Context};
use crate::{InputError, JobOptions};
use serde_json::Value;

/// Kubernetes takes no longer one.
const LONGEST_NAME: usize = 253;

/// Refuses documents that leave no room for what the options add to each.
pub fn check_estimate(documents: &[Document], options: &JobOptions, context: &Context) -> Result<(), InputError> {
    check_count(documents.len(), MOST_OBJECTS, "objects")?;
    let mut budget = context.budget;
    budget.spend(1, documents.iter().map(|document| size_of(&document.object)).sum())?;

    let jobs = documents.iter().filter(|document| is_workload(&document.object)).count();
    let labels = options.label.iter().map(|(key, value)| VALUE_SIZE + key.len() + value.len()).sum();
    budget.spend(documents.len() - jobs, labels)?;
    budget.spend(jobs, render::least_growth(options, context))?;

    // Each job goes through the indexes of its tasks.
    let tasks = Tasks::of(options, context.files.table.as_ref().map(|table| table.rows))?;
    budget.spend(jobs, tasks.map_or(0, |tasks| tasks.indexes.len()))
}

/// Refuses patches that would take too much room, in all the objects that they are for.
pub fn check_patches<'a>(
    objects: impl Iterator<Item = &'a Value>,
    patches: &[Document],
    budget: &Budget,
) -> Result<(), InputError> {
    check_count(patches.len(), MOST_PATCHES, "patches")?;
    let sizes: Vec<_> = patches.iter().map(|patch| size_of(&patch.object)).collect();
    let mut budget = *budget;
    for object in objects {
        let meant = patches.iter().zip(&sizes).filter(|(patch, _)| patch::targets(&patch.object, object));
        budget.spend(1, meant.map(|(_, size)| size).sum())?;
    }
    Ok(())
}

/// Refuses a Job or Pod whose name, or whose number of containers, would multiply what is added to it.
pub fn check_workload(object: &Value) -> Result<(), InputError> {
    check_count(meta(object, "name").len(), LONGEST_NAME, "bytes in its name")?;
    check_count(containers_in(&template_of(object)["spec"]).count(), MOST_CONTAINERS, "containers")
}
