//! Keeps a backend for each cluster, and chooses among them.

use super::Embedded;
use crate::backend::Backend;
use crate::client::Check;
use crate::error::{Error, ErrorKind, Result};
use crate::kubernetes::{Kubernetes, Load};
use crate::local;
use crate::plan::Plan;
use crate::settings::{Cluster, Target};
use futures::future::join_all;
use std::sync::Arc;
use towline_core::status::Reason;
use towline_core::syntax::duration;
use towline_core::tracker::JobRef;

impl Embedded {
    pub async fn connect(&self, cluster: &Cluster) -> Result<Arc<Kubernetes>> {
        let mut connected = self.clusters.lock().await;
        if let Some(known) = connected.get(&cluster.name) {
            return Ok(known.clone());
        }
        let backend = Arc::new(Kubernetes::new(&self.settings, cluster).await?);
        connected.insert(cluster.name.clone(), backend.clone());
        Ok(backend)
    }

    /// The clusters that the settings point at, or all that they know; none for this machine.
    pub(super) fn candidates(&self, all: bool) -> Result<Vec<Cluster>> {
        Ok(match self.settings.target()? {
            _ if all => self.settings.all_clusters(),
            _ if self.settings.is_local() => Vec::new(),
            Target::One(cluster) => vec![cluster],
            Target::Among(clusters) => clusters,
        })
    }

    pub(super) async fn backend_of(&self, job: &JobRef) -> Result<Arc<dyn Backend>> {
        if local::is_local(job) {
            return Ok(self.local.clone());
        }
        let named = self.settings.all_clusters().into_iter().find(|cluster| cluster.name == job.cluster);
        match named.or(self.candidates(false)?.into_iter().next()).or(self.settings.all_clusters().pop()) {
            Some(cluster) => Ok(self.connect(&cluster).await?),
            None => Ok(self.local.clone()),
        }
    }

    /// Asks each cluster at once. One that is slow to give any answer is not waited for.
    pub(super) async fn ask_each<T, Answer>(
        &self,
        clusters: &[Cluster],
        ask: impl Fn(Arc<Kubernetes>) -> Answer,
    ) -> Vec<(String, Result<T>)>
    where
        Answer: Future<Output = Result<T>>,
    {
        let timeouts = self.settings.timeouts;
        let too_slow =
            |limit| Error::new(ErrorKind::Unreachable, format!("it did not answer within {}", duration::brief(limit)));
        let ask = &ask;
        let one = |cluster| async move {
            let backend = self.connect(cluster).await?;
            let greeting = tokio::time::timeout(timeouts.connect, backend.greet()).await;
            greeting.map_err(|_| too_slow(timeouts.connect))??;
            tokio::time::timeout(timeouts.request * 4, ask(backend))
                .await
                .map_err(|_| too_slow(timeouts.request * 4))?
        };
        let names = clusters.iter().map(|cluster| {
            if cluster.name.is_empty() { "of the current context".to_owned() } else { cluster.name.clone() }
        });
        names.zip(join_all(clusters.iter().map(one)).await).collect()
    }

    /// The backend for a new job.
    pub(super) async fn choose(&self, plan: &Plan) -> Result<Arc<dyn Backend>> {
        let clusters = match self.settings.target()? {
            _ if plan.extras.local => return Ok(self.local.clone()),
            Target::One(cluster) => return Ok(self.connect(&cluster).await?),
            Target::Among(clusters) => clusters,
        };
        let survey = |backend: Arc<Kubernetes>| async move {
            let mut plan = plan.clone();
            plan.place(&backend.home().namespace, &self.settings);
            if plan.spec.from.is_some() {
                self.fetch_source(&*backend, &mut plan).await?;
            }
            Ok((backend.load(&plan.bundle()?).await?, backend))
        };
        let answers = self.ask_each(&clusters, survey).await;
        if let Some(error) = answers
            .iter()
            .find_map(|(_, answer)| answer.as_ref().err().filter(|error| error.kind() == ErrorKind::Invalid))
        {
            return Err(error.clone());
        }
        let describe = |(name, answer): &(String, Result<(Load, _)>)| match answer {
            Ok((Load { has_namesake: true, .. }, _)) => format!("{name} has a job of this name"),
            Ok((Load { fits: Some(false), .. }, _)) => format!("{name} has no node that fits the job"),
            Ok((Load { waiting, fits, .. }, _)) => {
                format!("{name} has {waiting} waiting{}", if fits.is_none() { ", and hides its nodes" } else { "" })
            }
            Err(error) => format!("{name} cannot be read ({error})"),
        };
        let reasons = answers.iter().map(describe).collect::<Vec<_>>().join("; ");
        let usable = answers
            .iter()
            .filter_map(|(_, answer)| answer.as_ref().ok())
            .filter(|(load, _)| load.has_namesake || load.fits != Some(false));
        let Some((_, backend)) = usable.min_by_key(|(load, _)| (!load.has_namesake, load.waiting, load.fits.is_none()))
        else {
            let reason = if answers.iter().any(|(_, answer)| answer.is_ok()) {
                Reason::Unschedulable
            } else {
                Reason::Unreachable
            };
            return Err(Error::refused(reason, format!("no cluster can take the job: {reasons}"))
                .with_hint("ask for less, or name with --cluster one that can grow"));
        };
        self.settings.notices.info(format!("picked cluster {}: {reasons}", backend.home().cluster));
        Ok(backend.clone())
    }

    pub(super) async fn examine(&self) -> Result<Vec<Check>> {
        let is_narrowed = self.settings.names_a_cluster() || self.settings.is_flag("local");
        let clusters = self.candidates(!is_narrowed)?;
        let one = |cluster: Cluster| async move {
            match self.connect(&cluster).await {
                Ok(backend) => backend.examine().await,
                Err(error) => vec![Check::new(&cluster.name, "kubeconfig", false, error.to_string())],
            }
        };
        let mut checks = join_all(clusters.into_iter().map(one)).await.concat();
        let place = self
            .store
            .require()
            .map(|()| self.store.folder().map(|folder| folder.display().to_string()).unwrap_or_default());
        let mut store =
            Check::new(local::ADDRESS, "store", place.is_ok(), place.unwrap_or_else(|error| error.to_string()));
        store.is_required = false;
        checks.push(store);
        Ok(checks)
    }
}
