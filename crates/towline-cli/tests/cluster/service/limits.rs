//! Requests that are cheap to send and costly to handle, and namespaces that are slow.

use super::fixture::*;
use crate::support::*;

fn jobs(count: usize) -> Value {
    let job = |number| {
        Namespace::job(&format!("j{number}"), json!({"containers": [Namespace::container("main", "true")]}), json!({}))
    };
    (0..count).map(job).collect()
}

fn variables(count: usize) -> Value {
    (0..count).map(|number| format!("V{number}=value{number}")).collect()
}

#[test]
fn a_submission_that_would_expand_past_a_limit_is_refused_and_queues_nothing() {
    let service = Service::stalled("");
    let mut manifest = jobs(1)[0].take();
    manifest["metadata"]["annotations"] = json!({"a": "{{K}}".repeat(100_000)});
    let template = json!({"manifest": manifest.to_string(), "parameters": {"K": null}});
    service.send(ADMIN, "PUT /templates/wide", template).is(200);
    let mut with_support = jobs(100);
    let support =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"a": "x".repeat(500_000)}});
    with_support.as_array_mut().unwrap().push(support);
    let labels: Value = (0..5000).map(|number| format!("k{number}=v")).collect();

    for (body, words) in [
        (submission(json!({"env": variables(80_000)})), "limit of 8 MiB"),
        (json!({"manifests": jobs(5000), "job": {"env": variables(30_000)}}), "limit of 1000"),
        (json!({"manifests": jobs(1000), "job": {"env": variables(30_000)}}), "limit of 8 MiB"),
        (json!({"template": "wide", "parameters": {"K": "x".repeat(2 << 20)}}), "limit of 8 MiB"),
        (json!({"manifests": with_support}), "limit of 8 MiB"),
        (json!({"manifests": [{"a": vec![json!([]); 300_000]}]}), "in the JSON than the limit"),
        (submission(json!({"label": labels})), "limit of 64 KiB"),
    ] {
        service.send(ADMIN, "POST /jobs", body).refuses(422, words);
    }
    assert_eq!(service.call("GET /jobs").is(200)["jobs"], json!([]));

    service.send(ADMIN, "POST /jobs", submission(json!({"env": variables(30_000)}))).is(201);
    let accepted = service.send(ADMIN, "POST /jobs", json!({"manifests": jobs(1000)})).is(201);
    assert_eq!(accepted["ids"].as_array().unwrap().len(), 1000);
}

#[test]
fn a_large_job_is_created_whole() {
    let ns = Namespace::new();
    let service = Service::on_cluster("", "");
    let ana = service.member("ana", &ns);
    large_inputs::write_variables(&ana, 3000);
    ana.towline("run --env-file vars.env -- env | grep -c =sign").exits(0).prints("3000\n");
}

/// Sends the creation of the namespace's Jobs to a webhook at this port, which is waited for as long as can be.
struct SilentWebhook(String);

impl SilentWebhook {
    fn in_namespace(ns: &Namespace, port: u16, seconds: u32) -> Self {
        ns.create(json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": ns.name},
            "webhooks": [{
                "name": "silent.example.com",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "timeoutSeconds": seconds,
                "clientConfig": {"url": format!("https://127.0.0.1:{port}/")},
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name}},
                "rules": [{"apiGroups": ["batch"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["jobs"]}],
            }],
        }));
        let trial = "create job trial --image a --dry-run=server --request-timeout 2s";
        wait_until("the webhook is in force", || ns.try_kubectl(trial).code != Some(0));
        Self(ns.name.clone())
    }
}

impl Drop for SilentWebhook {
    fn drop(&mut self) {
        kubectl().args(["delete", "validatingwebhookconfiguration", &self.0]).output().ok();
    }
}

#[test]
fn a_namespace_whose_webhook_is_down_holds_up_no_other_and_only_its_jobs_say_so() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    // The first refuses connections, and the second takes longer than the service waits for a reply.
    for (port, seconds, words) in
        [(1, 10, "silent.example.com"), (silent.local_addr().unwrap().port(), 30, "in its namespace")]
    {
        let (broken, healthy) = (Namespace::new(), Namespace::new());
        let _webhook = SilentWebhook::in_namespace(&broken, port, seconds);
        let service = Service::on_cluster("", "");
        let body = json!({"manifests": jobs(25), "namespace": broken.name, "job": {"start-timeout": "25s"}});
        service.send(ADMIN, "POST /jobs", body).is(201);
        let listed = || service.call(&format!("GET /jobs?namespace={}", broken.name)).is(200)["jobs"].take();

        let ben = service.member("ben", &healthy);
        ben.towline("submit --name other -- true").exits(0);
        wait_until("the other job exists", || healthy.has("job/other"));
        assert!(listed().as_array().unwrap().iter().any(|job| job["state"] == "queued"), "it had to wait for all");
        ben.towline("attach other").exits(0).never_says("webhook").never_says(&broken.name).never_says("is down");

        wait_until("all have ended", || listed().as_array().unwrap().iter().all(|job| job["state"] == "failed"));
        for message in texts(listed().as_array().unwrap(), "message") {
            assert!(message.contains(words) || message.contains("silent.example.com"), "{message}");
        }
    }
}

#[test]
fn only_with_insecure_does_it_listen_beyond_loopback_without_tls() {
    let mut operator = User::new();
    operator.set("TOWLINE_ADMIN_TOKEN", ADMIN);
    operator.towline("serve --local --listen 0.0.0.0:0").exits(2).says("--insecure");
    // In a network of its own, which has only loopback, nobody else can reach it.
    let script = "ip link set lo up; towline serve --local --listen 0.0.0.0:8470 --insecure 2>log & \
        until grep -qs 'listening on http://0.0.0.0:8470' log; do kill -0 $! || exit; sleep 0.05; done; \
        export TOWLINE_SERVICE=http://127.0.0.2:8470; \
        TOWLINE_TOKEN=wrong towline list; TOWLINE_TOKEN=$TOWLINE_ADMIN_TOKEN towline run --local -- echo ran; kill $!; wait";
    let ended = Running::start(operator.program("unshare").args(["-rn", "bash", "-c", script])).finish();
    ended.prints("ran\n").says("token is unknown");
}
