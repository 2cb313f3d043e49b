use crate::support::*;

#[test]
fn files_go_in_and_come_out() {
    shared_cases::files_go_in_and_come_out(&Namespace::new());
}

#[test]
fn with_no_agent_files_go_in_and_come_out() {
    shared_cases::files_go_in_and_come_out(Namespace::new().set("TOWLINE_AGENT", "off"));
}

#[test]
fn with_no_agent_outputs_are_the_last_attempts_and_an_arrays_go_by_index() {
    shared_cases::outputs_are_the_last_attempts_and_an_arrays_go_by_index(Namespace::new().set("TOWLINE_AGENT", "off"));
}

#[test]
fn with_no_agent_a_detached_job_keeps_its_outputs_for_fetch() {
    shared_cases::a_detached_job_keeps_its_outputs_for_fetch(Namespace::new().set("TOWLINE_AGENT", "off"));
}

#[test]
fn with_no_agent_fields_arrive_as_data() {
    shared_cases::fields_arrive_as_data(Namespace::new().set("TOWLINE_AGENT", "off"));
}

#[test]
fn outputs_are_the_last_attempts_and_an_arrays_go_by_index() {
    shared_cases::outputs_are_the_last_attempts_and_an_arrays_go_by_index(&Namespace::new());
}

#[test]
fn missing_outputs_turn_only_a_success_into_125() {
    shared_cases::missing_outputs_turn_only_a_success_into_125(&Namespace::new());
}

#[test]
fn a_detached_job_keeps_its_outputs_for_fetch() {
    shared_cases::a_detached_job_keeps_its_outputs_for_fetch(&Namespace::new());
}

#[test]
fn with_no_agent_large_files_cross_broken_connections_both_ways() {
    let mut ns = Namespace::new();
    let proxy = Proxy::in_front_of(&mut ns);
    ns.set("TOWLINE_REQUEST_TIMEOUT", "15s").set("TOWLINE_SEND_TIMEOUT", "3m");
    let noise = ns.write_noise("big", 20 << 20);
    let mut whole = vec!["head", "towline-fetching"];
    proxy.rule(move |request| match whole.iter().position(|script| request.line.contains(script)) {
        Some(position) => (whole.remove(position), Action::CutAfter(1 << 20)).1,
        None => Action::Pass,
    });
    // The limit on files' size shows that packing stopped early.
    ns.shell("ulimit -f 2000; towline submit --send big -- true").exits(2).says("700 KiB").says("towline run");
    ns.towline("run --name mover --agent off --send big:/in/data --fetch /out:back -- cp /in/data /out/copy").exits(0);
    assert!(std::fs::read(ns.path("back/copy")).unwrap() == noise);
    assert!(proxy.requests("head").len() >= 3 && proxy.requests("towline-fetching").len() >= 2);
    assert!(!ns.has("secrets"));
    ns.await_condition("mover", "Complete");
}

#[test]
fn a_job_whose_sender_died_ends_with_a_reason() {
    let mut ns = Namespace::new();
    let proxy = Proxy::in_front_of(&mut ns);
    ns.set("TOWLINE_SEND_TIMEOUT", "3s");
    ns.write_noise("big", 1 << 20);
    proxy.rule(|request| if request.line.contains("/exec?") { Action::Hang } else { Action::Pass });
    ns.start("run --name orphan --retries 3 --send big -- echo ran")
        .await_stderr("created job")
        .signal(Signal::KILL)
        .finish();
    let job = ns.towline("attach orphan -o json").exits(125).says("their sender has died").result();
    assert_eq!((&job["reason"], &job["failed"]), (&json!("SendFailed"), &json!(1)));
}

#[test]
fn the_hold_starts_when_the_command_ends_and_runs_out() {
    let ns = Namespace::new();
    ns.towline("submit --name brief --hold 5s --fetch /out -- touch /out/a").exits(0);
    ns.towline(&format!(
        "submit --name long --hold 5s --fetch /out/result.txt -- {AWAIT_RELEASE}; echo late >/out/result.txt"
    ))
    .exits(0);
    let mut fetching = ns.start("fetch long");
    ns.running_pod("long");
    ns.towline("submit --name clock -- sleep 8").exits(0);
    ns.await_condition("clock", "Complete");
    ns.await_condition("brief", "Complete");
    ns.towline("fetch brief").exits(1).says("--hold ran out");
    ns.release("long");
    fetching.finish().exits(0);
    assert_eq!(ns.read("result.txt"), "late\n");
}

#[test]
fn an_image_needs_no_shell_or_tar_and_its_user_owns_the_files() {
    let ns = Namespace::new();
    let secret = ns.write("private", "mine\n");
    std::fs::set_permissions(secret, std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
    ns.write("items", "one\n");
    // An empty volume hides all that the image has, so the program has to be sent too.
    ns.towline("run --fetch /tmp/cp -- cp /bin/busybox /tmp/cp").exits(0);
    let options = "run --user 1234 --volume empty:/bin --volume empty:/scratch --send cp --send private --each items --fetch /scratch/copy";
    ns.towline_with(options, &["--", "./cp", "private", "/scratch/copy"]).exits(0);
    assert_eq!(ns.read("copy/0/copy"), "mine\n");
}

#[test]
fn what_keeps_files_from_moving_is_told_plainly() {
    let mut ns = Namespace::new();
    ns.write("a", "a");
    ns.shell("TOWLINE_HELPER_IMAGE=nothing:1 towline run --agent off --send a -- true").exits(125).says("helper-image");
    ns.restrict(&["create,get,list,watch jobs,pods,pods/log,events"]);
    ns.towline("run --name blind --fetch out -- true").exits(125).says("pods/exec");
    assert!(!ns.has("job/blind"));
}

#[test]
fn a_folder_that_was_only_made_to_be_mounted_counts_as_missing() {
    let ns = Namespace::new();
    ns.towline("run --fetch /out -- true").exits(125).says("it wrote no /out");
    ns.towline("run --fetch /out/:empty --fetch /full -- touch /full/a").exits(0);
    ns.shell("stat -c %a empty full").prints("755\n755\n");
}

#[test]
fn the_outcome_comes_when_exec_is_out_of_reach() {
    let mut ns = Namespace::new();
    let proxy = Proxy::in_front_of(&mut ns);
    proxy.rule(|request| if request.line.contains("/exec?") { Action::Refuse(500, "") } else { Action::Pass });
    let runs = ["auto", "off"].map(|mode| {
        ns.start(&format!("run --agent {mode} --hold 5s --fetch out:{mode} -o json -- mkdir out; touch out/a"))
    });
    for mut run in runs {
        assert_eq!(run.finish().exits(125).result()["reason"], "FetchFailed");
    }
}
