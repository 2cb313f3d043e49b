//! Towline beside its peers, on the same cluster in the same run. `docs/performance.md` has the method.

mod agent;
mod cost;
mod inputs;
mod kept_pods;
mod many;
#[path = "../common/memory.rs"]
mod memory;
mod single;
#[path = "../../tests/support/mod.rs"]
mod support;

/// The largest comes last, since the cluster takes long to clear it away.
const BENCHMARKS: [(&str, fn()); 15] = [
    ("inputs", inputs::usual_and_tenfold),
    ("job", single::one_job),
    ("logs", single::log_throughput),
    ("memory", single::memory_with_a_paused_consumer),
    ("agent", agent::cost_to_a_job),
    ("files", agent::files_each_way),
    ("stdin", agent::a_filter),
    ("warm", kept_pods::a_warm_run),
    ("update", kept_pods::one_changed_file),
    ("workers", kept_pods::trivial_tasks),
    ("tasks", kept_pods::tenfold_tasks),
    ("real", many::a_hundred_real_jobs),
    ("pods", many::five_hundred_pods_logging),
    ("1000", || many::jobs_tracked(1000)),
    ("10000", || many::jobs_tracked(10_000)),
];

fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    println!("| command | wall | CPU | peak memory | result | Towline's share of each |\n|---|---|---|---|---|---|");
    for (name, benchmark) in BENCHMARKS {
        if chosen.is_empty() || chosen.iter().any(|choice| choice == name) {
            benchmark();
        }
    }
}
