//! Tells which shipped lines are a job's, and takes them out of Container Insights' envelope.

use super::Shipped;
use serde_json::Value;
use towline_core::output::{Output, Records, Source};
use towline_core::status::Kind;

/// Kubernetes cuts a Job's name to this before it adds a pod's suffix.
const LONGEST_STEM: usize = 58;

/// The job whose lines are wanted.
pub struct Wanted {
    pub name: String,
    pub namespace: String,
    pub kind: Kind,
    /// Known if the cluster or the store has the job. It keeps out earlier jobs of the same name.
    pub uid: Option<String>,
}

impl Wanted {
    fn owns_pod(&self, pod: &str) -> bool {
        let stem = format!("{}-", self.name);
        let suffix = pod.strip_prefix(&stem[..stem.len().min(LONGEST_STEM)]);
        match self.kind {
            Kind::Pod => pod == self.name,
            _ => suffix.is_some_and(|suffix| suffix.len() == 5 && suffix.chars().all(|c| c.is_ascii_alphanumeric())),
        }
    }

    /// The pod and container of a stream named `…POD_NAMESPACE_CONTAINER-ID…`, or just `POD`, if it is the job's.
    fn source_of_stream<'a>(&self, stream: &'a str) -> Option<(&'a str, &'a str)> {
        let mut parts = stream.rsplit("containers.").next()?.split('_');
        let pod = parts.next().filter(|pod| self.owns_pod(pod))?;
        let is_here = parts.next().is_none_or(|namespace| namespace == self.namespace);
        let container = parts.next().map_or("", |rest| rest.rsplit_once('-').map_or(rest, |(container, _)| container));
        is_here.then_some((pod, container))
    }

    #[cfg(feature = "aws")]
    pub fn owns_stream(&self, stream: &str) -> bool {
        self.source_of_stream(stream).is_some()
    }

    fn source_of_envelope<'a>(&self, about: &'a Value) -> Option<(&'a str, &'a str)> {
        let pod = about["pod_name"].as_str()?;
        let label = |name: &str| {
            about["labels"][name].as_str().or(about["labels"][format!("batch.kubernetes.io/{name}")].as_str())
        };
        let is_own = match (self.kind, label("controller-uid").zip(self.uid.as_deref()), label("job-name")) {
            (Kind::Job, Some((owner, uid)), _) => owner == uid,
            (Kind::Job, None, Some(job)) => job == self.name,
            _ => self.owns_pod(pod),
        };
        let is_here = about["namespace_name"].as_str().is_none_or(|namespace| namespace == self.namespace);
        (is_own && is_here).then(|| (pod, about["container_name"].as_str().unwrap_or_default()))
    }
}

pub fn unwrap_all(events: Vec<Shipped>, job: &Wanted) -> Vec<Output> {
    let mut batches: Vec<(Source, Records)> = Vec::new();
    let mut spans: Vec<(String, usize, usize)> = Vec::new();
    for event in events {
        let envelope = serde_json::from_str::<Value>(&event.message).unwrap_or_default();
        let has_pod = envelope["kubernetes"]["pod_name"].is_string();
        let found =
            if has_pod { job.source_of_envelope(&envelope["kubernetes"]) } else { job.source_of_stream(&event.stream) };
        let Some((pod, container)) = found else { continue };
        let position = spans.iter().position(|(known, ..)| known == pod).unwrap_or_else(|| {
            spans.push((pod.to_owned(), batches.len(), 0));
            spans.len() - 1
        });
        if batches.last().is_none_or(|(last, _)| (last.pod.as_str(), last.container.as_str()) != (pod, container)) {
            let mut source = Source::default();
            (source.job, source.pod, source.container, source.attempt) =
                (job.name.clone(), pod.to_owned(), container.to_owned(), position as u32 + 1);
            batches.push((source, Records::default()));
        }
        spans[position].2 = batches.len() - 1;
        let text = envelope["log"].as_str().unwrap_or(&event.message);
        batches.last_mut().into_iter().for_each(|(_, lines)| {
            lines.push(event.time, format!("{}\n", text.strip_suffix('\n').unwrap_or(text)).as_bytes())
        });
    }
    // Retries come one after another, and need no prefix.
    let mut containers = batches.iter().map(|(source, _)| &source.container).filter(|name| !name.is_empty());
    let has_several = containers.next().is_some_and(|first| containers.any(|other| other != first));
    let interleaved = has_several || spans.windows(2).any(|pair| pair[1].1 < pair[0].2);
    let finish = |(mut source, lines): (Source, Records)| {
        source.interleaved = interleaved;
        Output::new(source, lines)
    };
    batches.into_iter().map(finish).collect()
}
