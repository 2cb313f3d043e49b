//! What a command costs, as the kernel reports it.

use crate::memory::peak_memory;
use crate::support::*;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use wait4::Wait4;

const MIB: f64 = (1 << 20) as f64;

#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub wall: f64,
    pub cpu: f64,
    pub memory: f64,
}

impl Cost {
    /// The cost of this and of a command that runs after it.
    pub fn then(self, next: Self) -> Self {
        Self { wall: self.wall + next.wall, cpu: self.cpu + next.cpu, memory: self.memory.max(next.memory) }
    }
}

pub fn cost_of(child: Child, start: Instant) -> Cost {
    cost_with_code(child, start, 0)
}

pub fn cost_with_code(mut child: Child, start: Instant, expected: i32) -> Cost {
    let used = child.wait4().unwrap();
    // stern never ends by itself, and is told to.
    assert!(used.status.code().is_none_or(|code| code == expected), "a measured command failed");
    let cpu = (used.rusage.utime + used.rusage.stime).as_secs_f64();
    let cost = Cost { wall: start.elapsed().as_secs_f64(), cpu, memory: used.rusage.maxrss as f64 / MIB };
    assert!(cost.memory > peak_memory(std::process::id()), "the benchmark's own memory hides that of the command");
    cost
}

/// The kernel counts a parent's peak memory in its child's, so this first resets the peak to what is in use now.
pub fn spawn_measured(command: &mut Command) -> Child {
    std::fs::write("/proc/self/clear_refs", "5").unwrap();
    command.spawn().unwrap()
}

pub fn spawn(ns: &Namespace, mut command: Command, output: &str) -> Child {
    let file = |name| File::create(ns.path(name)).unwrap();
    spawn_measured(command.stdout(file(output)).stderr(file("stderr")))
}

pub fn measure(ns: &Namespace, command: Command, output: &str) -> Cost {
    let start = Instant::now();
    cost_of(spawn(ns, command, output), start)
}

/// The kubelet works on a one-second beat, and no contender should always meet it at the same point.
pub fn pause_at_random() {
    std::thread::sleep(Duration::from_millis(1500 + fastrand::u64(..1000)));
}

pub fn kubectl_in(ns: &Namespace, line: &str) -> Command {
    let mut command = kubectl();
    command.args(["-n", &ns.name]).args(words(line)).stdin(Stdio::null());
    command
}

pub fn lines_in(source: impl Read) -> usize {
    BufReader::new(source).split(b'\n').count()
}

pub fn lines_of(ns: &Namespace, output: &str) -> usize {
    lines_in(File::open(ns.path(output)).unwrap())
}

pub fn median(costs: &[Cost]) -> Cost {
    let middle = |part: fn(&Cost) -> f64| {
        let mut values: Vec<_> = costs.iter().map(part).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    };
    Cost { wall: middle(|cost| cost.wall), cpu: middle(|cost| cost.cpu), memory: middle(|cost| cost.memory) }
}

pub fn report(name: &str, cost: Cost, ours: Cost, lines: &str) {
    let Cost { wall, cpu, memory } = cost;
    let ratios = format!("{:.2}, {:.2}, {:.2}", ours.wall / wall, ours.cpu / cpu, ours.memory / memory);
    println!("| {name} | {wall:.2} s | {cpu:.3} s | {memory:.1} MiB | {lines} | {ratios} |");
}
