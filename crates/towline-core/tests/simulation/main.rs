//! The tracker, the log cursor and the dealing of tasks against a simulated cluster, in virtual time.
//!
//! A tenth of the cases run unless `TOWLINE_TEST_THOROUGH` is set, as `scripts/test` does.
//! `TOWLINE_SIMULATION_SEED` runs one case; `TOWLINE_SIMULATION_CASES` sets how many run.

mod arrays;
mod cluster;
mod dealing;
mod follower;
mod injected;
mod jobs;
mod lifecycle;
mod logs;
mod recomputation;
mod start_failures;
mod worker;

const CASES: u64 = 10_000;

fn simulate(case: fn(&mut fastrand::Rng)) {
    simulate_times(CASES, case);
}

fn simulate_times(cases: u64, case: fn(&mut fastrand::Rng)) {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let cases = if std::env::var_os("TOWLINE_TEST_THOROUGH").is_some() { cases } else { cases / 10 };
    let all = 0..number("TOWLINE_SIMULATION_CASES").unwrap_or(cases);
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

#[test]
fn an_array_followed_change_by_change_agrees_with_a_full_recomputation() {
    simulate_times(200, arrays::case);
}

#[test]
fn injected_containers_change_no_outcome_and_repeat_no_success() {
    simulate_times(2000, injected::case);
}

#[test]
fn each_dealt_task_has_exactly_one_outcome() {
    simulate_times(1000, dealing::case);
}

#[test]
fn so_it_has_with_a_thousand_workers() {
    simulate_times(10, dealing::large_case);
}

#[test]
fn a_dealing_whose_journal_is_damaged_ends_and_invents_no_success() {
    simulate_times(1000, dealing::damaged_case);
}
