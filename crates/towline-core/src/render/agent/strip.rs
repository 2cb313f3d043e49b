//! What a job notes of its agent, and how a copy gets rid of that.

use super::pod::GRACE;
use super::workers;
use crate::json::{entry, put, remove};
use crate::marks;
use crate::object::{containers_in, for_each_container, items, pod_template, template_of};
use crate::render::helpers::drop_where;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use towline_protocol::launch::Launch;

pub const VOLUME: &str = marks::AGENT_PREFIX;
/// The label of a node's architecture.
pub const ARCHITECTURE: &str = "kubernetes.io/arch";

/// What a copy needs to know of a job's agent. The script of `--setup` is only in the command, since it may hold
/// a variable's value, and the store leaves such commands out.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AgentAnnotation {
    /// Whether the job selects an architecture only for the agent's sake.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_pinned: bool,
    /// The job's own grace period, if the pod's is longer for the sake of `--fetch`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grace: Option<u64>,
    /// `--keep-failed`, in seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_failed: Option<u64>,
    /// Whether it has `--setup`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_setup: bool,
    /// Whether it has `--stdin`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_stdin: bool,
}

impl AgentAnnotation {
    /// The one that a Job or Pod bears.
    pub fn on(object: &Value) -> Option<Self> {
        serde_json::from_str(object["metadata"]["annotations"][marks::AGENT].as_str()?).ok()
    }
}

/// The agent's part of a container's command, and how many words that has.
pub fn launch_of(container: &Value) -> Option<(Launch, usize)> {
    let count = items(&container["command"]).count();
    let mut words = items(&container["command"]).map(|word| word.as_str().unwrap_or_default());
    words.next().filter(|program| *program == marks::AGENT_PATH)?;
    let launch = Launch::parse(&mut words)?;
    Some((launch, count - words.count()))
}

/// The script of a job's `--setup`, as it was given.
pub fn setup_script(object: &Value) -> Option<String> {
    let script = containers_in(&template_of(object)["spec"]).find_map(|container| launch_of(container)?.0.setup)?;
    Some(script.replace("$$", "$"))
}

fn remove_at(object: &mut Value, pointer: &str, key: &str) {
    if let Some(fields) = object.pointer_mut(pointer) {
        remove(fields, key);
    }
}

/// Takes the agent out of a Job or Pod that has one. What it brought for files goes with the helpers' own.
pub fn strip(object: &mut Value) {
    let Some(annotation) = AgentAnnotation::on(object) else { return };
    workers::strip(object);
    for_each_container(object, |container| {
        drop_where(container, "volumeMounts", |mount| mount["name"] == VOLUME);
        if let (Some((_, length)), Some(Value::Array(command))) = (launch_of(container), container.get_mut("command")) {
            command.drain(..length);
        }
    });
    remove_at(object, "/metadata/annotations", marks::AGENT);
    remove_at(object, "/metadata/labels", marks::AGENT);
    let pod = pod_template(object);
    remove_at(pod, "/metadata/labels", marks::AGENT);
    drop_where(entry(pod, &["spec"]), "volumes", |volume| volume["name"] == VOLUME);
    if annotation.is_pinned {
        remove_at(pod, "/spec/nodeSelector", ARCHITECTURE);
    }
    if let Some(grace) = annotation.grace {
        put(pod, &["spec", GRACE], grace);
    }
}
