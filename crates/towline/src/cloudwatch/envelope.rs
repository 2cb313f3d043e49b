//! Tells which shipped lines are a job's, and takes them out of Container Insights' envelope.

use jiff::Timestamp;
use serde_json::Value;
use std::collections::HashMap;
use towline_core::output::{Output, Records, Source};
use towline_core::status::Kind;

/// Kubernetes cuts a Job's name to this before it adds a pod's suffix.
const LONGEST_STEM: usize = 58;

/// One event of a log group.
pub struct LogEvent {
    pub stream: String,
    pub time: Timestamp,
    pub message: String,
}

/// The job whose lines are wanted.
pub struct Wanted {
    pub name: String,
    pub namespace: String,
    pub kind: Kind,
    /// Known if the cluster or the store has the job. It keeps out earlier jobs of the same name.
    pub uid: Option<String>,
    /// Known if the store has the job.
    pub is_array: Option<bool>,
}

/// A pod's name without its random suffix.
fn stem_of(pod: &str) -> Option<&str> {
    let (stem, suffix) = pod.split_at_checked(pod.len().checked_sub(5)?)?;
    suffix.chars().all(|c| c.is_ascii_alphanumeric()).then_some(stem)
}

impl Wanted {
    /// The task of a pod that is named `JOB-INDEX-xxxxx`. A long name is cut to make room for the index.
    fn index_of(&self, pod: &str) -> Option<u32> {
        let (name, index) = stem_of(pod)?.strip_suffix('-')?.rsplit_once('-')?;
        let room = LONGEST_STEM.checked_sub(index.len() + "--".len())?;
        let is_own = self.kind == Kind::Job && name == self.name.get(..room).unwrap_or(&self.name);
        index.parse().ok().filter(|_| is_own && self.is_array != Some(false))
    }

    fn owns_pod(&self, pod: &str) -> bool {
        let stem = format!("{}-", self.name);
        match self.kind {
            Kind::Pod => pod == self.name,
            _ if self.index_of(pod).is_some() => true,
            _ => self.is_array != Some(true) && stem_of(pod) == Some(stem.get(..LONGEST_STEM).unwrap_or(&stem)),
        }
    }

    fn source_of<'a>(&self, event: &'a LogEvent, envelope: &'a Value) -> Option<(&'a str, &'a str)> {
        let about = &envelope["kubernetes"];
        if about["pod_name"].is_string() {
            self.source_of_envelope(about)
        } else {
            self.source_of_stream(&event.stream)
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

pub fn unwrap_all(events: Vec<LogEvent>, job: &Wanted) -> Vec<Output> {
    let mut batches: Vec<(Source, Records)> = Vec::new();
    let mut spans: Vec<(String, usize, usize)> = Vec::new();
    let mut attempts: HashMap<Option<u32>, u32> = HashMap::new();
    let mut attempt_of_pod = Vec::new();
    let envelope_of = |event: &LogEvent| serde_json::from_str::<Value>(&event.message).unwrap_or_default();
    // The pod `train-2-xxxxx` may be task 2 of `train`, or the pod of `train-2`. A pod `train-xxxxx` settles it.
    let has_plain_pod = job.is_array.is_none()
        && events.iter().any(|event| {
            let envelope = envelope_of(event);
            job.source_of(event, &envelope).is_some_and(|(pod, _)| job.index_of(pod).is_none())
        });
    for event in events {
        let envelope = envelope_of(&event);
        let Some((pod, container)) = job.source_of(&event, &envelope) else { continue };
        let index = job.index_of(pod);
        if has_plain_pod && index.is_some() {
            continue;
        }
        let position = spans.iter().position(|(known, ..)| known == pod).unwrap_or_else(|| {
            let attempt = attempts.entry(index).or_default();
            *attempt += 1;
            attempt_of_pod.push(*attempt);
            spans.push((pod.to_owned(), batches.len(), 0));
            spans.len() - 1
        });
        if batches.last().is_none_or(|(last, _)| (last.pod.as_str(), last.container.as_str()) != (pod, container)) {
            let mut source = Source::default();
            source.job = job.name.clone();
            source.pod = pod.to_owned();
            source.container = container.to_owned();
            source.attempt = attempt_of_pod[position];
            source.index = index;
            batches.push((source, Records::default()));
        }
        spans[position].2 = batches.len() - 1;
        let text = envelope["log"].as_str().unwrap_or(&event.message);
        if let Some((_, lines)) = batches.last_mut() {
            lines.push(event.time, format!("{}\n", text.strip_suffix('\n').unwrap_or(text)).as_bytes());
        }
    }
    // Retries come one after another, and need no prefix.
    let mut containers = batches.iter().map(|(source, _)| &source.container).filter(|name| !name.is_empty());
    let has_several = containers.next().is_some_and(|first| containers.any(|other| other != first));
    let has_tasks = attempts.keys().any(Option::is_some);
    let interleaved = has_several || has_tasks || spans.windows(2).any(|pair| pair[1].1 < pair[0].2);
    let finish = |(mut source, lines): (Source, Records)| {
        source.interleaved = interleaved;
        Output::new(source, lines)
    };
    batches.into_iter().map(finish).collect()
}
