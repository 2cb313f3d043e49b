//! Sessions with an agent over a network that fails, and with a pod that is no agent's.

use crate::support::*;
use std::io::Write;

fn behind_a_proxy_that_cuts() -> (Namespace, Proxy) {
    let mut ns = Namespace::new();
    let proxy = Proxy::in_front_of(&mut ns);
    ns.set("TOWLINE_REQUEST_TIMEOUT", "15s");
    let mut random = fastrand::Rng::with_seed(14);
    proxy.rule(move |_| Action::CutAfter(random.u64(1 << 20..4 << 20)));
    (ns, proxy)
}

#[test]
fn a_filter_loses_and_repeats_nothing_over_cut_connections() {
    let (ns, proxy) = behind_a_proxy_that_cuts();
    let noise = ns.write_noise("noise", 24 << 20);
    assert!(ns.shell("towline run -i -- cat <noise").exits(0).bytes == noise);
    assert!(proxy.requests("/exec?").len() > 5);
}

#[test]
fn large_files_cross_cut_connections_both_ways() {
    let (ns, proxy) = behind_a_proxy_that_cuts();
    let noise = ns.write_noise("big", 20 << 20);
    ns.towline("run --name mover --send big:/in/data --fetch /out:back -- cp /in/data /out/copy").exits(0);
    assert!(std::fs::read(ns.path("back/copy")).unwrap() == noise);
    assert!(proxy.requests("/exec?").len() > 10);
    ns.await_condition("mover", "Complete");
}

#[test]
fn a_long_transfer_shows_its_progress_on_a_terminal() {
    let mut ns = Namespace::new();
    let proxy = Proxy::in_front_of(&mut ns);
    ns.set("TOWLINE_REQUEST_TIMEOUT", "15s").write_noise("big", 8 << 20);
    let mut first = Some(Action::CutAfter(4 << 20));
    proxy.rule(move |request| match request.line.contains("/exec?") {
        true => first.take().unwrap_or(Action::Close),
        false => Action::Pass,
    });
    let mut terminal = Terminal::start(&ns, "run --send big -- true");
    terminal.await_text("sending").await_text("of 8 MiB");
    proxy.come_back();
    terminal.exits(0);
}

#[test]
fn a_filter_outlasts_silence_and_an_outage() {
    let mut ns = Namespace::new();
    let proxy = Proxy::in_front_of(&mut ns);
    let (mut run, mut stdin) = ns.start_with_stdin("run -i -- cat");
    writeln!(stdin, "one").unwrap();
    run.await_stdout("one\n");
    proxy.silence();
    writeln!(stdin, "two").unwrap();
    run.await_stdout("two\n");
    proxy.go_down();
    writeln!(stdin, "three").unwrap();
    drop(stdin);
    run.await_stderr("lost contact");
    proxy.come_back();
    run.finish().exits(0).prints("one\ntwo\nthree\n");
}

#[test]
fn a_job_with_a_terminal_goes_on_through_a_long_outage_and_keeps_its_exit_code() {
    let mut ns = Namespace::new();
    let proxy = Proxy::in_front_of(&mut ns);
    // It writes more than the agent keeps for a client, so it gets past that only once the agent has given up on one.
    let script = "cd /tmp; echo before; until [ -e go ]; do sleep 0.1; done; \
        printf '%01000d\\n' $(seq 2000); touch written; until [ -e end ]; do sleep 0.1; done; echo after; exit 4";
    let mut run = ns.start(&format!("run --name viewer -t -- {script}"));
    run.await_stdout("before");
    let pod = ns.running_pod("viewer");
    proxy.go_down();
    ns.kubectl(&format!("exec {pod} -- touch /tmp/go"));
    wait_until("it has gone on", || ns.kubectl(&format!("exec {pod} -- ls /tmp")).contains("written"));
    proxy.come_back();
    run.await_stderr("gave up waiting");
    ns.kubectl(&format!("exec {pod} -- touch /tmp/end"));
    run.finish().exits(4);
    ns.towline("logs viewer").exits(0).prints_part("after");
}

#[test]
fn outputs_come_although_exec_was_out_of_reach_for_long() {
    let mut ns = Namespace::new();
    let proxy = Proxy::in_front_of(&mut ns);
    ns.set("TOWLINE_REQUEST_TIMEOUT", "3s");
    proxy.rule(|request| if request.line.contains("/exec?") { Action::Refuse(500, "") } else { Action::Pass });
    let mut run = ns.start("run --fetch out -- mkdir out; echo a >out/a");
    run.await_stderr("cannot be reached");
    proxy.come_back();
    run.finish().exits(0);
    assert_eq!(ns.read("out/a"), "a\n");
}

#[test]
fn a_command_whose_client_died_does_not_see_its_input_end() {
    let ns = Namespace::new();
    let (mut run, mut stdin) = ns.start_with_stdin("run --name load -i -- cat; echo committed >&2");
    writeln!(stdin, "half").unwrap();
    run.await_stdout("half\n").signal(Signal::KILL).finish();
    // The agent itself and this command's relay are left, once the first relay has gone.
    wait_until("its connection has closed", || ns.towline("exec load -- pidof towline-agent | wc -w").stdout == "2\n");
    ns.towline("exec load -- pidof cat").exits(0);
    ns.towline("cancel load").exits(0);
    ns.towline("logs load").exits(0).prints("");
}

#[test]
fn lines_that_the_node_lost_are_a_certain_gap() {
    let mut ns = Namespace::new();
    ns.towline("submit --name short -- seq 100").exits(0);
    ns.await_condition("short", "Complete");
    let first_lines: String = ns.kubectl("logs job/short --timestamps").split_inclusive('\n').take(60).collect();
    let proxy = Proxy::in_front_of(&mut ns);
    proxy.rule(
        move |request| if request.line.contains("/log?") { Action::Reply(first_lines.clone()) } else { Action::Pass },
    );
    ns.set("TOWLINE_STATE_DIR", "fresh")
        .towline("attach short")
        .exits(0)
        .prints(&numbers(1..=60))
        .says("gap")
        .says("40 ");
}

#[test]
fn a_pod_that_answers_with_nonsense_gets_an_error() {
    let mut ns = Namespace::new();
    ns.set("TOWLINE_REQUEST_TIMEOUT", "2s");
    let script = "#!/bin/sh\n[ $1 != relay ] || exec cat /dev/urandom\nexec sleep 600\n";
    ns.create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "other"}, "data": {"towline-agent": script}}));
    let mut job = ns.towline("run --dry-run --name odd --agent on -o json -- true").exits(0).json();
    job["spec"]["template"]["spec"]["volumes"][0]["configMap"]["name"] = "other".into();
    ns.create(job);
    ns.running_pod("odd");
    ns.towline("cp odd:/etc copy").exits(1).says("cannot be understood");
    ns.towline("exec odd -- true").exits(123).prints("").says("cannot be understood");
    ns.shell("ls -A | grep -e copy -e towline-fetch").exits(1);
}
