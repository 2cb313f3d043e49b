//! Submits a bundle: checks all of it, applies the supporting objects, then starts the jobs.

use super::admission::first_refusal;
use super::agent::{AgentDelivery, Delivered};
use super::apply::{Applied, Apply};
use super::create::{Creator, creation, creation_error, ensure_namespace, unknown_kind};
use super::discovery::Discovery;
use super::room::wait_for_room;
use crate::backend::Submitted;
use crate::error::{Error, ErrorKind, Result};
use crate::kubernetes::http::request::Propagation;
use crate::kubernetes::http::{Api, Failure};
use crate::kubernetes::objects::{ClusterClient, access, removal};
use crate::plan::Plan;
use serde_json::Value;
use std::collections::BTreeSet;
use std::time::Duration;
use tokio::time::Instant;
use towline_core::InputError;
use towline_core::json::remove;
use towline_core::lifecycle::admission;
use towline_core::manifest::bundle::Bundle;
use towline_core::manifest::{Document, kueue};
use towline_core::object::{is_workload, kind, meta, title};
use towline_core::status::Reason;

/// Whether other objects can be checked only once this one exists.
fn is_foundation(object: &Value) -> bool {
    ["Namespace", "CustomResourceDefinition"].contains(&kind(object))
}

fn in_file(document: &Document, error: Error) -> Error {
    error
        .map_message(|message| if document.file.is_empty() { message } else { format!("{}: {message}", document.file) })
}

/// One submission on its way.
struct Submission<'a> {
    cluster: &'a ClusterClient,
    creator: &'a Creator,
    plan: &'a Plan,
    bundle: Bundle,
    discovery: Discovery,
    /// None if its jobs are to run without the agent.
    agents: Option<&'a AgentDelivery>,
    has_agent: bool,
    /// Set if the namespace may yet refuse a pod for the agent's sake.
    unconfirmed: Option<String>,
    done: Submitted,
}

/// The objects as the server would store them, where it can tell yet.
pub async fn dry_run(creator: &Creator, plan: &Plan) -> Result<Vec<Value>> {
    let mut submission = Submission::new(creator, None, plan)?;
    submission.bundle = plan.transformed(submission.bundle).await?;
    for workload in &mut submission.bundle.workloads {
        plan.show_agent(&mut workload.document.object)?;
    }
    let checked = submission.check().await?;
    let mut objects = Vec::new();
    for (sent, checked) in submission.bundle.objects().zip(checked) {
        let mut object = checked.unwrap_or_else(|| sent.clone());
        remove(&mut object["metadata"], "managedFields");
        objects.push(object);
    }
    Ok(objects)
}

/// Fails if the user lacks a right that the job is going to count on.
pub async fn check_access(api: &Api, plan: &Plan) -> Result<()> {
    let Plan { options, context, call, .. } = plan;
    let has_streams = options.stdin == Some(true) || (options.tty == Some(true) && call.shows_terminal);
    let needs = [
        (!options.fetch.is_empty() || context.files.is_streamed(), "exec", "--fetch and a large --send"),
        (has_streams || options.keep_failed.is_some(), "exec", "--stdin, --tty and --keep-failed"),
        (plan.keeps_pods(), "exec", "--warm and --workers"),
        (!options.port.is_empty(), "portforward", "the connections of --port"),
    ];
    for (_, subresource, needers) in needs.into_iter().filter(|(is_needed, ..)| *is_needed) {
        access::check_subresource(api, &context.namespace, subresource, needers).await?;
    }
    Ok(())
}

/// Whether a job that was refused in this way might be taken with no agent.
pub fn may_be_about_agent(error: &Error) -> bool {
    error.kind() == ErrorKind::Invalid || matches!(error.reason(), Some(Reason::Forbidden | Reason::AgentFailed))
}

pub async fn submit(creator: &Creator, agents: &AgentDelivery, plan: &Plan) -> Result<Submitted> {
    let mut submission = Submission::new(creator, plan.wants_agent().then_some(agents), plan)?;
    let mut result = submission.run().await;
    let is_agent_optional = submission.has_agent && !plan.needs_agent();
    if is_agent_optional && submission.done.jobs.is_empty() && result.as_ref().is_err_and(may_be_about_agent) {
        let applied = submission.done.resources;
        submission = Submission::new(creator, None, plan)?;
        result = submission.run().await;
        let again = std::mem::take(&mut submission.done.resources).into_iter().filter(|name| !applied.contains(name));
        submission.done.resources = applied.iter().cloned().chain(again).collect();
    }
    let error = match result {
        Ok(()) => return Ok(submission.done),
        Err(error) if submission.done.resources.is_empty() => return Err(error),
        Err(error) => error,
    };
    let kind = match error.kind() {
        _ if !submission.done.jobs.is_empty() => ErrorKind::Unknown,
        ErrorKind::Invalid => ErrorKind::Refused,
        kind => kind,
    };
    let changed = submission.done.resources.join(", ");
    Err(error.with_kind(kind).map_message(|message| format!("{message}; created or changed before that: {changed}")))
}

impl<'a> Submission<'a> {
    fn new(creator: &'a Creator, agents: Option<&'a AgentDelivery>, plan: &'a Plan) -> Result<Self> {
        let bundle = plan.bundle()?;
        let done = Submitted { warnings: bundle.warnings.clone(), ..Submitted::default() };
        Ok(Self {
            cluster: &creator.cluster,
            creator,
            plan,
            bundle,
            discovery: Discovery::default(),
            agents,
            has_agent: false,
            unconfirmed: None,
            done,
        })
    }

    async fn run(&mut self) -> Result<()> {
        // A credential plugin may wait for a login in a browser.
        if let Some(first) = self.bundle.objects().next() {
            let api = &self.cluster.api;
            let logging_in = async { api.log_in().await.map_err(|failure| creation_error(api, first, failure)) };
            self.plan.call.unless_interrupted(logging_in).await?;
        }
        check_access(&self.cluster.api, self.plan).await?;
        // The agent comes last, and needs its namespace. Where it can, it comes before the checks, which
        // would otherwise judge helper containers that the job is not going to have.
        let makes_namespace = self.bundle.supports.iter().any(|document| is_foundation(&document.object));
        let is_final = self.plan.call.transform.is_none() && !self.plan.creates_namespace && !makes_namespace;
        if is_final {
            self.add_agents().await?;
        }
        // For one object by itself, creating it is the check.
        let mut is_checked = true;
        if self.bundle.objects().count() > 1 || self.plan.creates_namespace {
            // A transform hook may be what makes the objects valid, so they are checked after it.
            is_checked =
                self.plan.call.transform.is_none() && self.check_with_room().await?.iter().all(Option::is_some);
            for workload in &self.bundle.workloads {
                self.creator.check_name(self.plan, workload).await?;
            }
        }
        let (foundations, others): (Vec<_>, Vec<_>) =
            self.bundle.supports.iter().cloned().partition(|document| is_foundation(&document.object));
        for document in &foundations {
            self.apply(document).await?;
        }
        if self.plan.creates_namespace {
            self.create_namespaces().await?;
        }
        self.bundle = self.plan.transformed(std::mem::take(&mut self.bundle)).await?;
        if !is_final {
            self.add_agents().await?;
        }
        if !is_checked && self.bundle.objects().count() > 1 {
            self.await_custom_kinds(&others).await;
            self.check_with_room().await?;
        }
        for document in &others {
            self.apply(document).await?;
        }
        for workload in &mut self.bundle.workloads {
            // A job that the service holds gets its queue's label later.
            if self.plan.options.kueue.is_some() || kueue::is_managed(&workload.document.object) {
                kueue::note_placement(&mut workload.document.object);
            }
        }
        self.start_jobs().await
    }

    async fn add_agents(&mut self) -> Result<()> {
        let Some(agents) = self.agents else { return Ok(()) };
        let is_single = self.bundle.workloads.len() == 1;
        for workload in &mut self.bundle.workloads {
            let delivering = Box::pin(agents.deliver(self.cluster, self.plan, &mut workload.document.object));
            let delivered = self.plan.call.unless_interrupted(delivering).await;
            let delivered = delivered.map_err(|error| in_file(&workload.document, error))?;
            let Some(Delivered { guess, awaits_client, warning, unconfirmed }) = delivered else { continue };
            self.has_agent = true;
            self.done.warnings.extend(warning.map(str::to_owned));
            self.done.awaits_client |= awaits_client;
            self.done.guess = guess;
            self.unconfirmed = unconfirmed.filter(|_| is_single);
        }
        Ok(())
    }

    /// Takes back a Job whose pod the namespace refuses, so that it can be tried with no agent.
    async fn confirm_agent(&mut self, created: &Value) -> Result<()> {
        let (Some(agents), Some(key)) = (self.agents, self.unconfirmed.take()) else { return Ok(()) };
        if self.plan.needs_agent() || kind(created) != "Job" || created["spec"]["suspend"] == true {
            return Ok(());
        }
        let Ok(refusal) = first_refusal(&self.cluster.api, created).await else { return Ok(()) };
        let refusal = refusal.filter(|refusal| !admission::may_pass(refusal));
        agents.note_first_pod(key, refusal.clone());
        let Some(refusal) = refusal else { return Ok(()) };
        removal::delete(self.cluster, &self.cluster.job_of(created), Propagation::Background).await?;
        self.done.jobs.clear();
        self.done.resources.retain(|resource| *resource != title(created));
        Err(self.plan.without_agent(InputError::new(refusal)))
    }

    async fn create_namespaces(&mut self) -> Result<()> {
        let namespaces: BTreeSet<_> =
            self.bundle.objects().map(|object| meta(object, "namespace").to_owned()).collect();
        for namespace in namespaces.iter().filter(|namespace| !namespace.is_empty()) {
            if ensure_namespace(&self.cluster.api, namespace).await? {
                self.done.resources.push(format!("namespace/{namespace}"));
            }
        }
        Ok(())
    }

    async fn start_jobs(&mut self) -> Result<()> {
        let mut created = Vec::new();
        let values = self.plan.values();
        for workload in &self.bundle.workloads {
            let mut started = self.creator.start(self.plan, &values, workload, &mut self.done).await;
            // A job that has been created must get its Secrets and be followed, so only the first waits.
            while let Err(refusal) = &started
                && self.done.jobs.is_empty()
            {
                let refusal = in_file(&workload.document, refusal.clone());
                wait_for_room(refusal, self.plan, &self.cluster.api.notices, &mut self.done.waited).await?;
                started = self.creator.start(self.plan, &values, workload, &mut self.done).await;
            }
            if let Some(object) = started.map_err(|error| in_file(&workload.document, error))? {
                created.push(object);
            }
        }
        let Some(first) = created.first() else {
            // What was found there is another submission's to look after.
            self.done.guess = None;
            self.done.awaits_client = false;
            return Ok(());
        };
        Box::pin(self.confirm_agent(first)).await?;
        for secret in &self.bundle.secrets {
            self.creator.add_secret(secret.clone(), &created, &mut self.done).await?;
        }
        Ok(())
    }

    /// Applies a supporting object, unless the server does not have its kind.
    async fn send(&mut self, object: &Value, is_dry_run: bool) -> Result<Option<Applied>, Failure> {
        let api = &self.cluster.api;
        let mut object = object.clone();
        let Some(collection) = self.discovery.collection(api, &mut object).await? else { return Ok(None) };
        Apply { api, collection, object, is_dry_run }.run().await.map(Some)
    }

    /// Asks the server about every object. It cannot judge those that need others of the bundle to exist.
    async fn check(&mut self) -> Result<Vec<Option<Value>>> {
        let workloads = self.bundle.workloads.iter().map(|workload| workload.document.clone());
        let secret = self.bundle.secrets.iter().cloned().map(|object| Document { object, file: String::new() });
        let documents: Vec<_> = self.bundle.supports.iter().cloned().chain(workloads).chain(secret).collect();
        let mut checked = Vec::new();
        for document in documents {
            checked.push(self.check_one(&document.object).await.map_err(|error| in_file(&document, error))?);
        }
        Ok(checked)
    }

    /// The same, once the namespace's quotas have room for each.
    async fn check_with_room(&mut self) -> Result<Vec<Option<Value>>> {
        loop {
            let refusal = match self.check().await {
                Ok(checked) => return Ok(checked),
                Err(refusal) => refusal,
            };
            wait_for_room(refusal, self.plan, &self.cluster.api.notices, &mut self.done.waited).await?;
        }
    }

    async fn try_out(&mut self, object: &Value) -> Result<Option<Value>, Failure> {
        if is_workload(object) {
            return self.creator.try_out(object).await.map(Some);
        }
        let checked = if self.bundle.secrets.contains(object) {
            self.cluster.api.call(&creation(object).dry_run()).await.map(Some)
        } else {
            self.send(object, true).await.map(|applied| applied.map(|(object, _)| object))
        };
        match checked {
            // A name is checked last, so all else about the object is valid.
            Err(failure) if failure.code() == Some(409) => Ok(Some(object.clone())),
            checked => checked,
        }
    }

    async fn check_one(&mut self, object: &Value) -> Result<Option<Value>> {
        let failure = match self.try_out(object).await {
            Ok(None) if !self.defines(object) => return Err(unknown_kind(object)),
            Ok(checked) => return Ok(checked),
            Err(failure) => failure,
        };
        let message = failure.to_string();
        let lacks_namespace = failure.is_absence() && message.starts_with("namespaces ");
        let names = |other: &Value| {
            [format!("\"{}\" not found", meta(other, "name")), format!("with name {} was found", meta(other, "name"))]
        };
        let awaits_bundle =
            self.bundle.supports.iter().flat_map(|other| names(&other.object)).any(|phrase| message.contains(&phrase));
        let awaits_namespace = lacks_namespace && self.plan.creates_namespace;
        let awaits_account = message.contains("serviceaccount \"default\" not found");
        if !(awaits_bundle || awaits_namespace || awaits_account) {
            return Err(creation_error(&self.cluster.api, object, failure));
        }
        // Its fields can be checked in a namespace that does exist.
        let mut stand_in = object.clone();
        stand_in["metadata"]["namespace"] = "default".into();
        match self.try_out(&stand_in).await {
            Err(failure) if lacks_namespace && failure.is_invalid() => {
                Err(creation_error(&self.cluster.api, object, failure))
            }
            _ => Ok(None),
        }
    }

    /// Whether the bundle brings the definition of this object's kind.
    fn defines(&self, object: &Value) -> bool {
        let group = object["apiVersion"].as_str().and_then(|version| version.split('/').next());
        let mut specs = self.bundle.supports.iter().map(|document| &document.object["spec"]);
        specs.any(|spec| spec["names"]["kind"] == kind(object) && spec["group"].as_str() == group)
    }

    /// The server offers a new kind a moment after it has taken its definition.
    async fn await_custom_kinds(&mut self, documents: &[Document]) {
        let start = Instant::now();
        for Document { object, .. } in documents {
            while self.defines(object)
                && matches!(self.discovery.collection(&self.cluster.api, &mut object.clone()).await, Ok(None))
                && start.elapsed() < self.cluster.api.timeouts.request
            {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }

    async fn apply(&mut self, document: &Document) -> Result<()> {
        let sent = self.send(&document.object, false).await;
        let failed = |failure| in_file(document, creation_error(&self.cluster.api, &document.object, failure));
        let Some((applied, warnings)) = sent.map_err(failed)? else {
            return Err(in_file(document, unknown_kind(&document.object)));
        };
        let name = title(&applied);
        self.done.warnings.extend(warnings.iter().map(|warning| format!("{name}: {warning}")));
        self.done.resources.push(name);
        Ok(())
    }
}
