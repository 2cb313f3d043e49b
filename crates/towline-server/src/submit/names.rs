//! Finds the job that has a name, and applies the core's rules for a collision with it.

use super::prepared::PreparedJob;
use crate::app::App;
use crate::crypto;
use crate::db::JobFilter;
use crate::error::{Problem, Result};
use crate::model::{Job, StoredOptions};
use axum::http::StatusCode;
use towline::{JobStatus, Kind};
use towline_core::lifecycle::collision::{Collision, Identity, Refusal, Resolution};

/// The newest job of a name, on any of the clusters that `target` stands for.
pub async fn newest_named(app: &App, mut filter: JobFilter, target: &str) -> Result<Option<Job>> {
    filter.targets = app.overlapping_targets(target);
    Ok(app.database.jobs(&filter, None, 1).await?.pop())
}

fn identity(options: &StoredOptions) -> Identity<'_> {
    Identity { key: options.key.as_deref(), work: options.work.as_deref() }
}

/// Applies `key` and `if-exists`, which may rename `job`. Gives the existing job that stands for it, if one does.
pub async fn resolve_name(
    app: &App,
    job: &mut PreparedJob,
    target: &str,
    warnings: &mut Vec<String>,
) -> Result<Option<JobStatus>> {
    if !job.has_fixed_name {
        return Ok(None);
    }
    let filter = JobFilter::named(&job.status.namespace, job.status.kind, &job.status.name);
    let Some(existing) = newest_named(app, filter, target).await? else { return Ok(None) };
    let options = app.database.stored_options(&existing.id).await?;
    let has_same_key = options.key.is_some() && options.key == job.options.key;
    if existing.is_deleted && !has_same_key {
        return Ok(None);
    }
    let status = app.status_of(&existing);
    let collision = Collision {
        rule: job.if_exists,
        wanted: identity(&job.options),
        existing: identity(&options),
        status: &status,
        called: Kind::Job,
    };
    match collision.resolve(&crypto::new_id()) {
        Resolution::Adopt { warning } => {
            if let Some(warning) = warning {
                warnings.push(warning);
            }
            Ok(Some(status))
        }
        // The old object goes when the new one is created.
        Resolution::Replace => Ok(None),
        Resolution::Rename(renaming) => {
            job.rename(renaming.name);
            warnings.push(renaming.warning);
            Ok(None)
        }
        Resolution::Refuse(Refusal { reason, message, hint }) => {
            Err(Problem::new(StatusCode::CONFLICT, message).reason(reason).hint(hint))
        }
    }
}
