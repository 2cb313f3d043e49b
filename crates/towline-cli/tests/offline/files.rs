use crate::support::*;

#[test]
fn files_go_in_and_come_out() {
    shared_cases::files_go_in_and_come_out(&User::local());
}

#[test]
fn outputs_are_the_last_attempts_and_an_arrays_go_by_index() {
    shared_cases::outputs_are_the_last_attempts_and_an_arrays_go_by_index(&User::local());
}

#[test]
fn missing_outputs_turn_only_a_success_into_125() {
    shared_cases::missing_outputs_turn_only_a_success_into_125(&User::local());
}

#[test]
fn a_detached_job_keeps_its_outputs_for_fetch() {
    shared_cases::a_detached_job_keeps_its_outputs_for_fetch(&User::local());
}

#[test]
fn paths_that_cannot_travel_are_refused_before_anything_runs() {
    let user = User::local();
    user.write("a", "a");
    for (flags, cause) in [
        ("--send missing", "missing: it cannot be read"),
        ("--send a:../up", "not a path that the job can have"),
        ("--send /dev/null", "neither a file nor a folder"),
        ("--send a:/etc/a", "a local job has no files of its own"),
        ("--fetch /", "not a path that the job can have"),
        ("--fetch out:a", "a is already there"),
        ("--fetch out --hold soon", "--hold"),
    ] {
        user.towline(&format!("run {flags} -- echo ran")).exits(2).prints("").says(cause);
    }
}

#[test]
fn a_large_file_that_does_not_compress_arrives_whole() {
    let user = User::local();
    user.shell("head -c 40M /dev/urandom >big && towline run --send big --fetch big:back -- true && cmp big back")
        .exits(0);
}

#[test]
fn a_link_in_the_destination_is_replaced_and_never_followed() {
    let user = User::local();
    user.write("elsewhere/file", "kept");
    user.shell("mkdir out; ln -s ../elsewhere out/sub").exits(0);
    user.towline("run --fetch out --force -- mkdir -p out/sub; echo new >out/sub/file").exits(0);
    assert_eq!((user.read("elsewhere/file"), user.read("out/sub/file")), ("kept".into(), "new\n".into()));
}
