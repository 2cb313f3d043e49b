//! What a kill, a signal, a full disk or damage leaves, and how the next command goes on from there.

use crate::support::*;

#[test]
fn a_command_that_was_killed_between_its_job_and_its_secret_works_when_repeated() {
    let mut ns = Namespace::new();
    let proxy = Proxy::in_front_of(ns.set("TOKEN", "tk-1234"));
    ns.write("note", "sent\n");
    for (line, output) in [
        ("run --name named --secret TOKEN -- echo ${#TOKEN}", "7\n"),
        ("run --key keyed --send note -- cat note", "sent\n"),
    ] {
        let is_real = |request: &ProxiedRequest| request.line.contains("/secrets") && !request.line.contains("dryRun");
        let count = || proxy.requests("POST").iter().filter(|request| is_real(request)).count();
        let before = count();
        proxy.rule(move |request| if is_real(request) { Action::Hang } else { Action::Pass });
        let mut killed = ns.start(line);
        wait_until("the Secret is on its way", || count() > before);
        killed.signal(Signal::KILL).finish();
        proxy.come_back();
        ns.towline(line).exits(0).prints(output);
    }
    assert_eq!(ns.kubectl("get jobs -o name").lines().count(), 2);
}

#[test]
fn a_waiting_job_that_has_its_secret_keeps_its_name() {
    let mut ns = Namespace::new();
    ns.set("TOKEN", "tk-1234");
    let line = "submit --name waiting --secret TOKEN --node-selector none=such -- true";
    ns.towline(line).exits(0);
    ns.towline(line).exits(1).says("AlreadyRunning");
}

#[test]
fn a_slow_credential_plugin_does_not_delay_the_exit_after_a_signal() {
    let mut ns = Namespace::new();
    let proxy = Proxy::in_front_of(&mut ns);
    let script = "exec 2>&-; touch asked; while [ -e asked ]; do sleep 0.1; done";
    let plugin = json!({"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never", "command": "sh", "args": ["-c", script]});
    proxy.log_in(&mut ns, json!({"exec": plugin}));
    for line in ["run -- true", "run --key once -- true", "run --from job/earlier", "list"] {
        let mut command = ns.start(line);
        wait_until("the plugin runs", || ns.path("asked").exists());
        command.signal(Signal::TERM).finish().exits(143);
        std::fs::remove_file(ns.path("asked")).unwrap();
    }
}

#[test]
fn on_a_full_disk_jobs_run_with_a_warning_and_pruning_makes_room() {
    let ns = Namespace::new();
    let script = r#"
        set -e
        mkdir disk; mount -t tmpfs -o size=8m none disk; export TOWLINE_STATE_DIR=$PWD/disk
        towline run -q --local --name old -- head -c 3000000 /dev/urandom >/dev/null
        cat /dev/zero >disk/filler 2>/dev/null || true
        head -c 2000000 /dev/urandom >big
        towline run --send big -- wc -c big
        towline run --local --name here --send big -- sh -c 'seq 300000; exit 3' | tail -1
        towline wait --local here 2>/dev/null || echo exit $?
        cat /dev/zero >>disk/filler 2>/dev/null || true
        towline prune --older-than 0 >/dev/null
        towline run --local --name new -- echo again 2>after
        towline logs --local new
    "#;
    let ended = Running::start(ns.program("unshare").args(["-rm", "bash", "-c", script])).finish();
    ended.exits(0).prints("2000000 big\n300000\nexit 3\nagain\nagain\n").says("warning: the store in");
    assert!(!ns.read("after").contains("the store"), "{}", ns.read("after"));
}

#[test]
fn a_damaged_journal_of_a_deleted_job_gives_the_rest_under_the_clusters_present_name() {
    let ns = Namespace::new();
    let context = ns.kubectl("config current-context");
    let name_cluster = |name: &str| {
        ns.configure(&format!(
            "image = 'busybox:1.35'\ncluster = '{name}'\n[clusters.{name}]\ncontext = '{}'",
            context.trim()
        ));
    };
    name_cluster("before");
    ns.towline(&format!("run --name kept -- {}; {LET_LOG_FLUSH}", bursts(6))).exits(0);
    ns.kubectl("delete job kept");
    name_cluster("after");
    assert_eq!(ns.towline("attach kept -o json").exits(0).result()["cluster"], "after");

    let journal = files_under(&ns.store(), "*.log").remove(0);
    let mut bytes = std::fs::read(&journal).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    std::fs::write(&journal, &bytes).unwrap();
    let logs = ns.towline("logs kept").exits(0).says("damaged");
    assert!(logs.stdout.ends_with("6000\n") && is_part_of_numbers(&logs.stdout, 6000));
    assert_eq!(std::fs::read(&journal).unwrap(), bytes);
}
