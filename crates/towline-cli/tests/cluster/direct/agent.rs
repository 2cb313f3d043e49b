use crate::support::*;

#[test]
fn a_job_with_stdin_is_a_filter() {
    agent_cases::a_job_with_stdin_is_a_filter(&Namespace::new());
}

#[test]
fn input_that_is_cut_short_never_looks_complete() {
    agent_cases::input_that_is_cut_short_never_looks_complete(&Namespace::new());
}

#[test]
fn a_paused_reader_holds_the_command_back() {
    agent_cases::a_paused_reader_holds_the_command_back(&Namespace::new());
}

#[test]
fn unread_stdin_is_told_of_once() {
    agent_cases::unread_stdin_is_told_of_once(&Namespace::new());
}

#[test]
fn a_shell_has_a_terminal_that_resizes_and_takes_ctrl_c() {
    agent_cases::a_shell_has_a_terminal_that_resizes_and_takes_ctrl_c(&Namespace::new());
}

#[test]
fn the_terminal_is_restored_on_every_way_out() {
    agent_cases::the_terminal_is_restored_on_every_way_out(&Namespace::new());
}

#[test]
fn a_terminal_needs_no_stdin() {
    agent_cases::a_terminal_needs_no_stdin(&Namespace::new());
}

#[test]
fn exec_and_cp_look_inside_a_running_job() {
    agent_cases::exec_and_cp_look_inside_a_running_job(&Namespace::new());
}

#[test]
fn a_failed_job_is_kept_for_a_look_inside() {
    agent_cases::a_failed_job_is_kept_for_a_look_inside(&Namespace::new());
}

#[test]
fn usage_is_recorded_and_shown_live() {
    agent_cases::usage_is_recorded_and_shown_live(&Namespace::new());
}

#[test]
fn a_checkpoint_written_on_sigterm_is_fetched() {
    agent_cases::a_checkpoint_written_on_sigterm_is_fetched(&Namespace::new());
}

#[test]
fn sync_keeps_whole_checkpoints() {
    agent_cases::sync_keeps_whole_checkpoints(&Namespace::new());
}

#[test]
fn setup_runs_first_and_its_failure_is_named() {
    agent_cases::setup_runs_first_and_its_failure_is_named(&Namespace::new());
}

#[test]
fn ports_are_forwarded_on_loopback() {
    agent_cases::ports_are_forwarded_on_loopback(&Namespace::new());
}

#[test]
fn the_end_of_a_burst_arrives_whole_also_with_nobody_attached() {
    let ns = Namespace::new();
    ns.towline("submit --name alone -- seq 100000").exits(0);
    ns.towline("run -- seq 100000").exits(0).prints(&numbers(1..=100_000)).never_says("gap");
    ns.await_condition("alone", "Complete");
    assert!(ns.kubectl("logs job/alone -c main") == numbers(1..=100_000));
}

#[test]
fn the_commands_own_termination_message_is_kept() {
    let ns = Namespace::new();
    ns.towline("run --name told -- printf 'bad shard' >/dev/termination-log; exit 3").exits(3).says("bad shard");
    let message = r#"{.items[0].status.containerStatuses[?(@.name=="main")].state.terminated.message}"#;
    assert_eq!(ns.kubectl(&format!("get pods -o jsonpath={message}")), "bad shard");
}

#[test]
fn signals_reach_the_command_and_orphans_are_reaped() {
    let ns = Namespace::new();
    // With this grace period, a command that missed its SIGTERM would outlast the test's patience.
    let mut run = ns.start("run --name sleeper --grace 1h -- (true &); (true &); echo up; exec sleep 1000");
    run.await_stdout("up");
    wait_until("no zombie is left", || !ns.towline("exec sleeper -- ps -o stat").exits(0).stdout.contains('Z'));
    run.signal(Signal::INT).finish().exits(130);
    wait_until("its pod is gone", || !ns.has("pods"));
}

#[test]
fn an_images_own_stop_signal_leaves_time_for_a_checkpoint() {
    let ns = Namespace::new();
    let script = format!("trap 'echo >out/interrupted; exit' INT; ({}) & wait", agent_cases::CHECKPOINTING);
    let mut run = ns.start(&format!("run --name train --image sigint:1 --grace 1m --fetch out -- {script}"));
    run.await_stdout("training");
    ns.towline("cancel train").exits(0);
    run.finish().exits(125);
    assert!(ns.path("out/interrupted").exists());
    assert_eq!(ns.read("out/state"), "saved\n");
}

#[test]
fn exit_codes_are_those_of_a_job_with_no_agent() {
    let ns = Namespace::new();
    for command in [&["no-such-program"][..], &["/etc"], &["sh", "-c", "sh -c 'kill -9 $$'; exit $?"]] {
        let arguments = [&["--"], command].concat();
        let [with, without] = ["on", "off"].map(|mode| {
            let job = ns.towline_with(&format!("run -o json --agent {mode}"), &arguments).result();
            (job["exitCode"].clone(), job["reason"].clone())
        });
        assert_eq!(with, without, "{command:?}");
    }
    ns.towline("run -- kill -SEGV $$").exits(139).says("segmentation fault");
}

#[test]
fn a_checkpoint_is_fetched_after_an_eviction() {
    let ns = Namespace::new();
    let mut run = ns.start(&format!("run --name evicted --grace 1m --fetch out -- {}", agent_cases::CHECKPOINTING));
    run.await_stdout("training");
    ns.evict(&ns.running_pod("evicted"));
    run.finish().exits(125).says("Evicted");
    assert_eq!(ns.read("out/state"), "saved\n");
}

#[test]
fn files_need_no_helper_and_any_path_can_be_fetched() {
    let mut ns = Namespace::new();
    ns.set("TOWLINE_HELPER_IMAGE", "nothing:1");
    ns.write("items", "one\n");
    let noise = ns.write_noise("big", 2 << 20);
    ns.towline("run --each items --send big --fetch copy -- cp big copy").exits(0);
    assert!(std::fs::read(ns.path("copy/0/copy")).unwrap() == noise);
}

#[test]
fn a_folder_of_the_image_is_fetched_with_what_it_had() {
    let ns = Namespace::plain();
    ns.towline("run --fetch /bin -- echo new >/bin/added").exits(0);
    assert!(ns.path("bin/busybox").is_file() && ns.read("bin/added") == "new\n");
}

#[test]
fn a_job_with_no_agent_can_be_entered_as_with_kubectl() {
    let ns = Namespace::new();
    ns.towline("submit --name bare --agent off -- sleep 600").exits(0);
    // Before 1.30, Kubernetes cannot tell a command that its input has ended.
    let reader = if ns.minor_version() < 30 { "head -1" } else { "cat" };
    ns.shell(&format!("echo in | towline exec -i bare -- sh -c '{reader}; echo aside >&2; exit 6'"))
        .exits(6)
        .prints("in\n")
        .says("aside");
    let noise = ns.write_noise("data/a", 1 << 20);
    ns.towline("cp data bare:/tmp").exits(0);
    ns.towline("cp bare:/tmp/data/a back").exits(0);
    assert!(std::fs::read(ns.path("back")).unwrap() == noise);
    Terminal::start(&ns, "exec -it bare -- until stty size | grep 100; do sleep 0.1; done")
        .exits(0)
        .await_text("30 100");
    ns.towline("top bare").exits(0).says("no agent");
}

#[test]
fn a_sent_file_hides_the_one_in_a_volume_and_does_not_replace_it() {
    let ns = Namespace::plain();
    ns.write("config", "mine\n");
    let mut first = Namespace::container("first", "echo theirs >/data/config");
    first["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
    let mut main = Namespace::container("main", "cat /data/config /same/config");
    main["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}, {"name": "data", "mountPath": "/same"}]);
    let pod = json!({"initContainers": [first], "containers": [main], "volumes": [{"name": "data", "emptyDir": {}}]});
    ns.write("job.json", Namespace::job("both", pod, json!({})).to_string());
    ns.towline("run -f job.json --agent on --user 0 --send config:/data/config --raw")
        .exits(0)
        .prints("mine\ntheirs\n");
}
