//! Hundreds of jobs on the real control plane, with a simulated node. Each test takes all that two cores have.

use crate::support::*;
use std::collections::{HashMap, HashSet};

fn fan_out(ns: &Namespace, count: u32, output: &str) -> Running {
    Running::start(ns.example("fan_out").args([&count.to_string(), output, "true"]))
}

/// What has been watched. A busy server ends a watch that lags, and resuming it makes no further one.
fn watches(proxy: &Proxy) -> HashSet<String> {
    let requests = proxy.requests("watch=true");
    requests.iter().map(|request| request.line.split("watch=true").next().unwrap().to_owned()).collect()
}

#[test]
fn many_jobs_share_three_watches_and_cost_about_one_request_each() {
    let mut ns = Namespace::new();
    let proxy = Proxy::in_front_of(&mut ns);
    ns.set("TOWLINE_IDLE_TIMEOUT", "10m").set("TOWLINE_REQUEST_TIMEOUT", "1m");
    let _node = SimulatedNode::serve(&ns, "--together 300 --fail-every 10");
    fan_out(&ns, 300, "skip").finish().exits(0).says("launched: 300, unfinished: 0, failed: 30");
    assert_eq!((watches(&proxy).len(), proxy.requests("POST").len()), (3, 300), "{:#?}", watches(&proxy));
    assert!(proxy.requests("").len() <= 375, "{:#?}", proxy.requests("GET"));
    let failed = ns.towline("list --state failed -o json").exits(0).json_lines();
    assert!(failed.len() == 30 && failed.iter().all(|job| job["exitCode"] == 3), "{failed:?}");

    // Others' jobs, too, share watches once there are many.
    ns.set("TOWLINE_STATE_DIR", "elsewhere");
    ns.towline("wait -q -l !none --no-logs").exits(3);
    assert!(proxy.requests("watch=true").len() <= 3 + 20, "{:#?}", proxy.requests("watch=true"));
}

#[test]
fn idle_waits_get_their_output_and_see_their_jobs_deleted() {
    let ns = Namespace::new();
    let _node = SimulatedNode::serve(&ns, "--together 100 --lines 5");
    let ended = fan_out(&ns, 100, "store").finish().exits(0).says("launched: 100, unfinished: 0, failed: 0");
    assert_eq!(ended.stdout.lines().filter(|line| line.starts_with("5 ")).count(), 100);

    let stuck = Namespace::new();
    stuck.configure("image = 'busybox:1.35'\nnode-selector = ['nowhere=true']\n");
    let mut running = fan_out(&stuck, 100, "store");
    wait_until("all have a pod", || stuck.kubectl("get pods -o name").lines().count() == 100);
    stuck.kubectl("delete jobs --all --wait=false");
    running.finish().exits(0).says("launched: 100, unfinished: 0, failed: 100");
}

#[test]
fn creation_is_limited_and_slows_down_under_429() {
    let mut ns = Namespace::new();
    let proxy = Proxy::in_front_of(&mut ns);
    let _node = SimulatedNode::serve(&ns, "");
    proxy.rule(
        |request| {
            if request.line.starts_with("POST") { Action::Refuse(429, "retry-after: 2\r\n") } else { Action::Pass }
        },
    );
    let mut running = fan_out(&ns, 60, "skip");
    wait_until("some have been tried again", || proxy.requests("POST").len() > 20);
    proxy.come_back();
    running.finish().exits(0).says("launched: 60, unfinished: 0, failed: 0");
    let posts = proxy.requests("POST");
    assert!(posts[20].at - posts[0].at >= Duration::from_secs(2), "more than 20 were sent before any could be retried");
    assert_eq!(ns.kubectl("get jobs -o name").lines().count(), 60);
}

#[test]
fn with_few_open_files_pods_are_read_in_turns_and_no_line_is_lost() {
    let ns = Namespace::new();
    let _node = SimulatedNode::serve(&ns, "--together 120 --lines 20 --seconds 5");
    let ended = ns
        .shell("ulimit -n 100; towline run --array 0-119 -o json -- true")
        .exits(0)
        .says("read in turns")
        .never_says("gap");
    assert_every_line_once(&ended, 120, 20);
}

#[test]
fn a_log_that_rotates_between_its_turns_gets_a_gap_for_each_hole() {
    let ns = Namespace::new();
    let _node = SimulatedNode::serve(&ns, "--together 30 --lines 200 --seconds 12 --rotate-every 10");
    let ended = ns.shell("ulimit -n 100; towline run --array 0-29 -o json -- true").exits(0).says("read in turns");
    let (mut next, mut holes) = (HashMap::<_, Option<u64>>::new(), 0);
    for item in ended.says("gap").json_lines() {
        let expected = next.entry(item["pod"].to_string()).or_default();
        if item["type"] == "gap" {
            holes += usize::from(expected.take().is_some());
        } else if let Some(text) = item["text"].as_str() {
            let number = text.split(' ').next().unwrap().parse().unwrap();
            assert_eq!(expected.replace(number + 1).unwrap_or(number), number, "no gap was told before {item}");
        }
    }
    assert!(holes > 0 && next.values().flatten().eq([&201; 30]), "{holes} holes, and the ends are {next:?}");
}

#[test]
fn streams_that_share_connections_lose_no_line_when_the_api_server_restarts() {
    let ns = Namespace::new();
    let _node = SimulatedNode::serve(&ns, "--together 100 --lines 100 --seconds 20");
    let mut running = ns.start("run --array 0-99 -o json -- true");
    running.await_stdout(r#""text":"10 "#);
    let restart = std::env::var("TOWLINE_TEST_RESTART").expect("this needs TOWLINE_TEST_RESTART: run scripts/test");
    Running::start(std::process::Command::new("sh").args(["-c", &format!("{restart} apiserver")])).finish().exits(0);
    assert_every_line_once(&running.finish().exits(0).never_says("gap"), 100, 100);
}

fn assert_every_line_once(ended: &Ended, tasks: u64, lines: u64) {
    let mut counts: HashMap<_, u64> = HashMap::new();
    for line in ended.json_lines().iter().filter(|item| item["type"] == "line") {
        let count = counts.entry(line["index"].as_u64().unwrap()).or_default();
        *count += 1;
        assert!(line["text"].as_str().unwrap().starts_with(&format!("{count} ")), "{line} is not line {count}");
    }
    assert_eq!(counts, (0..tasks).map(|index| (index, lines)).collect());
}
