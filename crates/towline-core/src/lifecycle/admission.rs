//! Fits what Towline adds to a job to a namespace's policies, going by the cluster's answers about its pod.
//!
//! A refusal states the rule that was broken. So the driver needs no right to read the namespace or its
//! LimitRanges, and a rule that is only warned of changes nothing.

use crate::marks;
use crate::object::{containers_in, meta, template_of};
use crate::quota::Shortage;
use crate::render::helpers::{self, Constraints};
use crate::render::restricted::{self, NOBODY};
use crate::syntax::quantity;
use serde_json::{Value, json};

/// How the notice starts that a job was made to meet the `restricted` standard.
pub const RESTRICTED_NOTICE: &str = "the namespace enforces the restricted Pod Security Standard";

/// Whether Towline built the Job or Pod from options. A user's own manifest keeps its security settings.
pub fn is_built(object: &Value) -> bool {
    object["metadata"]["labels"][marks::RUNNER].is_string()
}

/// Whether the pod has something of Towline's choosing that a namespace may refuse without a warning.
pub fn needs_trial(object: &Value) -> bool {
    containers_in(&template_of(object)["spec"])
        .any(|container| helpers::is_helper(container) || container["securityContext"]["runAsUser"] == NOBODY)
}

/// Whether a refusal, or a warning on a Job's creation, is about the `restricted` standard.
pub fn cites_restricted(message: &str) -> bool {
    message.contains("PodSecurity \"restricted")
}

/// Whether a Job that has no pod, and whose pod was refused in these words, may yet get one.
pub fn may_pass(refusal: &str) -> bool {
    Shortage::parse(refusal).is_some_and(|shortage| shortage.may_pass())
}

/// A Pod like those of this Job or Pod, to ask the server about in a dry run.
pub fn trial_pod(object: &Value) -> Value {
    let template = template_of(object);
    let metadata = json!({
        "generateName": "towline-trial-",
        "namespace": meta(object, "namespace"),
        "labels": template["metadata"]["labels"],
        "annotations": template["metadata"]["annotations"],
    });
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]})
}

/// The quantity that follows `phrase` in a LimitRange's refusal.
fn stated(refusal: &str, phrase: &str) -> Option<f64> {
    let (_, rest) = refusal.split_once(phrase)?;
    quantity::value(rest.split([',', ' ', ']']).next()?.trim_end_matches('.'))
}

/// Adds the bounds that a refusal states. They only ever get narrower, so the tries come to an end.
fn narrow(constraints: &mut Constraints, refusal: &str) {
    constraints.is_tight |= Shortage::parse(refusal).is_some_and(|shortage| shortage.is_of_compute());
    for (name, range) in [("cpu", &mut constraints.cpu), ("memory", &mut constraints.memory)] {
        if let Some(min) = stated(refusal, &format!("minimum {name} usage per Container is ")) {
            range.min = Some(range.min.map_or(min, |known| known.max(min)));
        }
        if let Some(max) = stated(refusal, &format!("maximum {name} usage per Container is ")) {
            range.max = Some(range.max.map_or(max, |known| known.min(max)));
        }
        for scope in ["Container", "Pod"] {
            if let Some(ratio) = stated(refusal, &format!("{name} max limit to request ratio per {scope} is ")) {
                range.ratio = Some(range.ratio.map_or(ratio, |known| known.min(ratio)));
            }
        }
        constraints.is_tight |= refusal.contains(&format!("maximum {name} usage per Pod is "));
    }
}

/// The changes to one Job or Pod. Each method that returns a `bool` says whether it changed the object.
#[derive(Debug, Default)]
pub struct Adaptation {
    constraints: Constraints,
    is_restricted: bool,
    chose_user: bool,
    cluster_chooses_user: bool,
}

impl Adaptation {
    /// Makes a job that Towline built meet the `restricted` standard.
    pub fn restrict(&mut self, object: &mut Value) -> bool {
        if self.is_restricted || !is_built(object) {
            return false;
        }
        let before = object.clone();
        self.chose_user = restricted::restrict(object);
        self.is_restricted = *object != before;
        self.is_restricted
    }

    /// Whether it has made the job meet the `restricted` standard.
    pub fn is_restricted(&self) -> bool {
        self.is_restricted
    }

    /// Takes in the words in which the pod was refused.
    pub fn refused(&mut self, object: &mut Value, refusal: &str) -> bool {
        if cites_restricted(refusal) {
            return self.restrict(object);
        }
        let before = object.clone();
        // OpenShift takes only the users of the namespace's range, and picks one itself.
        if refusal.contains(&format!("runAsUser: Invalid value: {NOBODY}: must be")) {
            restricted::leave_user_to_cluster(object);
            self.cluster_chooses_user = true;
        }
        let mut constraints = self.constraints;
        narrow(&mut constraints, refusal);
        self.constrain(object, constraints);
        *object != before
    }

    /// Takes in the Pod as the cluster would create it, with its defaults and the changes of its webhooks.
    pub fn admitted(&mut self, object: &mut Value, pod: &Value) -> bool {
        let before = object.clone();
        let is_guaranteed_by_defaults =
            helpers::is_guaranteed(&pod["spec"]) && !helpers::is_guaranteed(&template_of(object)["spec"]);
        let is_guaranteed = self.constraints.is_guaranteed || is_guaranteed_by_defaults;
        self.constrain(object, Constraints { is_guaranteed, ..self.constraints });
        *object != before
    }

    fn constrain(&mut self, object: &mut Value, constraints: Constraints) {
        if constraints != self.constraints {
            self.constraints = constraints;
            helpers::set_resources(object, &constraints);
        }
    }

    /// What the user should know of the changes.
    pub fn notice(&self) -> Option<String> {
        if self.cluster_chooses_user {
            return Some(format!(
                "the cluster refuses the user {NOBODY}, so the job runs as one that the cluster chooses"
            ));
        }
        if !self.is_restricted {
            return None;
        }
        let user =
            if self.chose_user { format!(", as user {NOBODY}; choose another with --user") } else { String::new() };
        Some(format!("{RESTRICTED_NOTICE}, so the job runs with --restricted{user}"))
    }
}
