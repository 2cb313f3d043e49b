//! Namespaces with quotas, limits, policies and webhooks.

use crate::support::*;

#[test]
fn a_conflict_on_creating_a_job_or_its_secret_is_tried_again() {
    let mut ns = Namespace::new();
    let proxy = Proxy::in_front_of(&mut ns);
    let mut conflicts = vec!["/jobs?", "/secrets?"];
    proxy.rule(move |request| {
        let creates = request.line.starts_with("POST") && !request.line.contains("dryRun");
        let Some(position) = conflicts.iter().position(|path| creates && request.line.contains(path)) else {
            return Action::Pass;
        };
        conflicts.remove(position);
        Action::Refuse(409, "")
    });
    ns.set("TOKEN", "hunter2");
    ns.towline("run --secret TOKEN -- echo $TOKEN").exits(0).prints("hunter2\n");
    let requests = proxy.requests("/secrets?");
    assert_eq!(requests.iter().filter(|request| !request.line.contains("dryRun")).count(), 2);
}

#[test]
fn a_full_quota_is_waited_out_before_anything_is_created() {
    for (limits, flags) in [("pods=0", "--pod"), ("count/jobs.batch=0", ""), ("secrets=0", "--secret TOKEN")] {
        let mut ns = Namespace::new();
        ns.set("TOKEN", "hunter2");
        ns.set_quota(limits);
        let line = format!("run {flags} -- echo ran");
        ns.towline(&format!("run --start-timeout 1s {flags} -- true")).exits(124).says("exceeded quota: team");
        ns.start(&line).await_stderr("(QuotaExceeded)").signal(Signal::INT).finish().exits(130);
        let mut run = ns.start(&line);
        run.await_stderr("(QuotaExceeded)");
        assert!(!ns.has("jobs,pods,secrets"));
        ns.kubectl("delete quota team");
        run.finish().exits(0).prints("ran\n");
    }
}

#[test]
fn finished_jobs_that_fill_a_quota_are_pointed_out_and_can_be_replaced() {
    let ns = Namespace::new();
    ns.set_quota("count/jobs.batch=1");
    ns.towline("run --name first -- true").exits(0);
    ns.towline("run --name first -- echo again").exits(0).prints("again\n");
    let mut run = ns.start("run -- echo ran");
    run.await_stderr("`towline delete --state").await_stderr("--ttl");
    ns.towline("delete first").exits(0);
    run.finish().exits(0).prints("ran\n");
}

#[test]
fn a_request_above_the_whole_quota_is_named_as_such() {
    let ns = Namespace::new();
    ns.set_quota("requests.cpu=100m");
    let excess = "it asks for 200m of requests.cpu, which is more than the whole quota of 100m";
    ns.towline("run --pod --cpu 200m -- true").exits(125).says(excess);
    ns.start("run --cpu 200m -- true").await_stderr(excess).signal(Signal::INT).finish().exits(130);
}

/// An object outside all namespaces, which is deleted when this is dropped.
struct ClusterObject<'a> {
    ns: &'a Namespace,
    kind: &'static str,
}

impl<'a> ClusterObject<'a> {
    /// Creates an admission object with the namespace's name and these fields.
    fn create(ns: &'a Namespace, kind: &'static str, mut object: Value) -> Self {
        object["apiVersion"] = "admissionregistration.k8s.io/v1".into();
        object["kind"] = kind.into();
        object["metadata"] = json!({"name": ns.name});
        ns.create(object);
        Self { ns, kind }
    }
}

impl Drop for ClusterObject<'_> {
    fn drop(&mut self) {
        self.ns.try_kubectl(&format!("delete {} {}", self.kind, self.ns.name));
    }
}

#[test]
fn a_webhook_that_is_down_is_named_and_is_no_outage() {
    let ns = Namespace::new();
    let webhook = json!({
        "name": "down.towline.dev",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": "https://127.0.0.1:1/"},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name}},
        "rules": [{"apiGroups": ["batch"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["jobs"]}],
    });
    let _configuration = ClusterObject::create(&ns, "ValidatingWebhookConfiguration", json!({"webhooks": [webhook]}));
    wait_until("the webhook applies", || ns.try_kubectl("create job a --image a --dry-run=server").code != Some(0));
    let start = Instant::now();
    for mut run in ["run -- true", "run --secret USER -- true"].map(|line| ns.start(line)) {
        run.finish().exits(125).says("the admission webhook down.towline.dev is down").never_says("lost contact");
    }
    assert!(start.elapsed() < Duration::from_secs(40));
    assert!(!ns.has("jobs,secrets"));
}

/// The rights of the smallest Role, and those that files need.
const LEAST_RIGHTS: [&str; 4] = [
    "create,get,list,watch,patch,delete jobs",
    "get,list,watch pods,pods/log,events",
    "create secrets",
    "create,get pods/exec",
];

fn quality_of_service(ns: &Namespace, job: &str) -> Value {
    ns.get(&format!("pods -l job-name={job}"))["items"][0]["status"]["qosClass"].clone()
}

#[test]
fn a_restricted_namespace_needs_no_flag() {
    let ns = Namespace::new();
    ns.set_pod_security("enforce");
    ns.write("items", "one\ntwo\n");
    let runs = ["--name plain", "--pod", "--pod --secret USER"].map(|flags| ns.start(&format!("run {flags} -- id -u")));
    for mut run in runs {
        run.finish().exits(0).prints("65534\n").says("enforces the restricted").never_says("would violate");
    }
    let script = "cat items >/out/copy; echo $TOWLINE_ITEM >>/out/copy";
    ns.towline(&format!("run --send items --each items --fetch /out -- {script}")).exits(0);
    assert_eq!(ns.read("out/1/copy"), "one\ntwo\ntwo\n");
    ns.towline("run --user 1234 -- id -u").exits(0).prints("1234\n").never_says("65534");
    ns.towline("rerun plain").exits(0).prints("65534\n");
    ns.towline("run --cap-add SYS_ADMIN -- true").exits(125).says("SYS_ADMIN");
}

#[test]
fn a_manifest_is_restricted_only_on_request() {
    let ns = Namespace::new();
    ns.set_pod_security("enforce");
    let job = Namespace::job("own", json!({"containers": [Namespace::container("main", "id -u")]}), json!({}));
    ns.write("job.json", job.to_string());
    ns.towline("run -f job.json").exits(125).says("pass --restricted");
    ns.towline("run -f job.json --restricted").exits(0).prints("65534\n");
}

#[test]
fn a_namespace_that_only_warns_changes_nothing() {
    let mut ns = Namespace::new();
    ns.set_pod_security("warn");
    ns.towline("run -- id -u").exits(0).prints("0\n").says("would violate");
    ns.restrict(&LEAST_RIGHTS);
    ns.towline("run -- id -u").exits(0).prints("0\n").says("would violate");
}

#[test]
fn the_helpers_fit_a_limit_range_a_quota_and_pod_security_with_any_rights() {
    let mut ns = Namespace::new();
    let container = json!({
        "type": "Container",
        "min": {"cpu": "50m", "memory": "32Mi"},
        "max": {"cpu": "500m", "memory": "128Mi"},
        "maxLimitRequestRatio": {"cpu": "2", "memory": "1500m"},
    });
    ns.set_limits(json!([container]));
    ns.set_pod_security("enforce");
    ns.set_quota("limits.cpu=2,limits.memory=1Gi");
    let run = |ns: &Namespace, name: &str| {
        ns.towline(&format!("run --name {name} --cpu 100m:200m --memory 64Mi --fetch /out:{name} -- id -u >/out/user"))
            .exits(0);
        assert_eq!(ns.read(&format!("{name}/user")), "65534\n");
    };
    run(&ns, "admin");
    ns.restrict(&LEAST_RIGHTS);
    run(&ns, "member");
    assert_eq!(ns.kubectl("get jobs -o name"), "job.batch/admin\njob.batch/member\n");
}

#[test]
fn the_helpers_make_do_with_what_a_small_quota_leaves() {
    let ns = Namespace::new();
    ns.set_quota("limits.cpu=500m,limits.memory=200Mi");
    ns.towline("run --start-timeout 1m --cpu 100m:300m --memory 100Mi --fetch /out -- touch /out/a").exits(0);
}

#[test]
fn a_guaranteed_pod_stays_so() {
    let ns = Namespace::new();
    ns.towline("run --name stated --cpu 100m:100m --memory 64Mi --fetch /out:a -- touch /out/a").exits(0);
    assert_eq!(quality_of_service(&ns, "stated"), "Guaranteed");
    ns.set_limits(json!([{"type": "Container", "default": {"cpu": "100m", "memory": "64Mi"}}]));
    ns.towline("run --name defaulted --fetch /out:b -- touch /out/a").exits(0);
    assert_eq!(quality_of_service(&ns, "defaulted"), "Guaranteed");
}
