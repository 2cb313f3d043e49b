use crate::support::*;

#[test]
fn a_job_with_stdin_is_a_filter() {
    agent_cases::a_job_with_stdin_is_a_filter(&User::local());
}

#[test]
fn input_that_is_cut_short_never_looks_complete() {
    agent_cases::input_that_is_cut_short_never_looks_complete(&User::local());
}

#[test]
fn a_paused_reader_holds_the_command_back() {
    agent_cases::a_paused_reader_holds_the_command_back(&User::local());
}

#[test]
fn unread_stdin_is_told_of_once() {
    agent_cases::unread_stdin_is_told_of_once(&User::local());
}

#[test]
fn a_shell_has_a_terminal_that_resizes_and_takes_ctrl_c() {
    agent_cases::a_shell_has_a_terminal_that_resizes_and_takes_ctrl_c(&User::local());
}

#[test]
fn the_terminal_is_restored_on_every_way_out() {
    agent_cases::the_terminal_is_restored_on_every_way_out(&User::local());
}

#[test]
fn a_terminal_needs_no_stdin() {
    agent_cases::a_terminal_needs_no_stdin(&User::local());
}

#[test]
fn exec_and_cp_look_inside_a_running_job() {
    agent_cases::exec_and_cp_look_inside_a_running_job(&User::local());
}

#[test]
fn a_failed_job_is_kept_for_a_look_inside() {
    agent_cases::a_failed_job_is_kept_for_a_look_inside(&User::local());
}

#[test]
fn usage_is_recorded_and_shown_live() {
    agent_cases::usage_is_recorded_and_shown_live(&User::local());
}

#[test]
fn a_checkpoint_written_on_sigterm_is_fetched() {
    agent_cases::a_checkpoint_written_on_sigterm_is_fetched(&User::local());
}

#[test]
fn sync_keeps_whole_checkpoints() {
    agent_cases::sync_keeps_whole_checkpoints(&User::local());
}

#[test]
fn setup_runs_first_and_its_failure_is_named() {
    agent_cases::setup_runs_first_and_its_failure_is_named(&User::local());
}

#[test]
fn ports_are_forwarded_on_loopback() {
    agent_cases::ports_are_forwarded_on_loopback(&User::local());
}

#[test]
fn options_that_cannot_work_are_refused_with_the_reason() {
    let user = User::new();
    let refusals = [
        ("run --dry-run --agent off -i -- cat", "--agent is off"),
        ("run --dry-run --agent maybe -- true", "auto"),
        ("run --dry-run -t", "entrypoint"),
        ("run --dry-run -i --array 0-1 -- cat", "only one pod can read stdin"),
        ("run --dry-run --sync 1m -- true", "--fetch"),
        ("run --dry-run --port 70000 -- true", "70000"),
        ("run --dry-run --keep-failed 1m --restart-policy OnFailure -- true", "cannot be kept"),
        ("submit -i -- cat", "a client that stays"),
    ];
    for (line, reason) in refusals {
        user.shell(&format!("TOWLINE_IMAGE=app towline {line}")).exits(2).prints("").says(reason);
    }
    user.towline("cp a b").exits(2).says("NAME:PATH");
}

#[test]
fn a_dry_run_shows_the_agent_only_when_asked_and_patches_see_the_users_command() {
    let user = User::new();
    let main = json!({"name": "main", "command": ["b", "1"]});
    user.write("patch.json", json!({"spec": {"template": {"spec": {"containers": [main]}}}}).to_string());
    let dry_run = |flags: &str| {
        let line = format!("run --dry-run --name job --image app --patch patch.json -o json {flags}");
        user.towline_with(&line, &["--", "a", "1"]).exits(0).json()
    };
    assert_eq!(dry_run("")["spec"]["template"]["spec"], dry_run("--agent off")["spec"]["template"]["spec"]);
    let with_agent = dry_run("--agent on");
    let command = with_agent["spec"]["template"]["spec"]["containers"][0]["command"].as_array().unwrap();
    assert!(
        command[0].as_str().unwrap().ends_with("/towline-agent")
            && command.ends_with(&[json!("--"), json!("b"), json!("1")]),
        "{command:?}"
    );
}

#[test]
fn fetching_adds_at_most_a_minute_to_the_pods_grace_period() {
    let grace = |flags: &str| {
        let line = format!("run --dry-run --image app --agent on --grace 7s -o json {flags} -- true");
        User::new().towline(&line).exits(0).json()["spec"]["template"]["spec"]["terminationGracePeriodSeconds"].clone()
    };
    assert_eq!(["", "--fetch out", "--fetch out --hold 10s"].map(grace), [7, 67, 17].map(Value::from));
}

#[test]
fn a_local_job_inherits_its_callers_descriptors() {
    User::local().shell("towline run -- cat <(echo a)").exits(0).prints("a\n");
}

#[test]
fn sync_copies_the_other_files_while_one_keeps_changing() {
    let user = User::local();
    // It rests for long enough to be taken as whole, and is too large to be read in the rest of that time.
    let script = "mkdir out; echo a >out/steady; truncate -s 200M out/busy; while sleep 0.25; do echo >>out/busy; done";
    let mut run = user.start(&format!("run --fetch out --sync 1s -- {script}"));
    wait_until("the steady one is here", || user.path("out/steady").exists());
    run.signal(Signal::INT).finish().exits(130).never_says("--sync cannot");
}
