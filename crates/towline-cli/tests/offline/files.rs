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
fn paths_that_cannot_be_transferred_are_refused_before_anything_runs() {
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

/// Enough files that copying or removing them can be interrupted.
const MANY: usize = 10_000;

/// Runs a job that keeps `MANY` files in `out` for a fetch, and gives its name.
fn job_with_many_outputs(user: &User) -> String {
    let name = format!("made-{}", fastrand::u32(..));
    user.towline(&format!("submit --name {name} --fetch out -- mkdir out; seq {MANY} | split -l 1 -a 4 - out/"))
        .exits(0);
    user.towline(&format!("wait {name}")).exits(0);
    name
}

#[test]
fn a_fetch_clears_away_what_a_killed_one_has_left() {
    let user = User::local();
    let leftovers = || user.shell("ls -A | grep towline-fetch").stdout;
    let is_unpacking = || user.shell("ls -d .towline-fetching-*/.towline-fetch-*/out").code == Some(0);
    let mut name = String::new();
    // A fetch that outruns the kill has taken the outputs, so each try has a job of its own.
    wait_until("a fetch is killed in mid-course", || {
        user.shell("rm -rf out").exits(0);
        name = job_with_many_outputs(&user);
        let mut fetch = user.start(&format!("fetch {name}"));
        wait_until("it unpacks", || is_unpacking() || user.path("out").exists());
        drop(fetch.signal(Signal::KILL).finish());
        !leftovers().is_empty() && !user.path("out").exists()
    });
    user.towline(&format!("fetch {name}")).exits(0);
    assert_eq!((leftovers().as_str(), files_under(&user.path("out"), "*").len()), ("", MANY));
}

#[test]
fn outputs_that_a_killed_fetch_had_half_removed_are_never_fetched_as_whole() {
    let user = User::local();
    let kept = || files_under(&user.store(), "a???").len();
    let mut name = String::new();
    wait_until("a fetch is killed while it removes the job's copy", || {
        user.shell("rm -rf out").exits(0);
        name = job_with_many_outputs(&user);
        let mut fetch = user.start(&format!("fetch {name}"));
        wait_until("the outputs are in place", || user.path("out").exists());
        wait_until("it removes", || kept() < MANY);
        drop(fetch.signal(Signal::KILL).finish());
        kept() > 0
    });
    assert_eq!(files_under(&user.path("out"), "*").len(), MANY);
    user.towline(&format!("fetch {name} again")).exits(1).says("no longer holds its outputs");
    assert_eq!((user.path("again/out").exists(), kept()), (false, 0));
}
