//! One job at a time, on the real node.

use crate::cost::*;
use crate::support::*;
use std::process::Stdio;

const ROUNDS: usize = 15;

pub fn one_job() {
    let ns = Namespace::new();
    let (mut costs, mut complete): ([Vec<Cost>; 3], [usize; 3]) = Default::default();
    for round in 0..ROUNDS {
        let steps = [
            format!("create job k{round} --image busybox:1.35 -- seq 20"),
            format!("wait job/k{round} --for condition=Complete"),
            format!("logs job/k{round}"),
        ];
        let contenders = [
            vec![ns.command("run -- seq 20")],
            steps.iter().map(|step| kubectl_in(&ns, step)).collect(),
            vec![kubectl_in(
                &ns,
                &format!("run p{round} --attach --restart Never --image busybox:1.35 --command -- seq 20"),
            )],
        ];
        for (contender, commands) in contenders.into_iter().enumerate() {
            pause_at_random();
            costs[contender].push(
                commands.into_iter().map(|command| measure(&ns, command, "out")).fold(Cost::default(), Cost::then),
            );
            complete[contender] += usize::from(lines_of(&ns, "out") == 20);
        }
    }
    for (contender, name) in
        ["towline run", "kubectl create, wait, logs", "kubectl run --attach"].into_iter().enumerate()
    {
        report(
            name,
            median(&costs[contender]),
            median(&costs[0]),
            &format!("all in {} of {ROUNDS} runs", complete[contender]),
        );
    }
}

/// Starts a job that writes lines of 100 bytes, in bursts of `burst` every tenth of a second.
fn start_writer(ns: &Namespace, name: &str, lines: u32, burst: u32) {
    let last = lines / burst - 1;
    let script = format!(
        "{AWAIT_RELEASE}; for i in $(seq 0 {last}); do sleep 0.1 & seq $((i*{burst}+1)) $((i*{burst}+{burst})) | sed 's/$/ {}/'; wait; done",
        "0123456789".repeat(10).split_at(92).0
    );
    ns.towline(&format!("submit --name {name} -- {script}")).exits(0);
    ns.running_pod(name);
}

pub fn log_throughput() {
    let ns = Namespace::new();
    let mut costs = Vec::new();
    // Each has a job of its own, so that neither changes how the other's lines are bunched.
    for (name, command) in [("ours", ns.command("logs -f ours")), ("theirs", kubectl_in(&ns, "logs -f job/theirs"))] {
        start_writer(&ns, name, 600_000, 1000);
        let follower = spawn(&ns, command, name);
        ns.release(name);
        costs.push((cost_of(follower, Instant::now()), lines_of(&ns, name).to_string()));
    }
    for ((cost, lines), name) in costs.iter().zip(["towline logs -f", "kubectl logs -f"]) {
        report(name, *cost, costs[0].0, lines);
    }
}

pub fn memory_with_a_paused_consumer() {
    let ns = Namespace::new();
    start_writer(&ns, "big", 6_000_000, 2000);
    let mut follower = spawn_measured(ns.command("logs -f big").stdout(Stdio::piped()));
    let start = Instant::now();
    ns.release("big");
    while ns.show("big")["state"] == "running" {
        std::thread::sleep(Duration::from_secs(2));
    }
    let lines = lines_in(follower.stdout.take().unwrap());
    let cost = cost_of(follower, start);
    report("towline logs -f, ten times the volume, unread until the end", cost, cost, &lines.to_string());
}
