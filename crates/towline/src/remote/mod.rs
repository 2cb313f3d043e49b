//! The client that leaves the work to a service.

mod files;
mod link;
mod sqs;
mod stream;
mod submit;
mod tokens;

pub use sqs::{Enqueued, enqueue};
pub use tokens::Tokens;

use crate::backend::{JobName, Submitted};
use crate::client::{Archived, Check, DryRun, Follow, Found, Items, ListOptions, Listing, Service};
use crate::error::{Error, ErrorKind, Result};
use crate::hosting::LOCAL;
use crate::plan::Extras;
use crate::settings::Settings;
use crate::sink::Sink;
use crate::store::frame::Note;
use crate::store::{PruneOptions, Pruned, Store};
use crate::transfer::{Carried, Ended, Errands};
use async_trait::async_trait;
use link::{Link, Patience};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use std::sync::Arc;
use tokio::sync::OnceCell;
use towline_core::JobSpec;
use towline_core::render::Lifetime;
use towline_core::status::{JobStatus, Report, Standstill, Verdict};
use towline_core::syntax::route::Fetch;
use towline_core::tracker::JobRef;

pub struct Remote {
    link: Result<Arc<Link>>,
    settings: Settings,
    /// For the caller's own sinks, and for packing files.
    store: Arc<Store>,
    identity: OnceCell<Identity>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Identity {
    name: String,
    role: String,
    namespaces: Vec<String>,
    default_namespace: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Page {
    jobs: Vec<JobStatus>,
    deleted: Vec<String>,
    next: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Job {
    #[serde(flatten)]
    status: JobStatus,
    main_result: Option<Verdict>,
}

impl Remote {
    pub async fn new(settings: Settings) -> Self {
        let store = Arc::new(Store::open(settings.state_dir(), settings.retention, settings.notices.clone()).await);
        Self { link: Link::new(&settings).map(Arc::new), settings, store, identity: OnceCell::new() }
    }

    fn link(&self) -> Result<&Arc<Link>> {
        self.link.as_ref().map_err(Error::clone)
    }

    async fn identity(&self) -> Result<&Identity> {
        self.identity.get_or_try_init(async || self.link()?.get(&["whoami"], &[]).await).await
    }

    async fn namespace(&self) -> Result<String> {
        match &self.settings.namespace {
            Some(namespace) => Ok(namespace.clone()),
            None => Ok(self.identity().await?.default_namespace.clone()),
        }
    }

    /// The cluster or region that the settings name; empty for any.
    fn cluster(&self) -> String {
        match self.settings.is_local() {
            true => LOCAL.to_owned(),
            false => self.settings.text("cluster").filter(|name| name != "auto").unwrap_or_default(),
        }
    }

    /// Repeats an order until the service says that it has been carried out.
    async fn insist(&self, method: Method, path: &[&str], query: &[(&str, String)]) -> Result<()> {
        let link = self.link()?;
        let send = || link.send(Patience::Brief, || link.request(method.clone(), path, query));
        let mut status = send().await?.status();
        while status == StatusCode::ACCEPTED {
            status = match send().await {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
                reply => reply?.status(),
            };
        }
        Ok(())
    }
}

#[async_trait]
impl Service for Remote {
    async fn submit(&self, spec: JobSpec, extras: Extras, wants_one: bool) -> Result<(Submitted, Lifetime)> {
        Box::pin(self.submit_now(spec, extras, wants_one)).await
    }

    async fn render(&self, spec: JobSpec, extras: Extras, dry_run: DryRun) -> Result<Vec<Value>> {
        self.render_now(spec, extras, dry_run).await
    }

    async fn find(&self, text: &str) -> Result<Found> {
        let (link, name) = (self.link()?, JobName::parse(text)?);
        let JobName::Of(kind, bare) = &name else {
            return Err(Error::invalid(
                "the service knows only the jobs that it was given, and a CronJob's are none of those",
            )
            .with_hint(format!("start one with `towline run --from {text}`")));
        };
        let namespace = self.namespace().await?;
        let query = [
            ("name", bare.clone()),
            ("kind", kind.to_string()),
            ("namespace", namespace.clone()),
            ("cluster", self.cluster()),
            ("history", "true".into()),
            ("limit", "1".into()),
        ];
        let Page { mut jobs, deleted, .. } = link.get(&["jobs"], &query).await?;
        if jobs.is_empty() && bare.len() == 36 {
            jobs.extend(link.get(&["jobs", bare], &[]).await.ok());
        }
        let missing = || {
            Error::new(ErrorKind::NotFound, format!("the service has no {name} in namespace {namespace}"))
                .with_hint("see `towline list -A --history`")
        };
        Ok(Found { job: jobs.first().ok_or_else(missing)?.into(), is_history: !deleted.is_empty() })
    }

    async fn report(&self, job: &JobRef) -> Result<Report> {
        let Job { status, main_result } = self.link()?.get(&["jobs", &job.uid], &[]).await?;
        Ok(Report { status, standstill: main_result.map(Standstill::HeldBySidecar) })
    }

    async fn recent_events(&self, status: &JobStatus) -> Result<Vec<String>> {
        self.link()?.get(&["jobs", &status.id, "cluster-events"], &[]).await
    }

    async fn list(&self, options: &ListOptions, all_clusters: bool) -> Result<Listing> {
        let states: Vec<_> = options.states.iter().map(ToString::to_string).collect();
        let mut query = [
            ("cursor", String::new()),
            ("namespace", if options.all_namespaces { String::new() } else { self.namespace().await? }),
            ("cluster", if all_clusters { String::new() } else { self.cluster() }),
            ("state", states.join(",")),
            ("selector", options.selector.clone()),
            ("history", options.history.to_string()),
            ("limit", "1000".into()),
        ];
        let mut listing = Listing::default();
        loop {
            let Page { jobs, next, .. } = self.link()?.get(&["jobs"], &query).await?;
            listing.jobs.extend(jobs);
            let Some(next) = next else { break };
            query[0].1 = next.to_string();
        }
        listing.jobs.reverse();
        Ok(listing)
    }

    fn source_of_output(&self, _: &JobRef) -> Option<&'static str> {
        None
    }

    async fn archived(&self, _: &str, _: Option<&JobRef>, _: &Follow) -> Option<Archived> {
        None
    }

    async fn doctor(&self) -> Result<Vec<Check>> {
        let link = self.link()?;
        let check = |name, is_ok, detail| Check::new("service", name, is_ok, detail);
        let Identity { name, role, namespaces, .. } = match self.identity().await {
            Ok(identity) => identity,
            Err(error) if error.kind() == ErrorKind::Refused => {
                return Ok(vec![check("credentials", false, error.to_string())]);
            }
            Err(error) => return Ok(vec![check("connection", false, error.to_string())]),
        };
        let scope = if namespaces.is_empty() { "all namespaces".to_owned() } else { namespaces.join(", ") };
        let credentials = check("credentials", true, format!("you are {name}, with the role {role} in {scope}"));
        let clusters: Vec<Value> = link.get(&["clusters"], &[]).await?;
        let clusters = clusters.iter().map(|cluster| {
            let load = format!("{} of at most {} jobs are active", cluster["active"], cluster["cap"]);
            let detail = cluster["error"].as_str().map_or(load, str::to_owned);
            Check::new(cluster["name"].as_str().unwrap_or_default(), "connection", cluster["error"].is_null(), detail)
        });
        Ok([check("connection", true, link.origin()), credentials].into_iter().chain(clusters).collect())
    }

    async fn items(&self, job: &JobRef, follow: &Follow) -> Result<Items> {
        Ok(stream::open(self.link()?.clone(), job.uid.clone(), follow))
    }

    async fn carry(&self, job: &JobRef, errands: Errands, ended: Ended) -> Result<Carried> {
        // The system's own temporary folder may be in memory.
        let scratch = self.store.folder().map_or_else(std::env::temp_dir, Into::into);
        files::collect(self.link()?, job, errands, ended, &scratch).await
    }

    async fn fetches(&self, job: &JobRef) -> Result<Vec<Fetch>> {
        Ok(files::outputs(self.link()?, job).await?.fetches())
    }

    /// The service enforces a job's own rules, so all that a caller can ask is to cancel.
    async fn stop(&self, job: &JobRef, _: &Verdict) -> Result<()> {
        self.insist(Method::POST, &["jobs", &job.uid, "cancel"], &[]).await
    }

    async fn begin_stop(&self, job: &JobRef, _: &Verdict) -> Result<()> {
        let (link, query) = (self.link()?, [("wait", "false".to_owned())]);
        link.send(Patience::Brief, || link.request(Method::POST, &["jobs", &job.uid, "cancel"], &query)).await.map(drop)
    }

    async fn raw_object(&self, _: &JobRef) -> Option<Value> {
        None
    }

    fn recorded_notes(&self, _: &JobRef) -> Vec<Note> {
        Vec::new()
    }

    fn sink(&self, url: &str) -> Result<Sink> {
        Sink::open(url, &self.settings, self.store.clone())
    }

    async fn delete(&self, job: &JobRef, purge: bool) -> Result<()> {
        self.insist(Method::DELETE, &["jobs", &job.uid], &[("purge", purge.to_string())]).await
    }

    async fn prune(&self, options: &PruneOptions) -> Result<Pruned> {
        let (link, age) = (self.link()?, options.older_than.map(|age| format!("{}s", age.as_secs())));
        let body = json!({"olderThan": age, "maxBytes": options.max_bytes, "dryRun": options.dry_run}).to_string();
        link.read(Patience::Upload, || link.request(Method::POST, &["prune"], &[]).body(body.clone())).await
    }
}
