//! Describes a job's latest Kubernetes Events for people.

use crate::kubernetes::http::{Api, Failure, Request, request};
use jiff::Timestamp;
use std::time::Duration;
use towline_core::status::{JobStatus, Kind};
use towline_core::syntax::duration;
use towline_core::view::{ApiEvent, EventView};

const RECENT_PODS: usize = 3;
const RECENT_EVENTS: usize = 10;

fn last<T>(items: &[T], count: usize) -> &[T] {
    &items[items.len().saturating_sub(count)..]
}

pub async fn recent_events(api: &Api, status: &JobStatus) -> Result<Vec<String>, Failure> {
    let mut selectors = vec![format!("involvedObject.uid={}", status.uid)];
    if status.kind == Kind::Job {
        for attempt in last(&status.attempts, RECENT_PODS) {
            selectors.push(format!("involvedObject.kind=Pod,involvedObject.name={}", attempt.pod));
        }
    }
    let mut events = Vec::new();
    for selector in selectors {
        let list = Request::get(request::collection(Some(&status.namespace), "events")).with("fieldSelector", selector);
        let (listed, _) = api.list::<ApiEvent, EventView>(&list, true).await?;
        events.extend(listed);
    }
    events.sort_by_key(|event| event.last);
    Ok(last(&events, RECENT_EVENTS).iter().map(describe).collect())
}

fn describe(event: &EventView) -> String {
    let seconds = Timestamp::now().duration_since(event.last).as_secs().max(0);
    let age = duration::brief(Duration::from_secs(seconds as u64));
    format!("{age} ago  {}  {}: {}", event.object, event.reason, event.message.replace(char::is_control, " "))
}
