//! The few fields of the API's JSON that the summaries are made from. Serde skips the rest unread.

use super::agent::AgentView;
use super::container::{ContainerState, ContainerView, Ending};
use super::event::EventView;
use super::job::{Indexed, JobView};
use super::meta::{Condition, Meta};
use super::pod::{Phase, PodView};
use super::roles::{ListedIn, is_helper, role_of};
use crate::marks;
use jiff::{SignedDuration, Timestamp};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer};
use std::collections::BTreeMap;

type Map = BTreeMap<String, String>;

/// Go writes an empty list as `null`.
fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(source: D) -> Result<T, D::Error> {
    Option::deserialize(source).map(Option::unwrap_or_default)
}

macro_rules! api_structs {
    ($($(#[$doc:meta])* $visibility:vis $name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        $visibility struct $name { $(#[serde(deserialize_with = "or_default")] $field: $type),* }
    )*};
}

api_structs! {
    Metadata {
        name: String, namespace: String, uid: String, resource_version: String, creation_timestamp: Timestamp,
        deletion_timestamp: Option<Timestamp>, deletion_grace_period_seconds: i64,
        owner_references: Vec<Reference>, labels: Map, annotations: Map,
    }
    Reference { uid: String, kind: String, name: String, controller: bool }
    ApiCondition { r#type: String, status: String, reason: String, message: String, last_transition_time: Timestamp }

    /// A Job as the API sends it.
    pub ApiJob { metadata: Metadata, spec: JobSpec, status: JobStatus }
    JobSpec {
        completions: Option<u32>, parallelism: Option<u32>, backoff_limit: u32, active_deadline_seconds: Option<u64>,
        pod_failure_policy: Option<IgnoredAny>, success_policy: Option<IgnoredAny>, backoff_limit_per_index: Option<u32>,
        max_failed_indexes: Option<u32>,
        managed_by: Option<IgnoredAny>, suspend: bool, completion_mode: String, selector: Selector, template: Template,
    }
    Selector { match_labels: Map }
    Template { metadata: Annotated, spec: PodSpec }
    Annotated { annotations: Map }
    JobStatus {
        active: u32, succeeded: u32, failed: u32, start_time: Option<Timestamp>, conditions: Vec<ApiCondition>,
        completed_indexes: String, failed_indexes: String,
    }

    /// A Pod as the API sends it.
    pub ApiPod { metadata: Metadata, spec: PodSpec, status: PodStatus }
    PodSpec {
        node_name: Option<String>, restart_policy: String, init_containers: Vec<Container>, containers: Vec<Container>,
        volumes: Vec<Volume>,
    }
    Container { name: String, image: String, command: Vec<String>, restart_policy: String, resources: Resources }
    Resources { limits: Map }
    Volume { empty_dir: EmptyDir }
    EmptyDir { size_limit: Option<IgnoredAny> }
    PodStatus {
        phase: Phase, reason: String, message: String, conditions: Vec<ApiCondition>,
        init_container_statuses: Vec<ContainerStatus>, container_statuses: Vec<ContainerStatus>,
    }
    ContainerStatus { name: String, restart_count: u32, state: States, last_state: States }
    States { waiting: Option<Run>, running: Option<Run>, terminated: Option<Run> }
    Run { exit_code: i32, reason: String, message: String, started_at: Option<Timestamp>, finished_at: Option<Timestamp> }

    /// An Event as the API sends it.
    pub ApiEvent {
        metadata: Metadata, involved_object: Reference, reason: String, message: String,
        first_timestamp: Option<Timestamp>, last_timestamp: Option<Timestamp>, event_time: Option<Timestamp>,
    }
}

impl From<Metadata> for Meta {
    fn from(mut metadata: Metadata) -> Self {
        let [by_label, by_old_label, ..] = marks::CONTROLLER_LABELS.map(|label| metadata.labels.remove(label));
        let controller = metadata.owner_references.into_iter().find(|owner| owner.controller);
        metadata.labels.remove(marks::AGENT);
        // A Job carries its own UID in these labels. An orphaned pod keeps them, and loses its owner.
        let by_label = by_label.or(by_old_label).filter(|uid| *uid != metadata.uid);
        let owner = controller.map(|owner| owner.uid).or(by_label).or(metadata.annotations.remove(marks::CRON_JOB));
        // The timestamp is when the grace period ends.
        let grace = SignedDuration::from_secs(metadata.deletion_grace_period_seconds);
        Self {
            name: metadata.name,
            namespace: metadata.namespace,
            uid: metadata.uid,
            // The API does not promise a number. Without one, versions are not compared.
            version: metadata.resource_version.parse().ok(),
            created: metadata.creation_timestamp,
            deleted: metadata.deletion_timestamp.map(|end| end.checked_sub(grace).unwrap_or(end)),
            owner,
            runner: metadata.labels.remove(marks::RUNNER),
            // A map that has been emptied keeps half a kilobyte.
            labels: if metadata.labels.is_empty() { Map::new() } else { metadata.labels },
            submission: metadata.annotations.remove(marks::SUBMISSION),
            work: metadata.annotations.remove(marks::WORK),
            key: metadata.annotations.remove(marks::KEY),
            related: json_annotation(&metadata.annotations, marks::RELATED).unwrap_or_default(),
            command: json_annotation(&metadata.annotations, marks::COMMAND).unwrap_or_default(),
            stop: json_annotation(&metadata.annotations, marks::STOP),
        }
    }
}

/// Anyone may edit an annotation, so one that cannot be read counts as absent.
fn json_annotation<T: DeserializeOwned>(annotations: &Map, key: &str) -> Option<T> {
    serde_json::from_str(annotations.get(key)?).ok()
}

/// The task of a pod of an indexed Job. A pod whose position cannot be read has none.
fn task_index(annotations: &Map) -> Option<u32> {
    let position = annotations.get(marks::COMPLETION_INDEX)?.parse().ok()?;
    match annotations.get(marks::INDEXES) {
        Some(own_indexes) => towline_protocol::tasks::nth_index(own_indexes, position),
        None => Some(position),
    }
}

fn condition(conditions: &[ApiCondition], kind: &str, status: &str) -> Option<Box<Condition>> {
    let found = conditions.iter().find(|condition| condition.r#type == kind && condition.status == status)?;
    Some(Box::new(Condition {
        reason: found.reason.clone(),
        message: found.message.clone(),
        since: found.last_transition_time,
    }))
}

impl From<ApiJob> for JobView {
    fn from(ApiJob { metadata, mut spec, status }: ApiJob) -> Self {
        let template = &spec.template.spec;
        let declared = template
            .init_containers
            .iter()
            .chain(&template.containers)
            .map(|container| container.name.clone())
            .collect();
        let containers = spec.template.spec.init_containers.into_iter().chain(spec.template.spec.containers);
        let selector: Vec<_> = spec.selector.match_labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let mut images: Vec<_> =
            containers.filter(|container| !is_helper(&container.name)).map(|container| container.image).collect();
        images.shrink_to_fit();
        let are_workers = metadata.annotations.contains_key(marks::WORKERS);
        Self {
            meta: metadata.into(),
            selector: selector.join(","),
            images,
            containers: declared,
            completions: spec.completions.unwrap_or(1),
            parallelism: spec.parallelism.unwrap_or(1),
            retries: spec.backoff_limit,
            deadline: spec.active_deadline_seconds,
            has_failure_rules: spec.pod_failure_policy.is_some()
                || spec.backoff_limit_per_index.is_some()
                || spec.managed_by.is_some(),
            has_success_policy: spec.success_policy.is_some(),
            indexed: (spec.completion_mode == "Indexed").then(|| {
                Box::new(Indexed {
                    indexes: spec.template.metadata.annotations.remove(marks::INDEXES),
                    completed: status.completed_indexes,
                    failed: status.failed_indexes,
                    counts_retries: spec.backoff_limit_per_index.is_some(),
                    retries: spec.backoff_limit_per_index.unwrap_or_default(),
                    fails_early: spec.max_failed_indexes.is_some(),
                    are_workers,
                })
            }),
            suspended: spec.suspend,
            active: status.active,
            succeeded: status.succeeded,
            failed: status.failed,
            started: status.start_time,
            complete: condition(&status.conditions, "Complete", "True"),
            failure: condition(&status.conditions, "Failed", "True"),
            failing: condition(&status.conditions, "FailureTarget", "True"),
        }
    }
}

impl From<Run> for Ending {
    fn from(run: Run) -> Self {
        // A container that never started has the epoch, or nothing, for its times.
        let real = |time: Option<Timestamp>| time.filter(|time| time.as_second() > 0);
        let started = real(run.started_at);
        let finished = real(run.finished_at);
        Self { code: run.exit_code, reason: run.reason, message: run.message, started, finished, report: None }
            .read_report()
    }
}

fn container(mut spec: Container, listed_in: ListedIn, statuses: &mut Vec<ContainerStatus>) -> ContainerView {
    let position = statuses.iter().position(|status| status.name == spec.name);
    let status = position.map(|position| statuses.swap_remove(position)).unwrap_or_default();
    let state = match status.state {
        States { terminated: Some(run), .. } => ContainerState::Ended(run.into()),
        States { running: Some(run), .. } => ContainerState::Running { since: run.started_at.unwrap_or_default() },
        States { waiting: Some(Run { reason, message, .. }), .. } => ContainerState::Waiting { reason, message },
        States { .. } => ContainerState::default(),
    };
    ContainerView {
        role: role_of(&spec.name, listed_in, &spec.restart_policy),
        name: spec.name,
        image: spec.image,
        is_injected: false,
        memory_limit: spec.resources.limits.remove("memory"),
        restarts: status.restart_count,
        state,
        previous: status.last_state.terminated.map(|run| Box::new(run.into())),
    }
}

/// When a node stops reporting, its controller takes away its pods' `Ready`, and changes nothing else.
fn is_cut_off(status: &PodStatus) -> bool {
    let unready = condition(&status.conditions, "Ready", "False");
    status.phase == Phase::Running
        && condition(&status.conditions, "ContainersReady", "True").is_some()
        && unready.is_some_and(|unready| unready.reason != "ReadinessGatesNotReady")
}

impl From<ApiPod> for PodView {
    fn from(ApiPod { mut metadata, spec, mut status }: ApiPod) -> Self {
        let has_disk_limit = spec.volumes.iter().any(|volume| volume.empty_dir.size_limit.is_some())
            || spec.containers.iter().any(|container| container.resources.limits.contains_key("ephemeral-storage"));
        let has_lost_its_node = is_cut_off(&status);
        let agent = spec.containers.iter().find_map(|container| AgentView::of(&container.name, &container.command));
        let init = spec
            .init_containers
            .into_iter()
            .map(|spec| container(spec, ListedIn::InitContainers, &mut status.init_container_statuses));
        let workers = spec
            .containers
            .into_iter()
            .map(|spec| container(spec, ListedIn::Containers, &mut status.container_statuses));
        let declared = metadata.annotations.remove(marks::CONTAINERS).unwrap_or_default();
        let mut pod = Self {
            containers: init.chain(workers).collect(),
            node: spec.node_name,
            index: task_index(&metadata.annotations),
            phase: if has_lost_its_node { Phase::Unknown } else { status.phase },
            reason: status.reason,
            message: status.message,
            disruption: condition(&status.conditions, "DisruptionTarget", "True"),
            unscheduled: condition(&status.conditions, "PodScheduled", "False"),
            restarts_in_place: spec.restart_policy != "Never",
            main: metadata.annotations.remove(marks::MAIN_CONTAINER),
            has_disk_limit,
            agent: agent.map(Box::new),
            meta: metadata.into(),
        };
        pod.assign_roles(&declared.split(',').collect::<Vec<_>>());
        pod
    }
}

impl From<ApiEvent> for EventView {
    fn from(event: ApiEvent) -> Self {
        let first = event.first_timestamp.or(event.event_time).unwrap_or(event.metadata.creation_timestamp);
        let Reference { uid, kind, name, .. } = event.involved_object;
        Self {
            uid: event.metadata.uid,
            about: uid,
            object: format!("{}/{name}", kind.to_lowercase()),
            reason: event.reason,
            message: event.message,
            first,
            last: event.last_timestamp.unwrap_or(first),
        }
    }
}
