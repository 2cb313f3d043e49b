//! What a run costs in a pod that is there already, and a task in a worker.

use crate::cost::*;
use crate::support::*;

const WARM_ROUNDS: usize = 51;
const UPDATE_ROUNDS: usize = 11;
const TASK_ROUNDS: usize = 3;

fn run_true(ns: &Namespace, flags: &str) -> Cost {
    let mut command = ns.command(&format!("run {flags}"));
    command.args(["--", "true"]);
    measure(ns, command, "out")
}

fn in_milliseconds(cost: Cost) -> String {
    format!("{:.0} ms", cost.wall * 1000.0)
}

pub fn a_warm_run() {
    let ns = Namespace::new();
    let pod = ns.towline("run --warm -- hostname").exits(0).stdout;
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..WARM_ROUNDS {
        ours.push(run_true(&ns, "--warm"));
        let mut exec = kubectl_in(&ns, &format!("exec {}", pod.trim()));
        exec.args(["--", "true"]);
        theirs.push(measure(&ns, exec, "out"));
    }
    for (name, cost) in [("towline run --warm", median(&ours)), ("kubectl exec", median(&theirs))] {
        report(name, cost, median(&ours), &in_milliseconds(cost));
    }
}

pub fn one_changed_file() {
    let ns = Namespace::new();
    for number in 0..10_000 {
        ns.write(&format!("src/{}/{number}.py", number / 100), format!("# file {number}\n").repeat(100));
    }
    let first = run_true(&ns, "--warm --send src");
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for round in 0..UPDATE_ROUNDS {
        pause_at_random();
        ns.write("src/7/700.py", round.to_string());
        let mut command = ns.command("run --warm --send src");
        command.args(["--", "cat", "src/7/700.py"]);
        ours.push(measure(&ns, command, "out"));
        assert_eq!(ns.read("out"), round.to_string());
        pause_at_random();
        theirs.push(run_true(&ns, ""));
    }
    let rows = [
        ("10,000 files, one changed", median(&ours)),
        ("a cold, empty job", median(&theirs)),
        ("the first warm run", first),
    ];
    for (name, cost) in rows {
        report(name, cost, median(&ours), &in_milliseconds(cost));
    }
}

fn median_of_tasks(ns: &Namespace, flags: &str) -> Cost {
    let round = |_| {
        pause_at_random();
        run_true(ns, flags)
    };
    median(&(0..TASK_ROUNDS).map(round).collect::<Vec<_>>())
}

pub fn trivial_tasks() {
    let ns = Namespace::new();
    let ours = median_of_tasks(&ns, "--array 0-3999 --workers 2");
    let theirs = median_of_tasks(&ns, "--array 0-39%2");
    for (name, tasks, cost) in [("4,000 tasks on 2 workers", 4000.0, ours), ("40 tasks, a pod for each", 40.0, theirs)]
    {
        report(name, cost, ours, &format!("{:.2} a second", tasks / cost.wall));
    }
}

pub fn tenfold_tasks() {
    let ns = Namespace::new();
    let run = |tasks: u32| (tasks, run_true(&ns, &format!("--array 1-{tasks} --workers 2")));
    let [few, many] = [10_000, 100_000].map(run);
    for (tasks, cost) in [many, few] {
        let for_a_task = format!("{:.0} µs of CPU for a task", cost.cpu * 1e6 / f64::from(tasks));
        report(&format!("{tasks} tasks on 2 workers"), cost, many.1, &for_a_task);
    }
}
