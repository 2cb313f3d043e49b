//! What large input costs, and the refusal of too much. None of it needs a cluster.

use crate::cost::{Cost, cost_with_code, median, spawn_measured};
use crate::support::large_inputs::{EXCESSES, INPUTS};
use crate::support::*;
use std::process::{Command, Stdio};

const ROUNDS: usize = 5;

fn measure(command: impl Fn() -> Command, code: i32) -> String {
    let once = |_| {
        let start = Instant::now();
        cost_with_code(spawn_measured(command().stdout(Stdio::null()).stderr(Stdio::null())), start, code)
    };
    let Cost { wall, memory, .. } = median(&(0..ROUNDS).map(once).collect::<Vec<_>>());
    format!("{:.0} ms, {memory:.0} MiB", wall * 1e3)
}

/// Writes input on a thread of its own, whose heap the allocator gives back. The main heap would stay large.
fn written(write: impl FnOnce() -> String + Send) -> String {
    std::thread::scope(|threads| threads.spawn(write).join().unwrap())
}

pub fn usual_and_tenfold() {
    println!("\n| input | count | Towline | kubectl |\n|---|---|---|---|");
    for input in INPUTS {
        for count in [input.usual, input.usual * 10] {
            let user = User::new();
            user.write("vars.env", "");
            let flags = written(|| (input.write)(&user, count));
            let ours = measure(|| user.command(&format!("run --dry-run -o json {flags}")), 0);
            let peer = |line: &str| {
                let mut command = user.program("kubectl");
                command.args(words(line)).stdin(std::fs::File::open(user.path("vars.env")).unwrap());
                command
            };
            // Where kubectl's cost is quadratic, it takes minutes on the larger input.
            let theirs = input.kubectl.filter(|_| count <= 5000).map(|line| measure(|| peer(line), 0));
            println!("| {} | {count} | {ours} | {} |", input.name, theirs.unwrap_or_default());
        }
    }
    println!("\n| refused | Towline |\n|---|---|");
    for (name, write, _) in EXCESSES {
        let user = User::new();
        let flags = written(|| write(&user));
        println!("| {name} | {} |", measure(|| user.command(&format!("run --dry-run {flags}")), 2));
    }
}
