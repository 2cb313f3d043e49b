//! Much input, and too much.

use crate::support::large_inputs::{EXCESSES, INPUTS, write_variables};
use crate::support::*;

#[test]
fn ten_times_the_usual_input_arrives_whole() {
    for input in INPUTS {
        let user = User::new();
        let count = input.usual * 10;
        let flags = (input.write)(&user, count);
        let printed = user.towline(&format!("run --dry-run -o json {flags}")).exits(0).stdout;
        if input.sign.is_empty() {
            assert!(printed.contains(&format!("\"completions\":{count}")), "{}", input.name);
        } else {
            assert!(printed.matches(input.sign).count() >= count, "{}", input.name);
        }
    }
}

#[test]
fn input_past_a_limit_is_refused_with_that_limit() {
    for (_, write, words) in EXCESSES {
        let user = User::new();
        user.towline(&format!("run --dry-run {}", write(&user))).exits(2).says(words).prints("");
    }
    User::new().towline("run --image busybox --kubeconfig /dev/zero").says("larger than the limit");
}

#[test]
fn a_local_job_gets_many_variables() {
    let user = User::local();
    write_variables(&user, 5000);
    user.towline("run --env-file vars.env -- env | grep -c =sign").exits(0).prints("5000\n");
}

#[test]
fn a_signal_ends_the_wait_for_a_manifest_on_stdin() {
    let user = User::new();
    let mut run =
        Running::start(user.command("run -f - --registry mirror.example").stdin(std::process::Stdio::piped()));
    // That warning comes before stdin is read.
    run.await_stderr("--registry does not change the images that a manifest names");
    run.signal(Signal::TERM).finish().exits(143).says("was not created");
}
