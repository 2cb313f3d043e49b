//! Asks whether all the nodes that a job could run on have one architecture.

use super::recent::Recent;
use crate::kubernetes::http::{Api, Failure, Request, request};
use serde_json::{Value, json};
use std::sync::Arc;
use towline_core::fit;
use towline_core::object::{items, meta};
use towline_core::render::agent::ARCHITECTURE;

/// A cluster may have thousands, of which each takes tens of kilobytes.
const SAMPLE_SIZE: usize = 20;

#[derive(Default)]
struct Sample {
    nodes: Vec<Value>,
    is_complete: bool,
}

#[derive(Default)]
pub struct Nodes(Recent<Arc<Sample>>);

async fn list(api: &Api, selector: &str) -> Result<Arc<Sample>, Failure> {
    let list =
        Request::get(request::collection(None, "nodes")).with("labelSelector", selector).with("limit", SAMPLE_SIZE);
    let page = match api.try_once::<Value>(&list).await {
        Err(failure) if failure.code() == Some(403) => return Ok(Arc::default()),
        answer => answer?.0,
    };
    let outline = |node: &Value| {
        let status = json!({"allocatable": node["status"]["allocatable"]});
        json!({"metadata": {"labels": node["metadata"]["labels"]}, "spec": node["spec"], "status": status})
    };
    let nodes = items(&page["items"]).map(outline).collect();
    Ok(Arc::new(Sample { nodes, is_complete: meta(&page, "continue").is_empty() }))
}

impl Nodes {
    async fn sample(&self, api: &Api, rules: &[String]) -> Option<Arc<Sample>> {
        let selector = rules.join(",");
        self.0.get(selector.clone(), list(api, &selector)).await.ok()
    }

    /// That architecture, for the pod with this spec. It takes a node that the pod fits, since a pool that has been
    /// scaled to nothing may be of another.
    pub async fn only_architecture(&self, api: &Api, pod: &Value) -> Option<String> {
        let labels = pod["nodeSelector"].as_object().into_iter().flatten();
        let mut rules: Vec<_> =
            labels.map(|(key, value)| format!("{key}={}", value.as_str().unwrap_or_default())).collect();
        let mut sample = self.sample(api, &rules).await?;
        let first = sample.nodes.iter().find(|node| fit::fits(pod, node))?;
        let architecture = first["metadata"]["labels"][ARCHITECTURE].as_str()?.to_owned();
        if !sample.is_complete {
            rules.push(format!("{ARCHITECTURE}!={architecture}"));
            sample = self.sample(api, &rules).await?;
        }
        let is_other = |node: &&Value| node["metadata"]["labels"][ARCHITECTURE] != architecture.as_str();
        let has_others = sample.nodes.iter().filter(is_other).any(|node| fit::fits(pod, node));
        (sample.is_complete && !has_others).then_some(architecture)
    }
}
