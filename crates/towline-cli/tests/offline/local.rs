use crate::support::*;

const AWAIT_FILE: &str = "until rm go 2>/dev/null; do sleep 0.02; done";

fn is_alive(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{}/stat", pid.trim())).is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn a_local_job_gives_its_bytes_and_code_with_no_cluster() {
    let user = User::new();
    let run = user.towline(r"run --local -- echo a; echo b >&2; printf '\377\r\nend'; exit 7").exits(7);
    assert_eq!(run.bytes, b"a\nb\n\xff\r\nend");
    user.towline("run --local -- kill -9 $$").exits(137);
    user.towline_with("run --local", &["--", "no-such-program"]).exits(127).says("(CommandNotFound)");
    user.towline_with("run --local", &["--", "/etc/passwd"]).exits(126);
    user.towline("run --local").exits(2).says("needs a command");
    user.towline("run --image busybox -- true").exits(125).says("no cluster is set up").says("--local");
}

#[test]
fn it_has_the_same_environment_and_names_what_it_cannot_honour() {
    let mut user = User::local();
    user.set("TOKEN", "tk-5d1e").write("sub/.keep", "");
    let flags = "--name env -n ml -e A=$(HOME)$$ --secret TOKEN --workdir sub --cpu 2 --gpu 1";
    let run =
        user.towline(&format!("run {flags} -- echo $A ${{#TOKEN}} $TOWLINE_JOB $TOWLINE_NAMESPACE ${{PWD##*/}}; cat"));
    run.exits(0).prints("$(HOME)$$ 7 env ml sub\n").says("cannot honour --cpu, --gpu");
    assert!(!user.store_holds("tk-5d1e"));
}

#[test]
fn it_is_retried_and_ends_at_its_deadline() {
    let user = User::local();
    user.towline("run --retries 1 -- rm once 2>/dev/null && echo second || { touch once; echo first; exit 1; }")
        .exits(0)
        .prints("first\nsecond\n");
    user.towline("run --retries 2 -- echo try; exit 3").exits(3).prints("try\ntry\ntry\n").says("after 3 attempts");
    user.towline("run --deadline 2s -- trap 'exit 0' TERM; echo a; sleep 600 & wait")
        .exits(124)
        .prints("a\n")
        .says("(DeadlineExceeded)");
    user.towline("run --deadline 2s --grace 1s -- trap '' TERM; sleep 600").exits(124);
}

#[test]
fn an_interrupt_cancels_it_with_all_its_processes() {
    let user = User::local();
    let mut run =
        user.start("run --name group -- trap 'echo bye; exit 0' TERM; (trap '' TERM; exec sleep 600) & echo $!; wait");
    let child = run.await_stdout("\n").stdout();
    run.signal(Signal::INT).finish().exits(130).prints(&format!("{child}bye\n"));
    wait_until("its child is gone", || !is_alive(&child));
    assert_eq!(user.show("group")["state"], "cancelled");
}

#[test]
fn a_submitted_job_outlives_the_command_and_can_be_managed() {
    let user = User::local();
    user.towline(&format!("submit --name first -l team=ml -- echo a; {AWAIT_FILE}; echo b; exit 3"))
        .exits(0)
        .prints("first\n");
    user.towline("submit --name second -- echo up; sleep 600").exits(0);
    let mut logs = user.start("logs -f first");
    logs.await_stdout("a\n");
    user.towline("logs first").exits(0).prints("a\n");
    user.towline("list -l team=ml --state running -o name").prints("first\n");
    user.towline("run --name first -- true").exits(125).says("AlreadyRunning");
    user.towline("wait first --timeout 100ms").exits(124);
    user.write("go", "");
    logs.finish().exits(0).prints("a\nb\n");
    user.towline("wait first --local=false").exits(3).says("is a local job");
    user.towline("cancel second").exits(0);
    user.towline("attach second").exits(125).says("(Cancelled)");
    user.towline("delete second").exits(0);
    user.towline("list -o name --local=false").prints("first\n");
    user.towline("list -o name --history").prints("first\nsecond\n");
    user.towline("run --name first -- echo again").exits(0).prints("again\n");
}

#[test]
fn killing_the_command_leaves_the_job_and_killing_its_supervisor_loses_it() {
    let user = User::local();
    user.start(&format!("run --name kept -- echo a; {AWAIT_FILE}; echo b; exit 3"))
        .await_stdout("a")
        .signal(Signal::KILL)
        .finish();
    user.write("go", "");
    user.towline("attach kept").exits(3).prints("a\nb\n");
    let mut run = user.start(&format!("run --name orphan -- echo a; {AWAIT_FILE}; kill -9 {SUPERVISOR}"));
    run.await_stdout("a");
    user.write("go", "");
    run.finish().exits(123).prints("a\n").says("gap");
    assert_eq!(user.show("orphan")["state"], "lost");
}

#[test]
fn rerun_asks_for_the_values_that_were_not_stored() {
    let user = User::local();
    user.towline("run --name first --retries 1 -e MODE=fast -- echo $MODE; exit 3").exits(3);
    user.towline("rerun first").exits(2).says("-e MODE=VALUE");
    user.towline("rerun first -e MODE=slow").exits(3).prints("slow\nslow\n").never_says("warning");
}

#[test]
fn racing_submissions_of_one_key_run_once() {
    let user = User::local();
    for mut run in [(); 5].map(|()| user.start("run --key once -- echo x >>runs; cat runs")) {
        run.finish().exits(0).prints("x\n");
    }
}

#[test]
fn output_that_cannot_be_written_is_never_a_success() {
    User::local()
        .shell("towline run -- echo a >/dev/full")
        .says("cannot write to stdout")
        .code
        .filter(|code| [123, 125].contains(code))
        .unwrap();
}

#[test]
fn the_status_line_keeps_clear_of_the_output_on_a_terminal() {
    let user = User::local();
    user.write("job.sh", format!("echo one; {AWAIT_FILE}; echo two"));
    let mut terminal = Running::start(
        user.program("script")
            .args(["-qec", "stty cols 80; towline run --name shown -- sh job.sh", "/dev/null"])
            .stdin(std::process::Stdio::piped()),
    );
    terminal.await_stdout("one").await_stdout("s] shown running");
    user.write("go", "");
    let screen = terminal.finish().exits(0).stdout;
    let visible: Vec<_> = screen.lines().map(|line| line.rsplit("\r\x1b[K").next().unwrap()).collect();
    assert_eq!(visible[1..3], ["one", "two"], "{screen:?}");
}

#[test]
fn it_never_stands_in_for_a_job_of_a_cluster_that_was_named() {
    let user = User::new();
    user.write("sub/file", "");
    user.towline_with("run --local --name here --workdir sub", &["--", "printenv", "PWD"])
        .exits(0)
        .prints_part("/sub\n");
    user.towline("wait here").exits(0).says("is a local job");
    user.towline("wait here --context absent").exits(123).says("kubeconfig");
    user.towline("list --kubeconfig absent").exits(1).prints("");
}

#[test]
fn what_a_killed_supervisor_has_left_running_can_be_cancelled() {
    let user = User::local();
    let mut run =
        user.start(&format!("run --name left -- echo $$; {AWAIT_FILE}; kill -9 {SUPERVISOR}; exec sleep 600"));
    let process = run.await_stdout("\n").stdout();
    user.write("go", "");
    run.finish().exits(123);
    assert!(is_alive(&process));
    user.towline("cancel left").exits(0).says("cancelled job left");
    wait_until("it is gone", || !is_alive(&process));
    assert_eq!(user.show("left")["state"], "cancelled");
}

#[test]
fn a_secret_that_is_typed_as_the_command_is_never_stored() {
    let mut user = User::local();
    user.set("TOKEN", "tk-77c1e0");
    user.towline_with("run --secret TOKEN", &["--", "tk-77c1e0"]).exits(127).never_says("77c1e0");
    user.towline_with("run --secret TOKEN", &["--", "true", "--token=tk-77c1e0"]).exits(0);
    assert!(!user.store_holds("77c1e0"));
}
