//! Tasks that share pods.

use crate::support::*;

/// A namespace whose user has `--workers` as a setting.
fn with_workers(count: &str) -> Namespace {
    let mut ns = Namespace::new();
    ns.set("TOWLINE_WORKERS", count);
    ns
}

#[test]
fn each_task_has_its_own_outcome_output_and_retries() {
    let ns = with_workers("3");
    shared_cases::an_array_counts_retries_by_index_and_exits_as_its_lowest_failure(&ns);
    // Those who have only kubectl, or another store, see a failure too.
    ns.await_condition("sweep", "Failed");
    ns.shell("TOWLINE_STATE_DIR=other towline wait sweep").exits(125).says("only the client that dealt");
}

#[test]
fn fields_arrive_as_data() {
    shared_cases::fields_arrive_as_data(&with_workers("1"));
}

#[test]
fn fail_fast_and_deadlines_stop_tasks() {
    let ns = with_workers("2");
    shared_cases::fail_fast_stops_the_rest_and_rerun_takes_them_up(&ns);
    let ended = ns.towline("run --array 0-9 --deadline 8s --grace 1s -o json -- sleep 600").exits(124);
    assert_eq!(ended.result()["unfinishedIndexes"], "0-9");
}

#[test]
fn each_task_has_its_own_outputs() {
    let mut ns = with_workers("1");
    shared_cases::outputs_are_the_last_attempts_and_an_arrays_go_by_index(&ns);
    ns.set("TOWLINE_SLOTS", "3");
    // None of them ends before all three have written.
    let script = "mkdir -p res; echo $TOWLINE_INDEX >res/own; cp seed res; touch /tmp/$TOWLINE_INDEX.up; \
        until [ -e /tmp/0.up -a -e /tmp/1.up -a -e /tmp/2.up ]; do sleep 0.1; done; [ $TOWLINE_INDEX != 4 ] || rm -r res";
    let ended = ns.towline(&format!("run --array 0-4 --send seed --fetch res -o json -- {script}")).exits(125);
    assert_eq!(ended.says("it wrote no res to fetch").result()["failedIndexes"], json!([4]));
    ns.shell("cat res/*/own; cat res/3/seed").prints("0\n1\n2\n3\n7");
}

#[test]
fn many_tasks_share_few_pods_that_are_set_up_once() {
    let ns = Namespace::new();
    let line = "run --name many --workers 2 --cpu 10m --array 0-299 --setup";
    let ended =
        ns.towline_with(line, &["echo ready", "--", "sh", "-c", "echo $TOWLINE_INDEX $JOB_COMPLETION_INDEX"]).exits(0);
    let mut lines: Vec<_> = ended.stdout.lines().map(|line| line.split_once("] ").unwrap().1).collect();
    let mut expected: Vec<_> = (0..300).map(|index| format!("[task {index}] {index} {index}")).collect();
    expected.extend(["[main] ready".to_owned(), "[main] ready".to_owned()]);
    lines.sort_unstable();
    expected.sort_unstable();
    // The second worker may have been told of the end before its setup began.
    assert!(lines == expected || lines == expected[1..], "{lines:?}");
    let job = ns.towline("list -o json").exits(0).json();
    assert_eq!((&job["tasks"]["succeeded"], &job["parallelism"]), (&json!(300), &json!(2)));
    ns.towline("logs many --index 7 --raw").exits(0).prints("7 7\n");
    wait_until("Kubernetes has ended it", || !ns.has("job/many") || ns.get("job/many")["status"]["succeeded"] == 2);
}

#[test]
fn work_starts_with_the_first_worker_and_leaves_no_other_waiting() {
    let ns = Namespace::new();
    ns.set_quota("pods=1");
    ns.towline("run --name tight --workers 3 --array 0-5 --raw -- echo $TOWLINE_INDEX")
        .exits(0)
        .prints(&numbers(0..=5));
    wait_until("it is gone", || !ns.has("job/tight"));
    assert_eq!(ns.show("tight")["state"], "succeeded");
}

#[test]
fn a_running_task_can_be_entered_and_the_job_cancelled() {
    let ns = with_workers("2");
    agent_cases::exec_and_cp_look_inside_a_running_job(&ns);
    let job = ns.show("sweep");
    assert_eq!((&job["state"], &job["unfinishedIndexes"]), (&json!("cancelled"), &json!("3,5")));
    assert!(!ns.has("job/sweep"));
}

#[test]
fn workers_that_cannot_start_fail_the_job_with_the_reason() {
    let ns = with_workers("2");
    let ended = ns.towline_with("run --array 0-4 --setup", &["echo no such package; exit 4", "--", "true"]).exits(125);
    ended.prints_part("no such package").says("SetupFailed").says("5 did not finish");
    ns.towline("run --name absent --array 0-4 --image no-such-image:1 --pull Never -- true")
        .exits(125)
        .says("ImageUnavailable");
    assert!(!ns.has("job/absent"));
}

#[test]
fn a_proxy_that_never_ends_holds_up_no_job_and_is_removed() {
    let ns = Namespace::plain();
    let _mesh = Injector::of_proxy(&ns, "trap 'exit 0' TERM; sleep 3600 & wait");
    ns.towline("run --workers 2 --array 0-3 --raw -- echo same").exits(0).prints(&"same\n".repeat(4));
    ns.towline("run --workers 1 --array 0-1 -- exit $TOWLINE_INDEX").exits(1);
    wait_until("no pod runs", || ns.get("pods --field-selector status.phase=Running")["items"] == json!([]));
}
