//! Gives a warm run its name, and finds the warm pods of each cluster.

use super::backends::Direct;
use super::history::History;
use crate::backend::{Backend, Started, Submitted};
use crate::connection::{ControlJobs, Found, WarmPods};
use crate::error::{Error, ErrorKind, Result};
use crate::kubernetes::Kubernetes;
use crate::model::{JobName, WarmPod};
use crate::plan::Plan;
use crate::store::{Origin, lock_file};
use crate::task::unique_id;
use crate::workers::{self, Starter};
use async_trait::async_trait;
use std::sync::Arc;
use std::time::Duration;
use towline_core::lifecycle::collision::{Collision, Resolution};
use towline_core::render;
use towline_core::status::{JobStatus, Kind};
use towline_core::syntax::names;
use towline_core::tracker::JobRef;

const NAME_LOCK_PATIENCE: Duration = Duration::from_secs(120);

fn origin_of(plan: &Plan, name: &str) -> Result<Origin> {
    // The recipe has no variable's value, and without the name it is the same for the same work.
    let work = plan.warm_recipe("")?.to_string();
    let key = plan.options.key.as_deref().map(names::derived_id);
    Ok(Origin { key, work: Some(names::derived_id(&work)), recipe: Some(plan.warm_recipe(name)?), cluster_id: None })
}

impl Direct {
    async fn cluster_named(&self, name: &str) -> Result<Arc<Kubernetes>> {
        let cluster = self.cluster_of(&JobRef { cluster: name.to_owned(), ..JobRef::default() }).await?;
        cluster.ok_or_else(|| Error::new(ErrorKind::NotFound, format!("there is no cluster {name:?}")))
    }

    pub(super) async fn starter(&self, backend: &dyn Backend) -> Result<Starter<'_>> {
        let cluster = self.cluster_named(&backend.info().cluster).await?;
        Ok(Starter { cluster, store: &self.store, settings: &self.settings, own: &self.dealers })
    }

    /// The job that has this name, on the cluster or in a warm pod.
    async fn namesake(&self, backend: &dyn Backend, name: &str) -> Result<Option<(JobStatus, Origin)>> {
        let history = History::of(backend, self);
        let job = match history.find(&JobName::Of(Kind::Job, name.to_owned()), &self.settings.notices).await {
            Ok(Found { job, is_history: false }) => job,
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => return Ok(None),
        };
        let origin = self.store.record(&job.uid).await.map(|record| record.origin).unwrap_or_default();
        Ok(Some((history.report(&job).await?.status, origin)))
    }

    pub(super) async fn start_warm_run(&self, backend: &dyn Backend, plan: &Plan) -> Result<Submitted> {
        let starter = self.starter(backend).await?;
        let mut name = render::job_name(&plan.options, &plan.context.submission);
        if !plan.options.has_fixed_name() {
            return starter.start_warm_run(plan, &name, origin_of(plan, &name)?, None).await;
        }
        // No API server makes the submissions of one name take turns.
        let path = self.store.folder().unwrap_or(".".as_ref()).join("warm-names.lock");
        let turn = lock_file(&path, NAME_LOCK_PATIENCE).await.map_err(|error| {
            Error::new(
                ErrorKind::Store,
                format!("cannot check whether the name is free: {}", crate::files::plain(&error)),
            )
        })?;
        let mut warnings = Vec::new();
        if let Some((status, origin)) = self.namesake(backend, &name).await? {
            let wanted = origin_of(plan, &name)?;
            let collision = Collision {
                rule: plan.lifetime.if_exists,
                wanted: wanted.identity(),
                existing: origin.identity(),
                status: &status,
                called: status.kind,
            };
            match collision.resolve(&unique_id()) {
                Resolution::Adopt { warning } => {
                    let jobs = vec![Started { status, origin, is_new: false }];
                    return Ok(Submitted { jobs, warnings: warning.into_iter().collect(), ..Submitted::default() });
                }
                Resolution::Replace => self.delete(&JobRef::from(&status), false).await?,
                Resolution::Rename(renaming) => (name, warnings) = (renaming.name, vec![renaming.warning]),
                Resolution::Refuse(refusal) => return Err(Error::name_taken(refusal)),
            }
        }
        let mut submitted = starter.start_warm_run(plan, &name, origin_of(plan, &name)?, Some(turn)).await?;
        submitted.warnings.extend(warnings);
        Ok(submitted)
    }
}

#[async_trait]
impl WarmPods for Direct {
    async fn warm_pods(&self) -> Result<Vec<WarmPod>> {
        let mut pods = Vec::new();
        for cluster in self.candidates(false)? {
            pods.extend(
                workers::list_warm_pods(&*self.connect(&cluster).await?, self.settings.timeouts.connect).await?,
            );
        }
        Ok(pods)
    }

    async fn stop_warm_pod(&self, pod: &WarmPod) -> Result<()> {
        workers::stop_warm_pod(&*self.cluster_named(&pod.cluster).await?, pod).await
    }
}
