//! Starts many jobs that share their options.

use super::handle::JobHandle;
use super::jobs::Client;
use super::outcome::Outcome;
use crate::error::{CallbackError, Result};
use crate::model::DryRun;
use crate::plan::{CallOptions, call_back};
use serde_json::Value;
use std::sync::Arc;
use tokio::sync::OnceCell;
use towline_core::JobSpec;
use towline_core::syntax::items::Items;

struct LazyImage {
    find: Arc<dyn Fn() -> Result<String, CallbackError> + Send + Sync>,
    found: OnceCell<String>,
}

/// Fixed options and a command prefix, which each call adds to.
#[derive(Clone)]
#[must_use]
pub struct Launcher {
    pub(crate) client: Client,
    fixed: JobSpec,
    image: Option<Arc<LazyImage>>,
    call_options: CallOptions,
}

impl Launcher {
    /// A launcher whose jobs have the options of `fixed`, and start with its command.
    pub fn new(client: &Client, fixed: JobSpec) -> Self {
        Self { client: client.clone(), fixed, image: None, call_options: CallOptions::default() }
    }

    /// Gets the image from `find`, once, when a job on a cluster first needs it. It may block.
    pub fn image_from(mut self, find: impl Fn() -> Result<String, CallbackError> + Send + Sync + 'static) -> Self {
        self.image = Some(Arc::new(LazyImage { find: Arc::new(find), found: OnceCell::new() }));
        self
    }

    /// Lets `change` see and alter each finished Job or Pod before it is sent, after its namespace
    /// exists. It may block. A local job has no such object.
    pub fn transform(
        mut self,
        change: impl Fn(&mut Value) -> Result<(), CallbackError> + Send + Sync + 'static,
    ) -> Self {
        self.call_options.transform = Some(Arc::new(change));
        self
    }

    /// Runs the same calls on this machine.
    pub fn local(mut self, local: bool) -> Self {
        self.call_options.local = local;
        self
    }

    /// Has these tasks ready for a call whose `each` names no file.
    #[doc(hidden)]
    pub fn items(mut self, items: Items) -> Self {
        self.call_options.items = Some(Arc::new(items));
        self
    }

    async fn complete(&self, mut call: JobSpec) -> Result<JobSpec> {
        let lazy = self.image.as_ref().filter(|_| call.image.is_none() && !self.call_options.local);
        if let Some(LazyImage { find, found }) = lazy.map(|lazy| &**lazy) {
            let find = find.clone();
            call.image = Some(found.get_or_try_init(|| call_back("image callback", move || find())).await?.clone());
        }
        call.command = [self.fixed.command.clone(), call.command].concat();
        Ok(towline_core::spec::overlay(self.fixed.clone(), call))
    }

    /// Starts a job. The options of `call` win, its lists add to the fixed ones, and its command follows the prefix.
    pub async fn submit(&self, call: JobSpec) -> Result<JobHandle> {
        self.client.submit_with(self.complete(call).await?, self.call_options.clone()).await
    }

    /// Starts a job's workers, with no tasks, for [`JobHandle::serve`]. Gives the slots that each has.
    #[doc(hidden)]
    pub async fn start_workers(&self, call: JobSpec) -> Result<(JobHandle, u32)> {
        let call_options = CallOptions { is_pool: true, ..self.call_options.clone() };
        let handle = self.client.submit_with(self.complete(call).await?, call_options).await?;
        let slots = handle.job.slots.unwrap_or(1);
        Ok((handle, slots))
    }

    /// Starts a job, and waits for its end.
    pub async fn run(&self, call: JobSpec) -> Result<Outcome> {
        self.client.run_with(self.complete(call).await?, self.call_options.clone()).await
    }

    /// The objects that [`Self::submit`] would create, transformed.
    pub async fn dry_run(&self, call: JobSpec, dry_run: DryRun) -> Result<Vec<Value>> {
        self.client.render(self.complete(call).await?, self.call_options.clone(), dry_run).await
    }
}

impl std::fmt::Debug for Launcher {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Launcher").field("fixed", &self.fixed).finish_non_exhaustive()
    }
}
