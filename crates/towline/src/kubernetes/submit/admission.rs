//! Asks the cluster whether it takes a job's pod, so that the job can be fitted to the namespace.
//!
//! An ordinary job costs no request here. Whatever cannot be found out is left for the job itself to meet.

use crate::kubernetes::http::{Api, Failure, Request, request};
use crate::task::lock;
use serde_json::Value;
use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;
use tokio::time::Instant;
use towline_core::lifecycle::admission::{self, Adaptation};
use towline_core::object::{kind, meta};

/// Each refusal names the rules of one policy, and a namespace may have several.
const MOST_TRIALS: usize = 8;
/// How long a namespace's Pod Security level is taken to stay as it is.
const MEMORY: Duration = Duration::from_secs(30);
/// How long the Job controller may take to try a first pod.
const FIRST_POD: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(40);

/// What a dry run of a pod came to.
#[derive(PartialEq)]
pub enum Trial {
    /// The user may not ask, or the server did not say.
    Unasked,
    Passed,
    Refused(String),
}

/// Changes the object until a dry run of its pod passes, or no change helps.
pub async fn fit_by_dry_runs(api: &Api, adaptation: &mut Adaptation, object: &mut Value) -> Trial {
    let mut last = Trial::Unasked;
    for _ in 0..MOST_TRIALS {
        let pods = request::collection(Some(meta(object, "namespace")), "pods");
        let trial = Request::create(pods, &admission::trial_pod(object)).dry_run();
        let has_changed;
        (has_changed, last) = match api.try_once::<Value>(&trial).await {
            Ok((pod, _)) => (adaptation.admitted(object, &pod), Trial::Passed),
            Err(failure) if failure.is_transient() || failure.to_string().contains(" cannot create ") => {
                return Trial::Unasked;
            }
            Err(failure) => (adaptation.refused(object, &failure.to_string()), Trial::Refused(failure.to_string())),
        };
        if !has_changed {
            break;
        }
    }
    last
}

/// The words in which a new Job's first pod was refused; none if it has a pod, or nothing shows in time.
pub async fn first_refusal(api: &Api, job: &Value) -> Result<Option<String>, Failure> {
    let list = |plural| Request::get(request::collection(Some(meta(job, "namespace")), plural)).with("limit", 1);
    let labels = job["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
    let labels: Vec<_> = labels.map(|(key, value)| format!("{key}={}", value.as_str().unwrap_or_default())).collect();
    let pods = list("pods").with("labelSelector", labels.join(","));
    let refusals = format!("involvedObject.uid={},reason=FailedCreate", meta(job, "uid"));
    let events = list("events").with("fieldSelector", refusals);
    let start = Instant::now();
    while start.elapsed() < FIRST_POD {
        let (events, _) = api.try_once::<Value>(&events).await?;
        let (pods, _) = api.try_once::<Value>(&pods).await?;
        if !pods["items"][0].is_null() {
            break;
        }
        if let Some(refusal) = events["items"][0]["message"].as_str() {
            return Ok(Some(refusal.to_owned()));
        }
        tokio::time::sleep(POLL).await;
    }
    Ok(None)
}

/// Remembers which namespaces enforce the `restricted` standard, so that only a first job finds it out.
#[derive(Default)]
pub struct Admission {
    enforcing: Mutex<HashMap<String, (bool, Instant)>>,
}

impl Admission {
    fn enforces(&self, object: &Value) -> Option<bool> {
        let (enforces, since) = *lock(&self.enforcing).get(meta(object, "namespace"))?;
        (since.elapsed() < MEMORY).then_some(enforces)
    }

    /// Fits an object that is about to be created, and says whether the cluster has judged its pod.
    pub async fn prepare(&self, api: &Api, adaptation: &mut Adaptation, object: &mut Value) -> bool {
        if self.enforces(object) == Some(true) {
            adaptation.restrict(object);
        }
        admission::needs_trial(object) && fit_by_dry_runs(api, adaptation, object).await != Trial::Unasked
    }

    /// Whether the Job that was `created` from `object` can never get a pod, while the changed `object` may.
    pub async fn must_replace(
        &self,
        api: &Api,
        adaptation: &mut Adaptation,
        object: &mut Value,
        created: &Value,
        warnings: &[String],
    ) -> bool {
        let is_warned = admission::is_built(object)
            && warnings.iter().any(|warning| admission::cites_restricted(warning))
            && self.enforces(object) != Some(false);
        if kind(object) != "Job" || !(is_warned || admission::needs_trial(object)) {
            return false;
        }
        let before = object.clone();
        // If the object needs a trial, that has already been tried.
        let is_judged =
            !admission::needs_trial(object) && fit_by_dry_runs(api, adaptation, object).await != Trial::Unasked;
        if !is_judged {
            if created["spec"]["suspend"] == true {
                return *object != before;
            }
            match first_refusal(api, created).await {
                Ok(Some(refusal)) if !admission::may_pass(&refusal) => {
                    adaptation.refused(object, &refusal);
                }
                Ok(_) => {}
                Err(failure) => tracing::debug!("the job's first pod was not seen: {failure}"),
            }
        }
        // Only a dry run shows for sure that the standard is merely warned of.
        if is_warned && (is_judged || adaptation.is_restricted()) {
            let finding = (adaptation.is_restricted(), Instant::now());
            lock(&self.enforcing).insert(meta(object, "namespace").to_owned(), finding);
        }
        *object != before
    }
}
