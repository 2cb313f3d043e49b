use crate::support::*;

const EXITS_ZERO_ON_TERM: &str = "trap 'echo bye; exit 0' TERM; echo up; sleep 600 & wait";

#[test]
fn a_job_prints_its_output_and_exits_with_its_own_code() {
    let ns = Namespace::new();
    ns.towline("run -- echo a; exit 7").exits(7).prints("a\n").says("exited with code 7");
    ns.towline("run -q --pod -- echo b").exits(0).prints("b\n").never_says("succeeded").never_says("created");
    ns.towline("run --pod -- exit 3").exits(3);
}

#[test]
fn going_over_the_memory_limit_names_the_limit() {
    let ns = Namespace::new();
    // The pause lets the runtime start listening for the kernel's notice.
    let job = ns.towline("run --memory 32Mi -o json -- sleep 2; tail /dev/zero").exits(137).says("32Mi").result();
    assert_eq!((&job["reason"], &job["hint"]), (&json!("OutOfMemory"), &json!("raise --memory, for example to 64Mi")));
}

#[test]
fn a_child_killed_for_memory_is_a_success_with_a_warning() {
    let ns = Namespace::new();
    ns.towline("run --memory 32Mi -- sleep 2; tail /dev/zero; sleep 1; exit 0")
        .exits(0)
        .says("killed for lack of memory");
}

#[test]
fn writing_past_the_disk_limit_is_an_eviction() {
    let ns = Namespace::new();
    let script = "echo writing; head -c 20000000 /dev/zero >/tmp/big; sleep 600";
    ns.towline(&format!("run --name full --disk 1Mi:5Mi -- {script}"))
        .exits(125)
        .prints("writing\n")
        .says("(Evicted)")
        .says("raise --disk");
    Running::start(ns.command("logs full").env("TOWLINE_STATE_DIR", ns.path("fresh")))
        .finish()
        .exits(0)
        .never_says("unable")
        .stdout
        .lines()
        .for_each(|line| assert_eq!(line, "writing"));
}

#[test]
fn a_pod_that_the_kubelet_evicts_and_that_exits_zero_is_not_a_success() {
    let ns = Namespace::new();
    let script = format!("head -c 20000000 /dev/zero >/tmp/big; {EXITS_ZERO_ON_TERM}");
    ns.towline(&format!("run --name full --disk 1Mi:5Mi -- {script}")).exits(125).says("(Evicted)");
    let stranger = Running::start(ns.command("wait full").env("TOWLINE_STATE_DIR", ns.path("fresh"))).finish();
    stranger.exits(125).says("(Evicted)");
}

#[test]
fn an_evicted_pod_is_evicted_whatever_it_exits_with() {
    for (flags, script, remark) in [
        ("", "echo up; sleep 600", "--survive-disruptions"),
        ("", EXITS_ZERO_ON_TERM, "Kubernetes calls the Job complete"),
        ("--survive-disruptions", EXITS_ZERO_ON_TERM, "no new attempt after exit code 0"),
    ] {
        let ns = Namespace::new();
        let mut run = ns.start(&format!("run --name drained {flags} -- {script}"));
        run.await_stdout("up");
        ns.evict(&ns.running_pod("drained"));
        run.finish().exits(125).says("(Evicted)").says(remark).never_says("gap");
    }
}

#[test]
fn a_job_that_survives_disruptions_starts_a_new_attempt() {
    let ns = Namespace::new();
    let mut run = ns.start(&format!("run --name spot --survive-disruptions -- echo up; {AWAIT_RELEASE}"));
    run.await_stdout("up");
    ns.evict(&ns.running_pod("spot"));
    run.await_stdout("up\nup\n");
    ns.release("spot");
    run.finish().exits(0).says("starting attempt 2");
}

#[test]
fn a_retry_that_passes_is_a_success_with_both_outputs() {
    let ns = Namespace::plain();
    let script = "if rm /once/NAME 2>/dev/null; then echo second; else touch /once/NAME; echo first; exit 1; fi"
        .replace("NAME", &ns.name);
    ns.towline(&format!("run --name flaky --retries 1 --volume host//var/log:/once -- {script}"))
        .exits(0)
        .prints("first\nsecond\n");
    ns.towline("logs flaky --attempt 2").exits(0).prints("second\n");
    let states: Vec<_> =
        ns.show("flaky")["attempts"].as_array().unwrap().iter().map(|attempt| attempt["state"].clone()).collect();
    assert_eq!(states, ["failed", "succeeded"]);
}

#[test]
fn a_job_that_someone_deletes_is_cancelled_even_if_it_exits_zero() {
    for cascade in ["background", "foreground", "orphan"] {
        let ns = Namespace::new();
        let mut run = ns.start(&format!("run --name doomed -o json -- {EXITS_ZERO_ON_TERM}"));
        run.await_stdout("\"up\"");
        ns.kubectl(&format!("delete job doomed --cascade={cascade} --wait=false"));
        let job = run.finish().exits(125).result();
        assert_eq!((&job["state"], &job["reason"]), (&json!("cancelled"), &json!("Deleted")), "{cascade}");
    }
}

#[test]
fn a_job_that_is_deleted_as_it_ends_gives_its_true_outcome() {
    let ns = Namespace::new();
    // With a deadline the Job decides, so the outcome has to be read from its last moments.
    for flags in ["", "--deadline 1h"] {
        ns.towline(&format!("run --ttl 0 {flags} -- echo a")).exits(0).prints("a\n");
        ns.towline(&format!("run --ttl 0 {flags} -- echo b; exit 9")).exits(9).prints("b\n");
    }
}

#[test]
fn the_deadline_ends_a_job_and_its_output_is_kept() {
    let ns = Namespace::new();
    ns.towline(&format!("run --name slow --deadline 12s -- {EXITS_ZERO_ON_TERM}"))
        .exits(124)
        .prints("up\nbye\n")
        .says("deadline of 12s")
        .never_says("gap");
    ns.towline("logs slow").exits(0).prints("up\nbye\n");
}

#[test]
fn a_command_that_cannot_be_run_gives_the_codes_of_a_shell() {
    let ns = Namespace::new();
    ns.towline_with("run", &["--", "no-such-program"])
        .exits(127)
        .says("(CommandNotFound)")
        .says("no-such-program")
        .prints("");
    ns.towline_with("run", &["--", "/etc/hosts"]).exits(126);
}

#[test]
fn a_failed_init_container_gives_its_output_and_code() {
    let ns = Namespace::new();
    let pod = json!({"initContainers": [Namespace::container("prepare", "echo no; exit 5")], "containers": [Namespace::container("main", "echo never")]});
    ns.create(Namespace::job("init", pod, json!({})));
    ns.towline("attach init --raw").exits(5).prints("no\n").says("init container prepare");
}

#[test]
fn a_native_sidecar_that_is_killed_does_not_change_the_code() {
    let ns = Namespace::new();
    let mut sidecar = Namespace::container("proxy", "echo ready; sleep 600");
    sidecar["restartPolicy"] = "Always".into();
    for code in [0, 4] {
        let pod = json!({"initContainers": [sidecar], "containers": [Namespace::container("main", &format!("echo work; exit {code}"))]});
        ns.create(Namespace::job(&format!("side{code}"), pod, json!({})));
        ns.towline(&format!("attach side{code}"))
            .exits(code)
            .prints_part("[proxy] ready\n")
            .prints_part("[main] work\n");
    }
}

#[test]
fn an_ordinary_sidecar_that_holds_the_job_is_named() {
    let ns = Namespace::new();
    let pod =
        json!({"containers": [Namespace::container("main", "exit 0"), Namespace::container("helper", "sleep 600")]});
    ns.create(Namespace::job("held", pod, json!({})));
    let mut attach = ns.start("attach held");
    assert!(attach.await_stderr("container main has ended with code 0, but helper still runs").is_running());
    ns.towline("attach held --sidecars stop").exits(0);
    assert!(ns.has("job/held"), "attach only looks");
}

#[test]
fn the_termination_message_is_in_the_result() {
    let ns = Namespace::new();
    let job = ns.towline("run -o json -- echo the table is locked >/dev/termination-log; exit 1").exits(1).result();
    assert!(job["message"].as_str().unwrap().contains("the table is locked"), "{job}");
}

#[test]
fn a_signal_cancels_the_job_and_drains_its_output() {
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let ns = Namespace::new();
        let mut run = ns.start(&format!("run --name stopped -- {EXITS_ZERO_ON_TERM}"));
        run.await_stdout("up").signal(signal).finish().exits(code).prints("up\nbye\n").never_says("gap");
        assert!(!ns.has("jobs,pods"));
        assert_eq!(ns.show("stopped")["state"], "cancelled");
    }
}

#[test]
fn a_second_signal_leaves_at_once() {
    let ns = Namespace::new();
    let mut run = ns.start("run --grace 1h -- echo up; sleep 600");
    run.await_stdout("up").signal(Signal::INT).await_stderr("was cancelled").signal(Signal::INT).finish().exits(130);
    assert!(ns.has("pods"));
}

#[test]
fn detaching_and_hanging_up_leave_the_job_running() {
    let ns = Namespace::new();
    let mut run = ns.start(&format!("run --name kept --on-interrupt detach -- echo up; {AWAIT_RELEASE}; exit 6"));
    run.await_stdout("up").signal(Signal::INT).finish().exits(130).says("towline attach kept");
    ns.start("attach kept").await_stdout("up").signal(Signal::TERM).finish().exits(143);
    // The tests themselves may run with hangups ignored.
    let mut other = ns.program("env");
    other.args(["--default-signal=HUP", "towline"]).args(words("run --name other -- echo up; sleep 600"));
    Running::start(&mut other).await_stdout("up").signal(Signal::HUP).finish();
    assert_eq!(ns.show("other")["state"], "running");
    ns.release("kept");
    ns.towline("wait kept").exits(6).prints("");
}
