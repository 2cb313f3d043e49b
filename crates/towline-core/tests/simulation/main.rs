//! The tracker and the log cursor against a simulated cluster, in virtual time.
//!
//! `TOWLINE_SIMULATION_SEED` runs one case; `TOWLINE_SIMULATION_CASES` sets how many run.

mod cluster;
mod jobs;
mod logs;

const CASES: u64 = 10_000;

fn simulate(case: fn(&mut fastrand::Rng)) {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let all = 0..number("TOWLINE_SIMULATION_CASES").unwrap_or(CASES);
    for seed in number("TOWLINE_SIMULATION_SEED").map_or(all, |seed| seed..seed + 1) {
        let passed = std::panic::catch_unwind(|| case(&mut fastrand::Rng::with_seed(seed)));
        assert!(passed.is_ok(), "repeat this case with TOWLINE_SIMULATION_SEED={seed}");
    }
}

#[test]
fn output_is_exactly_the_input_apart_from_reported_gaps() {
    simulate(logs::case);
}

#[test]
fn each_job_ends_once_with_its_true_outcome() {
    simulate(jobs::case);
}
