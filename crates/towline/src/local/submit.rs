//! Starts local jobs.

use super::config::LocalJobConfig;
use super::machine::Local;
use crate::backend::{StartJobs, Started, Submitted};
use crate::error::{Error, ErrorKind, Result};
use crate::files::plain;
use crate::model::{DryRun, JobName};
use crate::plan::Plan;
use crate::store::{Record, lock_file};
use crate::task::{lock, unique_id};
use crate::transfer::InputArchive;
use async_trait::async_trait;
use serde_json::{Value, json};
use std::fs::File;
use std::io;
use std::time::Duration;
use towline_core::lifecycle::collision::{Collision, Resolution};
use towline_core::option::{Definition, Property};
use towline_core::render;
use towline_core::status::{Kind, State};

const NAME_LOCK_PATIENCE: Duration = Duration::from_secs(30);

impl Local {
    fn configure(&self, plan: &Plan, name: &str) -> Result<LocalJobConfig> {
        LocalJobConfig::new(plan, name, &self.info, &self.store)
    }

    /// Makes submissions of chosen names take turns, as the API server would.
    async fn lock_names(&self) -> Result<Option<File>> {
        let Some(folder) = self.store.folder() else { return Ok(None) };
        lock_file(&folder.join("names.lock"), NAME_LOCK_PATIENCE).await.map(Some).map_err(|error| {
            Error::new(ErrorKind::Store, format!("cannot check whether the name is free: {}", plain(&error)))
        })
    }

    async fn create_workspace(&self, config: &LocalJobConfig, plan: &Plan) -> Result<()> {
        let Some(workspace) = config.workspace.clone() else { return Ok(()) };
        if workspace.keeps_outputs {
            lock(&self.workspaces).insert(config.job.uid.clone(), workspace.clone());
        }
        let archive = plan.input_archive.as_ref().map(InputArchive::reader);
        let created = tokio::task::spawn_blocking(move || workspace.create(archive)).await;
        let created = created.map_err(io::Error::other).flatten();
        created.map_err(|error| Error::new(ErrorKind::Store, format!("cannot keep the job's files: {}", plain(&error))))
    }
}

#[async_trait]
impl StartJobs for Local {
    async fn render(&self, plan: &Plan, _: DryRun) -> Result<Vec<Value>> {
        let config = self.configure(plan, &render::job_name(&plan.options, &plan.context.submission))?;
        let variables: Vec<_> = config.variables.iter().map(|(name, _)| name).collect();
        Ok(vec![json!({
            "kind": "LocalJob",
            "name": config.job.name,
            "command": config.command,
            "workdir": config.folder.to_string_lossy(),
            "variables": variables,
            "retries": config.retries,
            "deadlineSeconds": config.deadline,
        })])
    }

    async fn submit(&self, plan: &Plan) -> Result<Submitted> {
        let name = render::job_name(&plan.options, &plan.context.submission);
        let has_fixed_name = plan.options.has_fixed_name();
        let mut config = self.configure(plan, &name)?;
        let mut submitted = Submitted::default();
        // `rerun` gives every copy a value for `--sidecars`, which the user has not asked for.
        let is_implied = |option: &Definition| option.field == "sidecars" && plan.options.from.is_some();
        let ignored = plan.options.flags(|option| !option.has(Property::Local) && !is_implied(option));
        if !ignored.is_empty() {
            submitted.warnings.push(format!("a local job cannot honour {}", ignored.join(", ")));
        }

        let _names = if has_fixed_name { self.lock_names().await? } else { None };
        if let Some(Record { mut status, origin, .. }) = self.current(&name).await {
            if !status.state.is_final() && !self.is_supervised(&status.uid) {
                status.state = State::Lost;
            }
            let collision = Collision {
                rule: plan.lifetime.if_exists,
                wanted: config.origin.identity(),
                existing: origin.identity(),
                status: &status,
                called: status.kind,
            };
            let seed = unique_id();
            let resolution =
                if has_fixed_name { collision.resolve(&seed) } else { Resolution::Rename(collision.rename(&seed)) };
            match resolution {
                Resolution::Adopt { .. } => {
                    submitted.jobs.push(Started { status, origin, is_new: false });
                    return Ok(submitted);
                }
                Resolution::Replace => self.store.mark_deleted(&status.uid).await?,
                Resolution::Rename(renaming) => {
                    config = self.configure(plan, &renaming.name)?;
                    submitted.warnings.push(renaming.warning);
                }
                Resolution::Refuse(refusal) => return Err(Error::name_taken(refusal)),
            }
        }

        self.create_workspace(&config, plan).await?;
        let origin = config.origin.clone();
        submitted.awaits_client = config.launch.as_ref().is_some_and(|launch| launch.attached);
        if config.retries < plan.options.retries.unwrap_or(0) {
            submitted.warnings.push(render::agent::NO_RETRIES.to_owned());
        }
        let status = self.supervisors.start(config).await?;
        submitted.resources.push(format!("job/{}", status.name));
        submitted.jobs.push(Started { status, origin, is_new: true });
        Ok(submitted)
    }

    async fn read_source(&self, name: &JobName, _: &mut Plan) -> Result<Option<Value>> {
        let JobName::Of(Kind::Job, name) = name else { return Ok(None) };
        Ok(self.records_named(name).await.next().and_then(|record| record.origin.recipe))
    }

    fn plan_copy(&self, source: &Value, plan: &mut Plan) -> Result<()> {
        plan.copy_options(source)
    }
}
