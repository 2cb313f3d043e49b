//! What the agent gives, for someone who has only a token.

use super::fixture::*;
use crate::support::agent_cases::*;
use crate::support::*;
use std::io::Write;

#[test]
fn stdin_and_stdout_go_through_the_service() {
    as_member(|user| {
        a_job_with_stdin_is_a_filter(user);
        input_that_is_cut_short_never_looks_complete(user);
    });
}

#[test]
fn a_paused_reader_holds_back_only_its_own_command() {
    as_member(a_paused_reader_holds_the_command_back);
}

#[test]
fn terminals_go_through_the_service() {
    as_member(|user| {
        a_shell_has_a_terminal_that_resizes_and_takes_ctrl_c(user);
        a_terminal_needs_no_stdin(user);
    });
}

#[test]
fn running_and_kept_jobs_can_be_entered() {
    as_member(|user| {
        exec_and_cp_look_inside_a_running_job(user);
        a_failed_job_is_kept_for_a_look_inside(user);
    });
}

#[test]
fn ports_and_top_go_through_the_service() {
    as_member(|user| {
        ports_are_forwarded_on_loopback(user);
        usage_is_recorded_and_shown_live(user);
    });
}

#[test]
fn checkpoints_are_synced_and_fetched_after_an_interrupt() {
    as_member(|user| {
        sync_keeps_whole_checkpoints(user);
        let mut run = user.start(&format!("run --grace 1m --fetch out:last -- {CHECKPOINTING}"));
        run.await_stdout("training").signal(Signal::INT).finish().exits(130);
        assert_eq!(user.read("last/state"), "saved\n");
        setup_runs_first_and_its_failure_is_named(user);
    });
}

#[test]
fn a_job_with_no_agent_is_entered_as_kubectl_would() {
    as_member(|user| {
        user.towline("submit --name plain --agent off -- sleep 600").exits(0);
        user.shell("echo piped | towline exec -i plain -- sh -c 'cat; echo aside >&2; exit 4'")
            .exits(4)
            .prints("piped\n")
            .says("aside");
        let noise = user.write_noise("noise", 2 << 20);
        user.towline("cp noise plain:/tmp/copy").exits(0);
        user.towline("cp plain:/tmp/copy back").exits(0);
        assert!(std::fs::read(user.path("back")).unwrap() == noise);
        user.towline("submit -i -- cat").exits(2).says("a client that stays");
    });
}

#[test]
fn a_process_of_the_services_machine_has_streams_too() {
    let service = Service::local("");
    service.local_user().shell("echo piped | towline run -i -- cat").exits(0).prints("piped\n");
}

#[test]
fn a_stream_resumes_on_another_replica_with_no_byte_lost_or_repeated() {
    let ns = Namespace::new();
    let mut service = Service::on_cluster(&shared_stores(), "lease = '3s'");
    let ana = service.member("ana", &ns);
    let (mut run, mut stdin) = ana.start_with_stdin("run --name filter -i -- cat; exit 7");
    let feeding = std::thread::spawn(move || {
        stdin.write_all(numbers(1..=1_500_000).as_bytes()).unwrap();
        stdin
    });
    // With the reader paused, both directions have bytes on their way when the replica dies.
    run.await_stdout("\n").pause_reading(true);
    service.fail_over();
    run.pause_reading(false);
    let mut stdin = feeding.join().unwrap();
    service.process().signal(Signal::TERM).finish().exits(0);
    stdin.write_all(b"1500001\n").unwrap();
    drop(stdin);
    service.start();
    run.finish().exits(7).prints(&numbers(1..=1_500_001));
    assert_eq!(texts(service.call("GET /entries").is(200).as_array().unwrap(), "action"), ["attach"]);
    assert_pods_started(&ns, 1);
}
