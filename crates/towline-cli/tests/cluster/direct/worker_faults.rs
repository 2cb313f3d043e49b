//! Tasks that share pods, while connections are cut, workers are lost and the client is killed.

use crate::support::*;

/// Each task says how often it has run in its pod.
const COUNT_RUNS: &str = "echo >>/tmp/runs-$TOWLINE_INDEX; echo $TOWLINE_INDEX $(wc -l </tmp/runs-$TOWLINE_INDEX)";

fn each_once(tasks: u32) -> String {
    (0..tasks).map(|index| format!("{index} 1\n")).collect()
}

#[test]
fn cut_connections_repeat_no_task_and_lose_no_line() {
    let mut ns = Namespace::new();
    let proxy = Proxy::in_front_of(&mut ns);
    ns.set("TOWLINE_REQUEST_TIMEOUT", "15s");
    let mut random = fastrand::Rng::with_seed(15);
    proxy.rule(move |request| match request.line.contains("/exec?") {
        true => Action::CutAfter(random.u64(3000..9000)),
        false => Action::Pass,
    });
    ns.towline(&format!("run --workers 1 --array 0-149 --raw -- {COUNT_RUNS}")).exits(0).prints(&each_once(150));
    assert!(proxy.requests("/exec?").len() > 3);
}

#[test]
fn attach_carries_on_after_the_client_is_killed() {
    let ns = Namespace::new();
    let script = format!("{COUNT_RUNS}; mkdir out; touch out/done; [ $TOWLINE_INDEX != 20 ] || {AWAIT_RELEASE}");
    let mut run = ns.start(&format!("run --name sweep --workers 1 --array 0-99 --fetch out --raw -- {script}"));
    run.await_stdout("20 1\n").signal(Signal::KILL).finish();
    ns.release("sweep");
    let job = ns.show("sweep");
    assert_eq!(job["tasks"], json!({"waiting": 79, "running": 1, "succeeded": 20, "failed": 0}));
    assert!(job["message"].as_str().unwrap().contains("no further task is started"), "{job}");
    assert_eq!(ns.towline("list -o json").json()["tasks"], job["tasks"]);

    ns.start("attach sweep --raw").await_stdout("40 1\n").signal(Signal::KILL).finish();
    // One of the two deals, and the other reads what it writes.
    let mut other = ns.start("attach sweep --raw");
    ns.shell("mkdir elsewhere; cd elsewhere; towline attach sweep --raw").exits(0).prints(&each_once(100));
    other.finish().exits(0).prints(&each_once(100));
    ns.shell("ls out/*/done | wc -l").prints("100\n");
}

#[test]
fn workers_with_no_client_end_themselves_and_the_rest_can_be_rerun() {
    let ns = Namespace::new();
    let script = format!("echo $TOWLINE_INDEX; [ $TOWLINE_INDEX != $SLOW ] || {AWAIT_RELEASE}");
    let mut run = ns.start(&format!(
        "run --name left --workers 1 --idle 1s --array 0-4 -e SLOW=2 --on-interrupt detach -- {script}"
    ));
    run.await_stdout("[task 2]").signal(Signal::INT).finish().exits(130).says("starts no further command");
    ns.release("left");
    ns.await_condition("left", "Failed");
    let job = ns.towline("attach left -o json").exits(125).says("no client was attached").result();
    assert_eq!((&job["failedIndexes"], &job["unfinishedIndexes"]), (&json!([2]), &json!("3-4")));
    assert_eq!(job["attempts"][2]["state"], "lost");
    ns.towline("rerun left --failed -e SLOW=none --raw").exits(0).prints("2\n3\n4\n");
}

/// Evicts the worker that has task 0, while the other has task 1. Gives the job's result.
fn evict_one(flags: &str, code: i32) -> Value {
    let ns = Namespace::new();
    let script =
        format!("[ $TOWLINE_INDEX -gt 1 -o -e /tmp/free ] || {{ echo waits; {AWAIT_RELEASE}; }}; touch /tmp/free");
    let mut run = ns.start(&format!("run --name sweep --workers 2 --array 0-5 {flags} -- {script}"));
    let lines = run.await_stdout("[task 0]").await_stdout("[task 1]").stdout();
    let pod = |task| lines.lines().find_map(|line| line[1..].strip_suffix(&format!("] [task {task}] waits"))).unwrap();
    ns.evict(pod(0));
    run.await_stderr("was lost with 1 task:");
    ns.kubectl(&format!("exec {} -- touch /tmp/go", pod(1)));
    run.finish().exits(code);
    ns.show("sweep")
}

#[test]
fn an_evicted_worker_costs_only_the_task_that_it_held() {
    let job = evict_one("", 125);
    assert_eq!((&job["reason"], &job["failedIndexes"]), (&json!("Evicted"), &json!([0])));
    assert_eq!((&job["tasks"]["succeeded"], job["attempts"].as_array().unwrap().len()), (&json!(5), 6));
}

#[test]
fn its_task_runs_again_if_the_options_allow_it() {
    let job = evict_one("--survive-disruptions", 0);
    assert_eq!((&job["tasks"]["succeeded"], job["attempts"].as_array().unwrap().len()), (&json!(6), 7));
}

#[test]
fn running_out_of_memory_fails_only_that_task() {
    let ns = Namespace::new();
    let script = "[ $TOWLINE_INDEX != 1 ] || exec tail /dev/zero";
    let job = ns.towline(&format!("run --workers 1 --array 0-3 --memory 64Mi -o json -- {script}")).exits(137).result();
    assert_eq!((&job["reason"], &job["failedIndexes"]), (&json!("OutOfMemory"), &json!([1])));
    assert_eq!(job["tasks"]["succeeded"], 3);
}
