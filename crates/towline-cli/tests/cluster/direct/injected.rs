//! Containers that a webhook adds to a job's pods.

use crate::support::*;

/// A proxy that never ends by itself, and is killed when its grace period runs out.
const ENDLESS: &str = "echo from the proxy; sleep 600";

fn await_no_pods(ns: &Namespace) {
    wait_until("no pod is left", || ns.kubectl("get pods -o name").is_empty());
}

#[test]
fn an_injected_container_is_never_the_main_one() {
    let ns = Namespace::new();
    let _mesh = Injector::of_proxy(&ns, "sleep 1");
    ns.towline("run --name work --sidecars stop -- sleep 6; echo done; exit 3").exits(3).prints("done\n");
    ns.await_condition("work", "Failed");
}

#[test]
fn an_injected_containers_failure_is_not_the_jobs() {
    let ns = Namespace::new();
    let _mesh = Injector::of_proxy(&ns, "exit 9");
    let job = ns.towline("run --retries 2 -o json -- sleep 1").exits(0).result();
    assert_eq!((&job["failed"], job["attempts"].as_array().unwrap().len()), (&json!(0), 1));
    // Kubernetes would run the work again.
    await_no_pods(&ns);
    ns.towline("run --array 0-1 -- sleep 1").exits(0);
    ns.towline("run -- sleep 1; exit 4").exits(4);
}

#[test]
fn a_job_ends_with_its_own_containers_and_leaves_no_proxy_running() {
    let ns = Namespace::new();
    let _mesh = Injector::of_proxy(&ns, ENDLESS);
    ns.towline("run --name good -- echo mine").exits(0).prints("mine\n").never_says("warning");
    ns.towline("run --pod -- echo mine; exit 5").exits(5).prints("mine\n");
    ns.towline("run --fetch out.txt --hold 15s -- echo kept >out.txt").exits(0).never_says("warning");
    assert_eq!(ns.read("out.txt"), "kept\n");
    await_no_pods(&ns);
    assert_eq!(ns.show("good")["heldBy"], json!(["proxy"]));
}

#[test]
fn injected_output_comes_only_when_it_is_named() {
    let ns = Namespace::new();
    let mut native = Namespace::container("native", "echo from the sidecar; sleep 600");
    native["restartPolicy"] = "Always".into();
    let _mesh =
        Injector::serve(&ns, &[("initContainers", native), ("containers", Namespace::container("proxy", ENDLESS))]);
    ns.towline("run --name quiet -- sleep 2; echo mine").exits(0).prints("mine\n").never_says("gap");
    ns.towline("logs quiet").exits(0).prints("mine\n");
    ns.towline("logs quiet -c proxy").exits(0).prints("from the proxy\n");
    ns.towline("logs quiet -c native").exits(0).prints("from the sidecar\n");
}

#[test]
fn a_retry_goes_on_beside_a_proxy() {
    let ns = Namespace::new();
    let _mesh = Injector::of_proxy(&ns, ENDLESS);
    ns.towline("run --retries 1 -- echo try; exit 6").exits(6).prints("try\ntry\n").says("after 2 attempts");
    await_no_pods(&ns);
}

#[test]
fn an_array_goes_on_beside_a_proxy() {
    let ns = Namespace::new();
    let _mesh = Injector::of_proxy(&ns, ENDLESS);
    let run =
        ns.towline("run --name sweep --array 0-2%1 --raw -- echo $TOWLINE_INDEX; [ $TOWLINE_INDEX != 1 ] || exit 8");
    run.exits(8).prints("0\n1\n2\n");
    let job = ns.show("sweep");
    assert_eq!((&job["failedIndexes"], &job["tasks"]["succeeded"]), (&json!([1]), &json!(2)));
    await_no_pods(&ns);
}

#[test]
fn an_array_that_cannot_go_on_names_the_container_and_repeats_no_task() {
    let ns = Namespace::new();
    let _mesh = Injector::of_proxy(&ns, ENDLESS);
    let mut run = ns.start("run --array 0-1%1 --retries 1 -- true");
    run.await_stderr("but proxy, which the cluster added, still runs and holds up the job");
    run.await_stderr("native sidecar");
    let pods = ns.get("pods")["items"].take();
    assert_eq!((pods.as_array().unwrap().len(), &pods[0]["metadata"]["deletionTimestamp"]), (1, &Value::Null));
    run.signal(Signal::INT).finish().exits(130);
}

#[test]
fn anothers_job_gets_its_outcome_and_is_left_alone() {
    let ns = Namespace::new();
    let _mesh = Injector::of_proxy(&ns, ENDLESS);
    let pod = json!({"containers": [Namespace::container("main", "echo theirs; exit 2")]});
    ns.create(Namespace::job("theirs", pod, json!({})));
    ns.towline("attach theirs").exits(2).prints("theirs\n").says("proxy, which the cluster added, may still run");
    assert!(ns.get("job/theirs")["metadata"]["deletionTimestamp"].is_null());
    ns.towline("list --state failed -o name").exits(0).prints("theirs\n");
}

#[test]
fn an_injected_init_container_that_fails_is_named_and_gives_no_code() {
    let ns = Namespace::new();
    let _mesh = Injector::serve(&ns, &[("initContainers", Namespace::container("routes", "echo no iptables; exit 7"))]);
    ns.towline("run --name blocked -- true")
        .exits(125)
        .prints("")
        .says("init container routes, which the cluster added");
    ns.towline("logs blocked --container routes").exits(0).prints("no iptables\n");
}
