use crate::support::*;

#[test]
fn an_array_counts_retries_by_index_and_exits_as_its_lowest_failure() {
    shared_cases::an_array_counts_retries_by_index_and_exits_as_its_lowest_failure(&User::local());
}

#[test]
fn fields_arrive_as_data() {
    shared_cases::fields_arrive_as_data(&User::local());
}

#[test]
fn fail_fast_stops_the_rest_and_rerun_takes_them_up() {
    shared_cases::fail_fast_stops_the_rest_and_rerun_takes_them_up(&User::local());
}

#[test]
fn arrays_that_cannot_run_are_refused_with_the_cause() {
    let user = User::new();
    user.write("empty.txt", "\n \n");
    user.write("two.txt", "a\nb\n");
    for (flags, cause) in [
        ("--array 9-1", "not an index or a range"),
        ("--array 0-999999999", "limit of 100000 tasks"),
        ("--array %5", "no indexes"),
        ("--array 0-1 --pod", "need a Job"),
        ("--array 1-2", "need the whole command"),
        ("--each empty.txt", "no task in it"),
        ("--each missing.csv", "missing.csv"),
        ("--each two.txt --array 0-2", "only tasks 0-1"),
        ("--array 0-1 --log-fraction 2", "a share from 0 to 1"),
        ("--failed", "rerun"),
    ] {
        user.towline(&format!("run --image busybox {flags}")).exits(2).says(cause);
    }
}
