//! The lifecycle rules, each against the part of a cluster that it deals with.

mod admission;
mod creation;
mod idle;
mod log_reading;
mod watchdog;

use crate::simulate;

#[test]
fn an_object_is_created_at_most_once_and_never_mistaken_for_anothers() {
    simulate(creation::case);
}

#[test]
fn what_towline_adds_to_a_pod_comes_to_fit_any_namespace_that_the_job_fits() {
    simulate(admission::case);
}

#[test]
fn an_idle_job_wakes_before_it_ends_and_comes_to_the_same_outcome() {
    simulate(idle::ending_case);
}

#[test]
fn an_idle_job_wakes_when_it_gets_stuck() {
    simulate(idle::stuck_case);
}

#[test]
fn a_log_is_read_in_full_or_its_loss_is_reported() {
    simulate(log_reading::case);
}

#[test]
fn the_watchdog_stops_every_stuck_job_and_no_other() {
    simulate(watchdog::case);
}
