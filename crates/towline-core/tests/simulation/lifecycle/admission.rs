//! A job with helpers, in a namespace with LimitRanges and a security policy that its own container meets.

use fastrand::Rng;
use serde_json::Value;
use towline_core::lifecycle::admission::{Adaptation, trial_pod};
use towline_core::manifest::bundle::Bundle;
use towline_core::render::Context;
use towline_core::syntax::quantity;
use towline_core::{JobOptions, JobSpec};

const MOST_TRIALS: usize = 8;

/// Bounds on one resource, in thousandths of a CPU or in MiB.
struct LimitRange {
    resource: &'static str,
    min: u32,
    max: u32,
    ratio: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Security {
    Open,
    Restricted,
    OpenShift,
}

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    ["initContainers", "containers"].into_iter().filter_map(|list| pod["spec"][list].as_array()).flatten()
}

fn amount(container: &Value, side: &str, resource: &str) -> f64 {
    let scale = if resource == "cpu" { 1000.0 } else { 1.0 };
    (quantity::value(container["resources"][side][resource].as_str().unwrap()).unwrap() * scale).round()
}

impl LimitRange {
    fn refusal(&self, pod: &Value) -> Option<String> {
        let Self { resource, min, max, ratio } = *self;
        let (unit, scale) = if resource == "cpu" { ("m", 1.0) } else { ("Mi", 1_048_576.0) };
        let mut broken = Vec::new();
        for container in containers(pod) {
            let request = amount(container, "requests", resource);
            let limit = amount(container, "limits", resource);
            assert!(request <= limit, "{container}");
            if request < f64::from(min) * scale {
                broken.push(format!("minimum {resource} usage per Container is {min}{unit}, but request is less"));
            }
            if limit > f64::from(max) * scale {
                broken.push(format!("maximum {resource} usage per Container is {max}{unit}, but limit is more"));
            }
            if limit > request * f64::from(ratio) {
                broken.push(format!("{resource} max limit to request ratio per Container is {ratio}, but it is more"));
            }
        }
        (!broken.is_empty()).then(|| format!("pods \"trial\" is forbidden: [{}]", broken.join(", ")))
    }
}

impl Security {
    fn refusal(self, pod: &Value) -> Option<String> {
        let mut contexts = containers(pod).map(|container| &container["securityContext"]);
        let is_confined = |context: &Value| {
            context["allowPrivilegeEscalation"] == false
                && context["capabilities"]["drop"][0] == "ALL"
                && context["runAsUser"].as_u64() > Some(0)
        };
        match self {
            Self::Restricted if !contexts.all(is_confined) => Some("violates PodSecurity \"restricted:latest\"".into()),
            Self::OpenShift => {
                let user = contexts.find_map(|context| context["runAsUser"].as_u64())?;
                Some(format!(".containers[0].runAsUser: Invalid value: {user}: must be in the ranges: [1000, 1999]"))
            }
            _ => None,
        }
    }
}

pub fn case(random: &mut Rng) {
    let own = random.u32(1..2000);
    let is_guaranteed = random.bool();
    let own_limit = if is_guaranteed { own } else { own * 2 };
    let mut ranges = Vec::new();
    for resource in ["cpu", "memory"] {
        if random.bool() {
            let ratio = random.u32(own_limit / own..20);
            ranges.push(LimitRange { resource, min: random.u32(1..=own), max: random.u32(own_limit..5000), ratio });
        }
    }
    let security = [Security::Open, Security::Restricted, Security::OpenShift][random.usize(..3)];
    let spec = JobSpec::new(["work"]).image("app").fetch("out").pod(random.bool()).restricted(random.bool());
    let spec = spec.cpu(format!("{own}m:{own_limit}m")).memory(format!("{own}Mi:{own_limit}Mi"));
    let context = Context { runner: "runner".into(), submission: "submission".into(), ..Context::default() };
    let mut bundle = Bundle::built(&JobOptions::parse(&spec).unwrap(), &context, &[]).unwrap();
    let mut object = bundle.workloads.remove(0).document.object;
    let first = trial_pod(&object);

    let mut adaptation = Adaptation::default();
    for _ in 0..MOST_TRIALS {
        let pod = trial_pod(&object);
        if let Some(refusal) = ranges.iter().find_map(|range| range.refusal(&pod)).or_else(|| security.refusal(&pod)) {
            assert!(adaptation.refused(&mut object, &refusal), "it gave up on: {refusal}");
            continue;
        }
        assert!(!adaptation.admitted(&mut object, &pod), "a pod that passed as it was is changed");
        assert_eq!(pod["spec"]["containers"][0]["resources"], first["spec"]["containers"][0]["resources"]);
        let is_fixed = |container: &Value| container["resources"]["requests"] == container["resources"]["limits"];
        assert_eq!(containers(&pod).all(is_fixed), is_guaranteed);
        let security_of = |pod: &Value| pod["spec"]["containers"][0]["securityContext"].clone();
        assert_eq!(adaptation.notice().is_some(), security_of(&pod) != security_of(&first));
        return;
    }
    panic!("it does not end");
}
