//! What the agent costs a job, and how fast it moves bytes.

use crate::cost::*;
use crate::support::*;
use std::fs::File;
use std::io::{Read, Write};
use std::process::{Command, Stdio};

const JOB_ROUNDS: usize = 21;
const TRANSFER_ROUNDS: usize = 5;
const TRANSFER_MIB: u32 = 256;

pub fn cost_to_a_job() {
    let ns = Namespace::new();
    for script in ["seq 20", "seq 100000"] {
        let mut costs: [Vec<Cost>; 2] = Default::default();
        for _ in 0..JOB_ROUNDS {
            for (mode, costs) in ["auto", "off"].into_iter().zip(&mut costs) {
                pause_at_random();
                costs.push(measure(&ns, ns.command(&format!("run --agent {mode} -- {script}")), "out"));
            }
        }
        for (name, own) in ["with the agent", "--agent off"].into_iter().zip(&costs) {
            let mean = own.iter().map(|cost| cost.wall).sum::<f64>() / JOB_ROUNDS as f64;
            report(&format!("{script}, {name}"), median(own), median(&costs[0]), &format!("mean {mean:.2} s"));
        }
    }
    // The agent's processes are the first one and the relay of each connection.
    let peaks = "for p in $(pidof towline-agent); do grep VmHWM /proc/$p/status; done >&2";
    let quiet = ns.towline(&format!("run -- seq 100000 >&2; {}", peaks.replace(" >&2", ""))).exits(0).stdout;
    let busy = ns.shell(&format!("head -c 256M /dev/zero | towline run -i -- sh -c 'cat; {peaks}' >/dev/null")).stderr;
    for (name, said) in [("a job that logs", quiet), ("a filter of 256 MiB", busy)] {
        let kibibytes = |line: &str| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<f64>().ok();
        let peak = said.lines().filter_map(kibibytes).sum::<f64>() / 1024.0;
        println!("| the agent's processes in {name} | | | {peak:.2} MiB | | |");
    }
}

fn namespace_with_a_large_file() -> (Namespace, String) {
    let ns = Namespace::new();
    ns.shell(&format!("head -c {TRANSFER_MIB}M /dev/urandom >big")).exits(0);
    ns.towline("submit --name peer --agent off -- sleep 3600").exits(0);
    let pod = ns.running_pod("peer");
    (ns, pod)
}

pub fn files_each_way() {
    let (ns, pod) = namespace_with_a_large_file();
    let [big, back] = ["big", "back"].map(|name| ns.path(name).display().to_string());
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..TRANSFER_ROUNDS {
        pause_at_random();
        ours.push(measure(&ns, ns.command("run --send big --fetch big:back -- true"), "out"));
        ns.shell("cmp big back && rm back").exits(0);
        pause_at_random();
        let steps = [
            ns.command("run --agent off -- true"),
            kubectl_in(&ns, &format!("cp {big} {pod}:/tmp/big")),
            kubectl_in(&ns, &format!("cp {pod}:/tmp/big {back}")),
        ];
        theirs.push(steps.into_iter().map(|step| measure(&ns, step, "out")).fold(Cost::default(), Cost::then));
        ns.shell("cmp big back && rm back").exits(0);
    }
    report("towline run --send --fetch", median(&ours), median(&ours), "identical");
    report("an empty job, and kubectl cp twice", median(&theirs), median(&ours), "identical");
}

/// The time from when `cat` has answered a first byte, so that a pod's start is no part of it.
fn through_cat(ns: &Namespace, mut command: Command) -> Cost {
    let mut child = spawn_measured(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()));
    let (mut stdin, mut stdout) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    stdin.write_all(b"a").and_then(|()| stdout.read_exact(&mut [0])).unwrap();
    let start = Instant::now();
    let mut big = File::open(ns.path("big")).unwrap();
    let mut back = File::create(ns.path("back")).unwrap();
    let feeding = std::thread::spawn(move || std::io::copy(&mut big, &mut stdin).map(|_| stdin).unwrap());
    std::io::copy(&mut (&mut stdout).take(u64::from(TRANSFER_MIB) << 20), &mut back).unwrap();
    let wall = start.elapsed().as_secs_f64();
    drop(feeding.join().unwrap());
    let cost = Cost { wall, ..cost_of(child, start) };
    ns.shell("cmp big back && rm back").exits(0);
    cost
}

pub fn a_filter() {
    let (ns, pod) = namespace_with_a_large_file();
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..TRANSFER_ROUNDS {
        ours.push(through_cat(&ns, ns.command("run -i -- exec cat")));
        theirs.push(through_cat(&ns, kubectl_in(&ns, &format!("exec -i {pod} -- exec cat"))));
    }
    for (name, cost) in [("towline run -i", median(&ours)), ("kubectl exec -i", median(&theirs))] {
        report(name, cost, median(&ours), &format!("{:.0} MiB/s each way", f64::from(TRANSFER_MIB) / cost.wall));
    }
}
