//! Towline beside kubectl, on the same cluster in the same run. `docs/performance.md` has the method.

#[path = "../tests/support/mod.rs"]
mod support;

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use support::*;
use wait4::Wait4;

const ROUNDS: usize = 15;
const MIB: f64 = (1 << 20) as f64;

#[derive(Clone, Copy, Default)]
struct Cost {
    wall: f64,
    cpu: f64,
    memory: f64,
}

fn cost_of(mut child: Child, start: Instant) -> Cost {
    let used = child.wait4().unwrap();
    assert!(used.status.success(), "a measured command failed");
    let cpu = (used.rusage.utime + used.rusage.stime).as_secs_f64();
    Cost { wall: start.elapsed().as_secs_f64(), cpu, memory: used.rusage.maxrss as f64 / MIB }
}

fn spawn(ns: &Namespace, mut command: Command, output: &str) -> Child {
    command
        .stdout(File::create(ns.path(output)).unwrap())
        .stderr(File::create(ns.path("stderr")).unwrap())
        .spawn()
        .unwrap()
}

fn measure(ns: &Namespace, command: Command, output: &str) -> Cost {
    let start = Instant::now();
    cost_of(spawn(ns, command, output), start)
}

fn kubectl_in(ns: &Namespace, line: &str) -> Command {
    let mut command = kubectl();
    command.args(["-n", &ns.name]).args(words(line)).stdin(Stdio::null());
    command
}

fn lines_in(source: impl Read) -> usize {
    BufReader::new(source).split(b'\n').count()
}

fn lines_of(ns: &Namespace, output: &str) -> usize {
    lines_in(File::open(ns.path(output)).unwrap())
}

fn median(costs: &[Cost]) -> Cost {
    let middle = |part: fn(&Cost) -> f64| {
        let mut values: Vec<_> = costs.iter().map(part).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    };
    Cost { wall: middle(|cost| cost.wall), cpu: middle(|cost| cost.cpu), memory: middle(|cost| cost.memory) }
}

fn report(name: &str, cost: Cost, ours: Cost, lines: &str) {
    let Cost { wall, cpu, memory } = cost;
    let ratios = format!("{:.2}, {:.2}, {:.2}", ours.wall / wall, ours.cpu / cpu, ours.memory / memory);
    println!("| {name} | {wall:.2} s | {cpu:.3} s | {memory:.1} MiB | {lines} | {ratios} |");
}

fn one_job() {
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
            // The kubelet works on a one-second beat, and no contender should always meet it at the same point.
            std::thread::sleep(Duration::from_millis(1500 + fastrand::u64(..1000)));
            let add = |sum: Cost, step: Cost| Cost {
                wall: sum.wall + step.wall,
                cpu: sum.cpu + step.cpu,
                memory: sum.memory.max(step.memory),
            };
            costs[contender]
                .push(commands.into_iter().map(|command| measure(&ns, command, "out")).fold(Cost::default(), add));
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

fn log_throughput() {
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

fn memory_with_a_paused_consumer() {
    let ns = Namespace::new();
    start_writer(&ns, "big", 6_000_000, 2000);
    let mut follower = ns.command("logs -f big").stdout(Stdio::piped()).spawn().unwrap();
    let start = Instant::now();
    ns.release("big");
    while ns.show("big")["state"] == "running" {
        std::thread::sleep(Duration::from_secs(2));
    }
    let lines = lines_in(follower.stdout.take().unwrap());
    let cost = cost_of(follower, start);
    report("towline logs -f, ten times the volume, unread until the end", cost, cost, &lines.to_string());
}

fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    println!("| command | wall | CPU | peak memory | lines | Towline's share of each |\n|---|---|---|---|---|---|");
    for (name, benchmark) in
        [("job", one_job as fn()), ("logs", log_throughput), ("memory", memory_with_a_paused_consumer)]
    {
        if chosen.is_empty() || chosen.iter().any(|choice| choice == name) {
            benchmark();
        }
    }
}
