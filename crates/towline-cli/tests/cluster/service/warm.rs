//! Warm pods that the service keeps.

use super::fixture::*;
use crate::support::*;

fn warm_member(service: &Service, name: &str, ns: &Namespace) -> User {
    let mut user = service.member(name, ns);
    user.set("TOWLINE_WARM", "true");
    user
}

fn pod_of(user: &User) -> String {
    user.towline("run -- hostname").exits(0).stdout.trim().to_owned()
}

#[test]
fn later_runs_reuse_the_pod_and_get_only_the_files_that_changed() {
    let (ns, service) = (Namespace::new(), Service::on_cluster("", ""));
    let mut ana = warm_member(&service, "ana", &ns);
    ana.set("TOKEN", "hunter2").write_noise("app/big", 2 << 20);
    ana.write("app/a", "one\n");
    ana.write("app/old/b", "one\n");
    let first =
        ana.towline("run --name first --secret TOKEN --send app -- stat -c '%i %z' app/big; [ $TOKEN = hunter2 ]");
    let stamp = first.exits(0).says("is kept until it has been idle for 10m").stdout;
    ana.shell("echo two >app/a; rm -r app/old").exits(0);
    let script = "stat -c '%i %z' app/big; find app -type f | sort; echo $TOWLINE_JOB $TOKEN; mkdir -p out; cp app/a out; exit 3";
    let listing = |name| format!("{stamp}app/a\napp/big\n{name}\n");
    ana.towline(&format!("run --name second --send app --fetch out -- {script}"))
        .exits(3)
        .prints(&listing("second"))
        .never_says("is kept");
    assert_eq!(ana.read("out/a"), "two\n");
    ana.towline("rerun second --name third --force").exits(3).prints(&listing("third"));
    ana.towline("run --send app/a -- find . -type f -path './app/*'").exits(0).prints("./app/a\n");
    assert_pods_started(&ns, 1);
    assert!(!ns.kubectl("get jobs,pods,secrets -o json").contains("hunter2"));
    ana.towline("list -o name").exits(0).prints_part("first\nsecond\nthird\n");
}

#[test]
fn streams_and_terminals_reach_a_warm_run() {
    let (ns, service) = (Namespace::new(), Service::on_cluster("", ""));
    let ana = warm_member(&service, "ana", &ns);
    agent_cases::a_job_with_stdin_is_a_filter(&ana);
    agent_cases::input_that_is_cut_short_never_looks_complete(&ana);
    agent_cases::a_shell_has_a_terminal_that_resizes_and_takes_ctrl_c(&ana);
    agent_cases::sync_keeps_whole_checkpoints(&ana);
    assert_pods_started(&ns, 1);
}

#[test]
fn a_pod_is_its_tokens_alone_and_takes_a_place_under_the_caps() {
    let (ns, mut service) = (Namespace::new(), Service::on_cluster("", "caps.per-namespace = 1"));
    let (ana, ben) = (warm_member(&service, "ana", &ns), warm_member(&service, "ben", &ns));
    let anas = pod_of(&ana);
    ben.towline("submit --name bens -- hostname").exits(0);
    // Ana's later run passes Ben's, which has no place to go.
    assert_eq!(pod_of(&ana), anas);
    assert_eq!(
        (&ben.show("bens")["state"], &service.call("GET /clusters").is(200)[0]["active"]),
        (&json!("queued"), &json!(1))
    );
    ben.towline("warm list").exits(0).prints("");
    let name = ana.towline("warm list -o json").exits(0).json()["name"].as_str().unwrap().to_owned();
    service.call(&format!("DELETE /warm-pods/{name}?namespace={}", ns.name)).refuses(404, "of yours");
    ana.towline("warm stop").exits(0);
    let bens = ben.towline("attach bens").exits(0).stdout.trim().to_owned();
    assert_ne!(bens, anas);

    // Each command meets the policy of its day, though its pod is there.
    service.restart_with("caps.per-namespace = 1\npolicy.registries = ['registry.example.com']");
    ben.towline("run -- true").exits(125).says("policy.registries");
    service.restart_with("caps.per-namespace = 1");
    service.user(ADMIN).towline("token revoke ben").exits(0);
    ana.towline("run --idle 1s -- true").exits(0);
    wait_until("the revoked token's pod is gone", || !ns.has(&format!("pod/{bens}")));
    ana.towline("run --warm=false --keep-failed 1h --name kept -- false").exits(1);
    ana.towline("submit --warm=false --name next -- true").exits(0);
    ana.towline("exec kept -- true").exits(0);
    assert_eq!(ana.show("next")["state"], "queued");
    ana.towline("delete kept").exits(0);
    ana.towline("wait next").exits(0);
}

#[test]
fn a_run_outlasts_its_replica_and_keeps_what_it_has_done_to_its_files() {
    let ns = Namespace::new();
    let mut service = Service::on_cluster(&shared_stores(), "lease = '3s'");
    let ana = warm_member(&service, "ana", &ns);
    ana.write("state", "sent\n");
    let mut run =
        ana.start(&format!("run --name long --send state -- echo changed >>state; seq 5; {AWAIT_RELEASE}; cat state"));
    run.await_stdout("5\n");
    service.fail_over();
    wait_until("it has been taken over", || service.metric("takeovers_total") >= 1.0);
    ana.towline("exec long -- touch /tmp/go");
    run.finish().exits(0).prints(&(numbers(1..=5) + "sent\nchanged\n"));
    ana.towline("run -- true").exits(0).never_says("is kept");

    let mut run = ana.start("run -- echo up; sleep 600");
    run.await_stdout("up");
    ana.towline("warm stop").exits(0);
    run.finish().exits(125).says("its warm pod was stopped");
}
