//! The commands work through the service as they do without it.

use super::fixture::*;
use crate::support::*;

#[test]
fn a_user_with_no_kubeconfig_runs_a_job_and_reads_it_after_it_is_gone() {
    let (ns, service) = (Namespace::new(), Service::on_cluster("", ""));
    let mut ana = service.member("ana", &ns);
    ana.set("PASSWORD", "hunter2");
    let script = r#"echo $MODE $PASSWORD | tr a-z A-Z; printf 'a\377\n'; exit 7"#;
    let ended = ana.towline(&format!("run --name first --ttl 0 -l team=ml -e MODE=fast --secret PASSWORD -- {script}"));
    assert_eq!(ended.exits(7).never_says("Suspended").bytes, b"FAST HUNTER2\na\xff\n");
    wait_until("its TTL has taken it", || !ns.has("job/first"));

    let job = ana.show("first");
    assert_eq!((&job["submitter"], &job["exitCode"], &job["namespace"]), (&json!("ana"), &json!(7), &json!(ns.name)));
    assert_eq!(texts(job["history"].as_array().unwrap(), "state"), ["queued", "pending", "running", "failed"]);
    assert_eq!(ana.show(job["id"].as_str().unwrap())["uid"], job["uid"]);
    ana.towline("logs first --tail 1 -o json").exits(0).prints_part(r#""bytes":"Yf8=""#);
    ana.towline("attach first").exits(7).prints_part("FAST");
    ana.towline("wait -l team=ml").exits(7);
    let events = texts(&ana.towline("events first -o json").exits(0).json_lines(), "type");
    assert_eq!((events[0].as_str(), events.last().unwrap().as_str()), ("towline.job.queued", "towline.job.failed"));
    ana.towline("doctor").exits(0).prints_part("you are ana");

    ana.towline("rerun first").exits(2).says("-e MODE=VALUE").says("--secret PASSWORD");
    ana.towline("rerun first --name second --ttl 1h -e MODE=slow --secret PASSWORD")
        .exits(7)
        .prints_part("SLOW HUNTER2");
    ana.towline("rerun second --name third").exits(7).prints_part("SLOW HUNTER2");
    service.member("bob", &ns).towline("rerun second -- env").exits(2).says("--secret PASSWORD");

    ana.towline("delete second").exits(0);
    wait_until("it is gone", || !ns.has("job/second"));
    ana.towline("list -o name").exits(0).prints("first\nthird\n");
    ana.towline("logs second").exits(0).prints_part("SLOW").says("has been deleted");
    ana.towline("delete second --purge").exits(0);
    ana.towline("show second").exits(1).says("the service has no job");
}

#[test]
fn ctrl_c_cancels_and_a_job_that_cannot_start_is_removed_with_nobody_attached() {
    let (ns, service) = (Namespace::new(), Service::on_cluster("", ""));
    let ana = service.member("ana", &ns);
    let mut run =
        ana.start("run --name long --grace 1m -- trap 'echo leaving; exit 0' TERM; echo started; sleep 600 & wait");
    run.await_stdout("started").signal(Signal::INT).finish().exits(130).prints("started\nleaving\n");
    assert!(!ns.has("job/long") && ana.show("long")["state"] == "cancelled");

    ana.towline("submit --name broken --image no-such-image:1 --pull Never").exits(0).prints("broken\n");
    wait_until("the service gives up", || ana.show("broken")["state"] == "failed");
    ana.towline("wait broken").exits(125).says("ImageUnavailable");
    ana.towline("run -n elsewhere -- true").exits(125).says("may not use the namespace");
    service.user(ADMIN).towline("run -n no-such-namespace -- true").exits(125).says("there is no namespace");
}

#[test]
fn manifests_bring_only_new_objects_which_go_with_their_job() {
    let (mut ns, mut service) = (Namespace::new(), Service::new("", ""));
    // The rights that the manual asks for, in this namespace alone.
    let rights = ["create,get,list,watch,patch,delete jobs", "get,list,watch pods,pods/log,events"];
    ns.restrict(&[rights[0], rights[1], "create,get,patch secrets,configmaps"]);
    service.operator.set("KUBECONFIG", ns.path("limited.kubeconfig"));
    service.start();
    let ana = service.member("ana", &ns);
    let write = |kind: &str, name: &str, value: &str| {
        let (field, source) = if kind == "Secret" { ("stringData", "secretRef") } else { ("data", "configMapRef") };
        let mut container = Namespace::container("main", "echo $WORD");
        container["envFrom"] = json!([{source: {"name": name}}]);
        let support = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, field: {"WORD": value}});
        ana.write(
            "all.json",
            format!("{support}{}", Namespace::job("reader", json!({"containers": [container]}), json!({}))),
        );
    };
    for word in ["first", "second", "second"] {
        write("ConfigMap", "words", word);
        ana.towline("run -f all.json").exits(0).prints(&format!("{word}\n"));
    }
    let owners = texts(ns.get("configmap/words")["metadata"]["ownerReferences"].as_array().unwrap(), "uid");
    assert_eq!(json!(owners.last()), ana.show("reader")["uid"]);
    ana.towline("list -o name").prints("reader\n");

    ns.kubectl("create secret generic theirs --from-literal WORD=hunter2");
    write("Secret", "theirs", "mine");
    let checked = ana.towline("run -f all.json --dry-run=server").exits(0).prints_part("(hidden)").stdout;
    assert!(!checked.contains("aHVudGVyMg"));
    ana.towline("run -f all.json").exits(125).prints("").says("may bring only new objects");
    assert_eq!(ns.get("secret/theirs")["data"]["WORD"], "aHVudGVyMg==");
    assert_pods_started(&ns, 3);
}

#[test]
fn kinds_that_the_policy_allows_are_created_with_their_job() {
    let (ns, service) = (Namespace::missing(), Service::on_cluster("", "policy.kinds = ['Namespace', 'Service']"));
    let ana = service.member("ana", &ns);
    let headless =
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "peers"}, "spec": {"clusterIP": "None"}});
    let job = Namespace::job("peer", json!({"containers": [Namespace::container("main", "echo up")]}), json!({}));
    ana.write("all.json", format!("{headless}{job}"));
    ana.towline("run -f all.json --create-namespace").exits(0).prints("up\n");
    assert_eq!(ns.get("service/peers")["metadata"]["ownerReferences"][0]["uid"], ana.show("peer")["uid"]);
    ana.towline("run --create-namespace -- true").exits(0);
}

#[test]
fn bare_pods_cronjobs_and_sidecars_work_and_copies_pass_the_policy() {
    let (ns, service) = (Namespace::new(), Service::on_cluster("", ""));
    let ana = service.member("ana", &ns);
    ana.towline("run --pod --name bare -- echo alone").exits(0).prints("alone\n");
    ana.towline("rerun pod/bare").exits(0).prints("alone\n");

    let cron_job = |name: &str, pod: Value| {
        let job = Namespace::job(name, pod, json!({}));
        let spec = json!({"schedule": "0 0 1 1 *", "suspend": true, "jobTemplate": {"spec": job["spec"]}});
        ns.create(json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": name}, "spec": spec}));
    };
    let containers =
        json!([Namespace::container("main", "echo nightly; exit 3"), Namespace::container("proxy", "sleep 600")]);
    cron_job("nightly", json!({"containers": containers}));
    cron_job("nosy", json!({"containers": [containers[0]], "hostPID": true}));
    ana.towline("run --from cronjob/nightly --container main --sidecars stop --raw").exits(3).prints("nightly\n");
    ana.towline("run --from cronjob/nosy").exits(125).says("hostPID");
    ana.towline("submit --name admitted --kueue batch -- true").exits(0);
    wait_until("Kueue may have it", || {
        ns.kubectl("get jobs -l kueue.x-k8s.io/queue-name=batch -o name").contains("admitted")
    });
    assert_eq!(ns.get("job/admitted")["spec"]["suspend"], true);
    ana.towline("cancel admitted").exits(0);
    ana.towline("submit --from cronjob/missing").exits(1).says("there is no cronjob/missing");
}

#[test]
fn names_and_keys_are_settled_among_the_queued_jobs() {
    let service = Service::stalled("");
    let user = service.user(ADMIN);
    let starts: Vec<_> = (0..6).map(|_| user.start("submit --key nightly -o json -- true")).collect();
    let mut ids: Vec<_> = starts.into_iter().map(|mut start| start.finish().exits(0).json()["id"].clone()).collect();
    ids.dedup();
    assert_eq!(ids.len(), 1);

    user.towline("submit --name once -- true").exits(0);
    user.towline("run --name once -- true").exits(125).says("AlreadyRunning");
    user.towline("submit --name once --if-exists attach -- true").exits(0).prints("once\n");
    user.towline("submit --name once --if-exists attach -- false").exits(1).says("not the same work");
    user.towline("submit --name once --if-exists rename -- true").exits(0).prints_part("once-").says("still active");
    user.towline("cancel once").exits(0);
    user.towline("wait once").exits(125).says("cancelled");
    user.towline("submit --name once -- true").exits(0);
    assert_eq!(service.call("GET /queue").is(200)["queued"], 3);
}

#[test]
fn a_service_that_is_not_there_is_told_apart_from_a_refusal() {
    let service = Service::stalled("");
    service.user("wrong").towline("run -- true").exits(125).says("the token is unknown");
    service.user("").towline("list").exits(1).says("TOWLINE_TOKEN");
    let user = service.user(ADMIN);
    user.towline("run --service http://127.0.0.1:1 -- true").exits(125).says("connection refused");
    user.towline("list --service nonsense").exits(2).says("--service takes a URL");
    user.towline("run --cluster mars -- true").exits(2).says("its clusters are: down");
    user.towline("run --priority 101 -- true").exits(2).says("0 to 100");
    assert!(!user.towline("config").exits(0).stdout.contains(ADMIN));
    user.write("towline.toml", "service = 'http://127.0.0.1:1'");
    user.towline("list").exits(2).says("may not set service");
}

#[test]
fn what_the_cluster_finds_wrong_at_dispatch_is_invalid() {
    let (ns, service) = (Namespace::new(), Service::on_cluster("", ""));
    let user = service.member("ana", &ns);
    let pod = json!({"containers": [Namespace::container("Not_A_Name", "true")]});
    user.write("job.json", Namespace::job("wrong", pod, json!({})).to_string());
    assert_eq!(user.towline("run -f job.json -o json").exits(125).result()["reason"], "Invalid");
}

#[test]
fn a_database_that_is_not_there_is_named_with_its_cause() {
    let service = Service::new("--database", "");
    let line = "serve --local --listen localhost:0 --database postgres://towline@127.0.0.1:1/none";
    service.operator.towline(line).exits(1).says("onnection refused");
}
