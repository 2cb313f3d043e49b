//! The order of the queue, its caps, and what it keeps.

use super::fixture::*;
use crate::support::*;

#[test]
fn higher_priority_goes_first_and_then_the_older_within_the_cap() {
    let mut service = Service::local("caps.per-cluster = 0");
    let (user, order) = (service.local_user(), service.operator.path("order"));
    for (name, priority) in [("old", 0), ("mid", 50), ("new", 0), ("top", 100), ("dropped", 70)] {
        let script = format!("echo in {name} >>{0}; sleep 0.2; echo out >>{0}", order.display());
        user.towline(&format!("submit --name {name} --priority {priority} -l all=yes -- {script}")).exits(0);
    }
    user.towline("cancel dropped").exits(0);
    let positions = ["top", "mid", "old", "new"].map(|name| user.show(name)["position"].clone());
    assert_eq!(positions, [1, 2, 3, 4]);
    user.towline("show old").prints_part("Position:");
    assert_eq!(
        texts(service.call("GET /queue").is(200)["lanes"][0]["next"].as_array().unwrap(), "name"),
        ["top", "mid", "old", "new"]
    );
    user.towline("run --start-timeout 1s -- true").exits(124).says("StartTimeout");

    service.restart_with("caps.per-namespace = 1");
    user.towline("wait top mid old new").exits(0);
    assert_eq!(service.operator.read("order"), "in top\nout\nin mid\nout\nin old\nout\nin new\nout\n");
}

#[test]
fn queued_values_are_encrypted_and_survive_a_crash() {
    let mut service = Service::local("caps.per-cluster = 0");
    let mut user = service.local_user();
    let token = service.token("ana", "read", &[]);
    user.set("PASSWORD", "hunter2-secret");
    user.towline("submit --name kept -e MODE=plain-value --secret PASSWORD -- echo $MODE $PASSWORD | tr a-z A-Z")
        .exits(0);
    assert!(service.operator.store_holds("kept"));
    let is_clean = |service: &Service| {
        !["hunter2-secret", "plain-value", ADMIN, &token].iter().any(|text| service.operator.store_holds(text))
    };
    assert!(is_clean(&service));
    service.restart_with("");
    user.towline("attach kept").exits(0).prints("PLAIN-VALUE HUNTER2-SECRET\n");
    assert!(is_clean(&service));

    service.kill();
    service.operator.set("TOWLINE_ENCRYPTION_KEY", "YW5vdGhlciBrZXkgb2YgdGhpcnR5LXR3byBieXRlcyE=");
    service.operator.towline("serve --listen 127.0.0.1:0").exits(1).says("another encryption key");
}

#[test]
fn an_idempotency_key_is_scoped_to_its_token_and_bound_to_its_body() {
    let mut service = Service::stalled("");
    let other = service.token("ana", "submit", &[]);
    let post = |service: &Service, token: &str, options: Value| {
        let headers = [format!("Authorization: Bearer {token}"), "Idempotency-Key: k1".to_owned()];
        service.request("POST /jobs", &headers, &submission(options).to_string())
    };
    let first = post(&service, ADMIN, json!({"name": "once"})).is(201);
    service.restart_with("");
    let again = post(&service, ADMIN, json!({"name": "once"})).is(201);
    assert_eq!((&again["created"], &again["jobs"][0]["id"]), (&first["ids"], &first["ids"][0]));
    post(&service, ADMIN, json!({"name": "twice"})).refuses(422, "used for another submission");
    let racing: Vec<_> = std::thread::scope(|scope| {
        let racers: Vec<_> =
            (0..8).map(|_| scope.spawn(|| post(&service, &other, json!({})).is(201)["ids"].clone())).collect();
        racers.into_iter().map(|racer| racer.join().unwrap()).collect()
    });
    assert!(racing.iter().all(|ids| *ids == racing[0] && *ids != first["ids"]));
    assert_eq!(service.call("GET /queue").is(200)["queued"], 2);
}

#[test]
fn a_job_goes_only_to_a_cluster_with_a_node_that_fits_it() {
    let (ns, second) = (Namespace::new(), needed("TOWLINE_TEST_SECOND_KUBECONFIG"));
    let label = format!("{}=yes", ns.name);
    ns.kubectl(&format!("label nodes --all {label}"));
    let mut service = Service::new("", "caps.per-cluster = 0");
    let clusters =
        format!("[clusters.a]\nkubeconfig = '{second}'\n[clusters.b]\nkubeconfig = '{}'", admin_kubeconfig());
    service.operator.configure(&clusters);
    service.start();
    wait_until("both are known", || service.call("GET /clusters").text.matches(r#""up":true"#).count() == 2);
    let ana = service.member("ana", &ns);
    let submit = |flags: &str| ana.towline(&format!("submit -o json {flags} -- true")).exits(0);
    let choosy = submit(&format!("--key once --node-selector {label}")).says("no node of a fits").json();
    assert_eq!((&choosy["cluster"], &submit("--key once").json()["id"]), (&json!("b"), &choosy["id"]));
    for left_open in ["", "--cpu 999"] {
        assert_eq!(submit(left_open).never_says("picked").json()["cluster"].as_str().unwrap_or_default(), "");
    }
}

#[test]
fn a_cluster_that_is_down_keeps_its_jobs_and_holds_up_no_other() {
    let (ns, second) = (Namespace::new(), needed("TOWLINE_TEST_SECOND_KUBECONFIG"));
    ns.kubectl(&format!("--kubeconfig {second} create namespace {}", ns.name));
    let mut service = Service::new("", "");
    let proxy = Proxy::in_front_of(&mut service.operator);
    proxy.go_down();
    service.operator.configure(&format!(
        "[clusters.eu]\ncontext = 'proxied'\nregion = 'europe'\n[clusters.us]\nkubeconfig = '{second}'\nregion = 'america'"
    ));
    let service = service.started();
    let ana = service.member("ana", &ns);
    ana.towline("submit --name waits --cluster europe --priority 100 -- echo late").exits(0);
    assert_eq!(ana.towline("run --name there --cluster us -o json -- true").exits(0).result()["region"], "america");
    assert_eq!(ana.towline("run --name anywhere -o json -- true").exits(0).result()["cluster"], "us");
    let waiting = ana.show("waits");
    assert_eq!(
        (&waiting["state"], &waiting["reason"], &waiting["position"]),
        (&json!("queued"), &json!("Unreachable"), &json!(1))
    );
    ana.towline("doctor").exits(1).prints_part("FAILED");
    assert_eq!(["eu", "us"].map(|name| service.metric(&format!("cluster_up{{cluster=\"{name}\"}}"))), [0.0, 1.0]);

    proxy.come_back();
    ana.towline("attach waits").exits(0).prints("late\n");
    assert!(ns.has("job/waits") && !ns.has("job/there"));
    ana.towline("list --all-clusters -o name").prints("waits\nthere\nanywhere\n");
    ana.towline("list --cluster america -o name").prints("there\nanywhere\n");
    ns.kubectl(&format!("--kubeconfig {second} delete namespace {} --wait=false", ns.name));
}

#[test]
fn a_copy_keeps_the_cluster_and_priority_of_its_source() {
    let mut service = Service::new("--kubeconfig down", "");
    service.operator.configure("[clusters.a]\ncontext = 'down'\n[clusters.b]\ncontext = 'down'");
    service.start();
    let user = service.user(ADMIN);
    user.towline("submit --name first --cluster b --priority 70 -- true").exits(0);
    user.towline("submit --from job/first --name same").exits(0);
    user.towline("submit --from job/first --name lower --priority 5").exits(0);
    assert_eq!(["same", "lower"].map(|name| user.show(name)["priority"].clone()), [70, 5]);
    assert_eq!(service.metric("jobs_queued{target=\"b\"}"), 3.0);
    user.towline("run --dry-run=server -- true").exits(125).says("no cluster is up").never_says("trying again");
}
