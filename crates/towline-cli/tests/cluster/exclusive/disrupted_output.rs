//! Output across restarts of the cluster's parts, and at a rate that keeps the node busy.

use crate::support::*;

fn restart(part: &str) {
    let command = std::env::var("TOWLINE_TEST_RESTART")
        .expect("set TOWLINE_TEST_RESTART to a command that restarts the part named after it");
    assert!(std::process::Command::new("sh").args(["-c", &format!("{command} {part}")]).status().unwrap().success());
}

#[test]
fn restarts_of_the_api_server_and_kubelet_cost_no_line() {
    let ns = Namespace::new();
    let mut run = ns.start("run -- for i in $(seq 600); do echo $i; sleep 0.06; done; exit 5");
    run.await_stdout("\n50\n");
    restart("apiserver");
    run.await_stderr("lost contact").await_stderr("answers again");
    restart("kubelet");
    run.finish().exits(5).prints(&numbers(1..=600)).never_says("gap");
    // The controllers take a while to find the new server, and the next test needs them.
    drop(Namespace::new());
}

#[test]
fn a_fetch_outlasts_a_restart_of_the_kubelet() {
    let ns = Namespace::new();
    let mut runs = ["auto", "off"].map(|mode| {
        ns.start(&format!("run --agent {mode} --fetch out:{mode} -- mkdir out; echo up; sleep 3; seq 1000 >out/a"))
    });
    for run in &mut runs {
        run.await_stdout("up");
    }
    restart("kubelet");
    for (mut run, mode) in runs.into_iter().zip(["auto", "off"]) {
        run.finish().exits(0);
        assert_eq!(ns.read(&format!("{mode}/a")), numbers(1..=1000));
    }
}

#[test]
fn a_fast_job_gives_every_line_across_rotations_while_its_consumer_is_paused() {
    let ns = Namespace::new();
    let padding = "x".repeat(92);
    let script = format!(
        "sleep 3; for i in $(seq 0 119); do seq $((i*5000+1)) $((i*5000+5000)) | sed 's/$/ {padding}/'; sleep 0.5; done"
    );
    let mut run = ns.start(&format!("run --name fast -- {script}"));
    run.pause_reading(true);
    ns.await_condition("fast", "Complete");
    assert!(ns.kubectl("logs job/fast").lines().count() < 300_000, "the node has rotated most of it away");
    let expected: String = (1..=600_000).map(|number| format!("{number} {padding}\n")).collect();
    run.finish().exits(0).prints(&expected);
}
