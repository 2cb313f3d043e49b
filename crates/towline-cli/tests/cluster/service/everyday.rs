use super::fixture::as_member;
use crate::support::*;

#[test]
fn commands_take_the_latest_job_and_suggest_the_nearest_name() {
    as_member(everyday_cases::commands_take_the_latest_job_and_suggest_the_nearest_name);
}

#[test]
fn a_sweep_speaks_of_its_rows_and_its_hint_runs_the_failed_ones() {
    as_member(everyday_cases::a_sweep_speaks_of_its_rows_and_its_hint_runs_the_failed_ones);
}

#[test]
fn a_copy_tells_that_the_files_have_changed() {
    as_member(everyday_cases::a_copy_tells_that_the_files_have_changed);
}

#[test]
fn a_projects_file_makes_the_daily_command_short() {
    as_member(everyday_cases::a_projects_file_makes_the_daily_command_short);
}
