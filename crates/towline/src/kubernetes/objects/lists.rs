//! The list requests that select a job, its pods and its warnings.

use crate::kubernetes::http::{Request, request};
use towline_core::status::Kind;
use towline_core::tracker::{JobRef, Tracker};

/// `narrower` is empty, or further field selectors that each start with a comma.
pub fn warnings(namespace: Option<&str>, narrower: &str) -> Request {
    Request::get(request::collection(namespace, "events")).with("fieldSelector", format!("type=Warning{narrower}"))
}

pub fn named(job: &JobRef) -> Request {
    let list = Request::get(request::collection(Some(&job.namespace), request::plural(job.kind)));
    list.with("fieldSelector", format!("metadata.name={}", job.name))
}

/// The list that has the job's pods and few others, by the Job's own `selector` where that is known.
pub fn pods(job: &JobRef, selector: Option<&str>) -> Request {
    if job.kind == Kind::Pod {
        return named(job);
    }
    let selector = selector.map_or_else(|| format!("controller-uid={}", job.uid), str::to_owned);
    Request::get(request::collection(Some(&job.namespace), "pods")).with("labelSelector", selector)
}

pub fn pods_of(tracker: &Tracker) -> Request {
    pods(tracker.subject(), tracker.job().map(|job| job.selector.as_str()))
}
