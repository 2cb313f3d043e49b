//! Runs in a pod that is kept.

use crate::support::*;

/// A namespace whose user has `--warm` as a setting.
fn warm() -> Namespace {
    let mut ns = Namespace::new();
    ns.set("TOWLINE_WARM", "true");
    ns
}

fn pod_of(ns: &Namespace, flags: &str) -> String {
    ns.towline(&format!("run {flags} -- hostname")).exits(0).stdout.trim().to_owned()
}

#[test]
fn later_runs_reuse_the_pod_and_are_jobs_like_any_other() {
    let ns = Namespace::new();
    let run = |name: &str, script: &str| {
        let setup = "echo installing; echo once >>/tmp/setups";
        ns.towline_with(
            &format!("run --warm --name {name} --label team=ml --setup"),
            &[setup, "--", "sh", "-c", script],
        )
    };
    let first = run("first", "echo $TOWLINE_JOB; exit 3").exits(3).prints("installing\nfirst\n");
    first.says("is kept until it has been idle for 10m");
    run("second", "cat /tmp/setups; printf 'no newline'").exits(0).prints("once\nno newline").never_says("is kept");
    assert_eq!(ns.get("pods")["items"].as_array().unwrap().len(), 1);

    let job = ns.show("first");
    assert_eq!((&job["state"], &job["exitCode"], &job["labels"]["team"]), (&json!("failed"), &json!(3), &json!("ml")));
    assert!(
        job["usage"]["peakMemoryBytes"].as_u64() > Some(0) && job["history"].as_array().unwrap().len() == 3,
        "{job}"
    );
    ns.towline("logs first").exits(0).prints("installing\nfirst\n").never_says("deleted");
    ns.towline("attach first").exits(3).prints("installing\nfirst\n");
    ns.towline("events second").exits(0).prints_part("towline.job.succeeded");
    let names =
        || ns.towline("list -o json").exits(0).json_lines().iter().map(|job| job["name"].clone()).collect::<Vec<_>>();
    assert_eq!(names(), ["first", "second"]);
    ns.towline("rerun first --name third").exits(3).prints("third\n").never_says("is kept");
    ns.towline("delete first second").exits(0);
    assert_eq!(names(), ["third"]);
    run("third", "no-such-program").exits(127).never_says("is kept");
}

#[test]
fn only_what_has_changed_is_sent_and_what_was_removed_goes() {
    let mut ns = warm();
    let proxy = Proxy::in_front_of(&mut ns);
    ns.set("TOWLINE_REQUEST_TIMEOUT", "15s").write_noise("app/big", 4 << 20);
    for name in ["app/a", "app/b", "app/old/c", "app/kind"] {
        ns.write(name, "one\n");
    }
    let run = |script: &str| ns.towline(&format!("run --send app -- cd app; {script}")).exits(0);
    let inode = run("stat -c '%i %z' big").stdout;
    // A connection that carried the large file again would be cut.
    proxy.rule(|_| Action::CutAfter(1 << 20));
    ns.shell("cd app; echo two >a; rm -r b old kind; mkdir kind; echo new >kind/d; chmod +x a").exits(0);
    let listing = "find . ! -type d | sort; cat a kind/d; stat -c '%i %z' big; [ -x a ]";
    let expected = format!("./a\n./big\n./kind/d\ntwo\nnew\n{inode}");
    run(&format!("{listing}; echo spoiled >a; rm kind/d")).prints(&expected);
    run(listing).prints(&expected);
    assert_eq!(proxy.requests("/exec?").len(), 2 + 1);
    ns.towline("run --send app/kind/d -- find . ! -type d").exits(0).prints("./app/kind/d\n");
}

#[test]
fn nothing_of_one_run_reaches_the_next() {
    let mut ns = warm();
    ns.set("TOKEN", "hunter2");
    let leaving = "sleep 601 & setsid sh -c 'trap \"\" TERM; sleep 602' & echo $MODE $TOKEN";
    ns.towline(&format!("run -e MODE=secretive --secret TOKEN -- {leaving}")).exits(0).prints("secretive hunter2\n");
    let looking =
        "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline | tr '\\0' ' ' | grep -c 'secre[t]ive\\|hun[t]er2\\|sleep 6[0]'";
    ns.towline(&format!("run -- {looking}")).exits(1).prints("0\n").never_says("is kept");
    assert!(
        !ns.kubectl("get jobs,pods,secrets -o json").contains("hunter2")
            && !ns.get("jobs").to_string().contains("secretive")
    );
}

#[test]
fn a_pod_is_reused_only_by_its_owner_for_the_same_pod_and_setup() {
    let mut ns = warm();
    let first = pod_of(&ns, "");
    assert_eq!(pod_of(&ns, "-e A=1 --retries 2 --deadline 1h --grace 5s --idle 5m"), first);
    for flags in ["--memory 64Mi", "--setup true"] {
        assert_ne!(pod_of(&ns, flags), first);
    }
    assert_eq!(ns.towline("warm list -o json").exits(0).json_lines().len(), 3);
    ns.set("USER", "someone-else");
    ns.towline("warm list").exits(0).prints("").says("you have no warm pods");
    assert_ne!(pod_of(&ns, ""), first);
    ns.towline("warm stop").exits(0);
    assert_eq!(ns.get("jobs")["items"].as_array().unwrap().len(), 3);
}

#[test]
fn two_runs_at_once_both_work_and_each_pod_is_listed() {
    let ns = warm();
    let mut slow = ns.start(&format!("run --name slow -- hostname; {AWAIT_RELEASE}"));
    let busy_pod = slow.await_stdout("\n").stdout().trim().to_owned();
    ns.towline("run --name slow -- true").exits(125).says("is still active");
    assert_ne!(pod_of(&ns, ""), busy_pod);
    let pods = ns.towline("warm list -o json").exits(0).json_lines();
    let [busy, idle] = ["busy", "idle"].map(|state| pods.iter().find(|pod| pod["state"] == state).unwrap());
    assert!(busy["job"] == "slow" && busy["pod"] == *busy_pod && idle["endsInSeconds"].as_u64() > Some(400));
    ns.towline("warm stop no-such-pod").exits(1).says("warm list");
    ns.towline(&format!("warm stop {}", idle["name"].as_str().unwrap())).exits(0);
    ns.towline("exec slow -- touch /tmp/go");
    slow.finish().exits(0);
    ns.towline("warm list").exits(0).prints_part(busy["name"].as_str().unwrap());
}

#[test]
fn a_pod_ends_itself_when_idle_and_is_replaced_with_a_notice() {
    let ns = warm();
    let first = pod_of(&ns, "--idle 1s");
    wait_until("it has ended", || ns.get(&format!("pod/{first}"))["status"]["phase"] == "Succeeded");
    ns.towline("warm list").exits(0).prints("");
    ns.towline("run -- true").exits(0).says("has gone, so a new one is started");
}

#[test]
fn a_run_whose_pod_is_lost_says_why() {
    let ns = warm();
    let mut run = ns.start("run -- hostname; sleep 600");
    ns.evict(run.await_stdout("\n").stdout().trim());
    run.finish().exits(125).says("Evicted");
    let mut run = ns.start("run -- echo up; sleep 600");
    run.await_stdout("up");
    ns.towline("warm stop").exits(0);
    run.finish().exits(125).says("its warm pod was stopped");
    ns.towline("run --image no-such-image:1 --pull Never -- true").exits(125).says("ImageUnavailable");
    wait_until("no pod is left waiting", || ns.towline("warm list").stdout.is_empty());
}

#[test]
fn a_failed_setup_is_named_and_leaves_no_pod() {
    let ns = warm();
    agent_cases::setup_runs_first_and_its_failure_is_named(&ns);
    wait_until("only the good one is left", || ns.towline("warm list -o json").json_lines().len() == 1);
}

#[test]
fn signals_deadlines_and_retries_end_only_the_run() {
    let ns = warm();
    let pod = pod_of(&ns, "");
    let mut run = ns.start(&format!("run --name stopped --fetch out -- {}", agent_cases::CHECKPOINTING));
    run.await_stdout("training").signal(Signal::INT).finish().exits(130);
    assert_eq!((ns.read("out/state"), &ns.show("stopped")["state"]), ("saved\n".into(), &json!("cancelled")));
    ns.towline("run --deadline 1s --grace 1s -- trap '' TERM; sleep 600").exits(124).says("deadline of 1s");
    ns.towline("run --retries 2 -- echo try; exit 5").exits(5).prints("try\ntry\ntry\n").says("after 3 attempts");
    assert_eq!(pod_of(&ns, ""), pod);
}

#[test]
fn a_run_goes_on_without_its_client() {
    let ns = warm();
    let script = format!("echo before; {AWAIT_RELEASE}; echo after; exit 4");
    ns.start(&format!("run --name killed -- {script}")).await_stdout("before").signal(Signal::KILL).finish();
    assert!(ns.show("killed")["message"].as_str().unwrap().contains("no client is attached"));
    ns.towline("exec killed -- touch /tmp/go");
    ns.towline("attach killed").exits(4).prints("before\nafter\n");

    ns.towline("submit --name detached -- echo early; exit 6").exits(0).prints("detached\n").never_says("is kept");
    wait_until("its pod is free", || ns.towline("warm list -o json").json()["state"] == "idle");
    ns.towline("run -- echo between").exits(0).prints("between\n").never_says("is kept");
    ns.towline("wait detached").exits(6);
    ns.towline("logs detached").exits(0).prints("early\n");
    ns.towline("submit --name endless -- sleep 600").exits(0);
    ns.towline("cancel endless").exits(0);
    ns.towline("run -- ps").exits(0).never_says("is kept");
}

#[test]
fn files_go_in_and_come_out() {
    let ns = warm();
    shared_cases::missing_outputs_turn_only_a_success_into_125(&ns);
    ns.shell("rm -r .towline-fetch-*").exits(0);
    shared_cases::files_go_in_and_come_out(&ns);
    ns.towline("run --fetch /tmp/result.txt --fetch /made/deep -- echo 1 >/tmp/result.txt; mkdir -p /made/deep/x")
        .exits(0);
    assert!(ns.read("result.txt") == "1\n" && ns.path("deep/x").is_dir());
    agent_cases::sync_keeps_whole_checkpoints(&ns);
    assert_eq!(ns.get("pods")["items"].as_array().unwrap().len(), 1);
}

#[test]
fn streams_terminals_and_ports_work() {
    let ns = warm();
    agent_cases::a_job_with_stdin_is_a_filter(&ns);
    agent_cases::input_that_is_cut_short_never_looks_complete(&ns);
    agent_cases::a_shell_has_a_terminal_that_resizes_and_takes_ctrl_c(&ns);
    agent_cases::a_terminal_needs_no_stdin(&ns);
    agent_cases::the_terminal_is_restored_on_every_way_out(&ns);
    agent_cases::ports_are_forwarded_on_loopback(&ns);
}

#[test]
fn warm_pods_and_workers_run_beside_a_mesh_and_under_policies() {
    let ns = Namespace::plain();
    let _mesh = hostile::impose(&ns);
    ns.write("seed", "7\n");
    for output in ["one", "two"] {
        ns.towline(&format!("run --warm --send seed --fetch out:{output} -- mkdir out; cp seed out")).exits(0);
        assert_eq!(ns.read(&format!("{output}/seed")), "7\n");
    }
    assert_eq!(ns.get("pods")["items"].as_array().unwrap().len(), 1);
    ns.towline("warm stop").exits(0);
    ns.towline("run --workers 2 --array 0-3 --send seed --fetch out -- mkdir out; cp seed out").exits(0);
    assert_eq!(ns.read("out/3/seed"), "7\n");
    ns.towline("run --workers 1 --array 0-1 -- exit $TOWLINE_INDEX").exits(1);
    wait_until("no pod runs", || ns.get("pods --field-selector status.phase=Running")["items"] == json!([]));
}
