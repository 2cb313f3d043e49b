use crate::support::*;

fn keys(object: &Value) -> String {
    object.as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ")
}

#[test]
fn the_json_has_the_promised_keys_and_no_others() {
    let ns = Namespace::new();
    let stream = ns.towline("run --name keys -o json --result-file result.json -- echo a; exit 137").exits(137);
    let job = stream.result();
    let expected = "name namespace cluster kind uid state exitCode reason message hint createdAt startedAt finishedAt \
        durationSeconds usage active succeeded failed completions parallelism labels images command history attempts";
    assert_eq!(keys(&job), expected);
    assert_eq!(keys(&job["attempts"][0]), "pod node state exitCode reason message durationSeconds usage");
    assert_eq!(
        keys(stream.json_lines().iter().find(|item| item["type"] == "line").unwrap()),
        "type time job pod container attempt text"
    );
    assert_eq!(serde_json::from_slice::<Value>(&std::fs::read(ns.path("result.json")).unwrap()).unwrap(), job);
    assert_eq!((ns.show("keys"), ns.towline("wait keys -o json").exits(137).json()), (job.clone(), job));
    let submitted = ns.towline("submit --name next -o json -- true").exits(0).json();
    assert_eq!(
        (&submitted["resources"], &submitted["warnings"], &submitted["state"]),
        (&json!(["job/next"]), &json!([]), &json!("pending"))
    );
}

#[test]
fn every_observer_gives_the_same_chain_of_events() {
    let ns = Namespace::new();
    ns.towline("run --name told --no-logs -- echo hidden").exits(0).prints("");
    let events = ns.towline("events told -o json").exits(0).json_lines();
    let kinds: Vec<_> =
        events.iter().map(|event| event["type"].as_str().unwrap().trim_start_matches("towline.")).collect();
    assert_eq!(kinds, ["job.pending", "pod.pending", "job.running", "pod.running", "pod.succeeded", "job.succeeded"]);
    assert!(events.windows(2).all(|pair| pair[1]["follows"] == pair[0]["id"]));
    let ids = |events: &[Value]| events.iter().map(|event| event["id"].clone()).collect::<Vec<_>>();
    let late = Running::start(ns.command("events -f told -o json").env("TOWLINE_STATE_DIR", ns.path("fresh")))
        .finish()
        .exits(0);
    assert_eq!(ids(&late.json_lines()), ids(&events));
    let rest = ns.towline(&format!("events -o json --after {}", events[3]["id"].as_str().unwrap())).exits(0);
    assert_eq!(rest.json_lines(), events[4..]);
    ns.towline("logs told").prints("hidden\n");
}

#[test]
fn jobs_are_listed_waited_for_and_removed_by_name_state_and_label() {
    let ns = Namespace::new();
    ns.towline("submit --name good -l batch=a -- true").exits(0).prints("good\n");
    ns.towline("submit --name bad --pod -l batch=a -- exit 4").exits(0).prints("pod/bad\n");
    ns.towline("submit --name slow -l batch=b -- echo up; sleep 600").exits(0);
    ns.towline("wait -l batch=a").exits(4).says("good succeeded");
    ns.towline("wait -l batch=none").exits(125).says("no job matches");
    ns.towline("wait absent").exits(125).says("there is no job \"absent\"");
    ns.towline("wait good slow --timeout 1s").exits(124);
    ns.running_pod("slow");
    ns.towline("list --state running -o name").prints("slow\n");
    ns.towline("list -l batch=a --state failed,lost -o name").prints("pod/bad\n");
    ns.towline("list -A").exits(0).prints_part(&ns.name).prints_part("NAMESPACE");
    ns.towline("show good").exits(0).prints_part("Attempts:").prints_part("History:").prints_part("SuccessfulCreate");
    ns.towline("cancel -l batch --dry-run").exits(0).prints("slow\n");
    ns.towline("delete --older-than 1h").exits(0).says("no jobs match");
    ns.towline("cancel slow good").exits(0).says("good has already ended");
    assert!(!ns.has("pods -l job-name=slow") && ns.has("job/good"));
    ns.towline("cancel slow").exits(0);
    ns.towline("logs slow").exits(0).prints("up\n");
    ns.towline("wait slow").exits(125).says("(Cancelled)");
    ns.towline("delete absent good pod/bad").exits(1).says("absent");
    assert!(!ns.has("jobs,pods"));
}

#[test]
fn a_cronjob_stands_for_its_newest_job() {
    let ns = Namespace::new();
    let template = Namespace::job("x", json!({"containers": [Namespace::container("main", "hostname")]}), json!({}));
    let spec = json!({"schedule": "0 0 1 1 *", "suspend": true, "jobTemplate": {"spec": template["spec"]}});
    ns.create(json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"}, "spec": spec}));
    ns.towline("show cronjob/nightly").exits(1).says("no job of cronjob");
    ns.kubectl("create job nightly-1 --from cronjob/nightly");
    ns.kubectl("create job nightly-2 --from cronjob/nightly");
    ns.towline("attach cronjob/nightly").exits(0).prints_part("nightly-2-");
}

#[test]
fn read_only_commands_send_nothing_but_reads() {
    let mut ns = Namespace::new();
    ns.create(Namespace::job("theirs", json!({"containers": [Namespace::container("main", "echo a")]}), json!({})));
    let proxy = Proxy::in_front_of(&mut ns);
    for line in ["attach theirs", "logs theirs", "wait theirs", "show theirs", "list", "events theirs"] {
        ns.towline(line).exits(0);
    }
    assert_eq!(proxy.requests("").len(), proxy.requests("GET ").len());
}
