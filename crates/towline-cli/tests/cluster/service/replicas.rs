//! Replicas die and freeze, and each submission still runs once, with each line once.

use super::fixture::*;
use crate::support::*;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};

const SHORT_LEASE: &str = "lease = '3s'";

fn in_three_parts() -> String {
    format!("seq 1 300; {AWAIT_RELEASE}; seq 301 600; {AWAIT_RELEASE}; seq 601 900; {LET_LOG_FLUSH}; exit 5")
}

#[test]
fn another_replica_continues_the_logs_of_one_that_is_killed() {
    let (ns, stores) = (Namespace::new(), shared_stores());
    let mut first = Service::on_cluster(&stores, SHORT_LEASE);
    let token = first.token("ana", "submit", &[&ns.name]);
    let ana = first.user(&token);
    let mut run = ana.start(&format!("run --name long --ttl 0 -- {}", in_three_parts()));
    run.await_stdout("300\n");
    let mut second = Service::on_cluster(&stores, SHORT_LEASE);
    let elsewhere = second.user(&token);
    let mut watching = elsewhere.start("attach long -o json");
    first.kill();
    ns.release("long");
    watching.await_stdout(r#""text":"600""#);
    assert!(second.metric("takeovers_total") >= 1.0);

    first.start();
    let database = stores.split(' ').nth(1).unwrap();
    let others = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()";
    ana.shell(&format!("psql {database} -c 'SELECT pg_terminate_backend(pid) FROM {others}'")).exits(0);
    run.await_stdout("600\n");
    second.process().signal(Signal::TERM);
    ns.release("long");
    second.process().finish().exits(0);
    run.finish().exits(5).prints(&numbers(1..=900)).says("the service answers again").never_says("gap");
    second.start();
    let lines = watching.finish().exits(5).json_lines();
    assert_eq!(texts(&lines, "text").join("\n") + "\n", numbers(1..=900));
    let mut ids = texts(&lines, "id");
    let count = ids.len();
    ids.sort();
    ids.dedup();
    assert_eq!(ids.len(), count);
    assert_pods_started(&ns, 1);
}

#[test]
fn a_crash_at_each_step_of_a_dispatch_leaves_exactly_one_job() {
    let (ns, mut service) = (Namespace::new(), Service::new("", ""));
    let proxy = Proxy::in_front_of(&mut service.operator);
    service.operator.set("TOWLINE_REQUEST_TIMEOUT", "60s");
    service.start();
    let mut ana = service.member("ana", &ns);
    ana.set("WORD", "once");
    let steps = [
        ("POST /apis/batch", false),
        ("POST /apis/batch", true),
        (&format!("POST /api/v1/namespaces/{}/secrets", ns.name), true),
        ("PATCH", false),
        ("PATCH", true),
    ];
    for (number, (step, is_carried_out)) in steps.into_iter().enumerate() {
        let reached = Arc::new(AtomicBool::new(false));
        let (trap, step) = (reached.clone(), step.to_owned());
        proxy.rule(move |request| match () {
            () if trap.load(SeqCst) => Action::Hang,
            () if !request.line.starts_with(&step) => Action::Pass,
            () => {
                trap.store(true, SeqCst);
                if is_carried_out { Action::LoseReply } else { Action::Hang }
            }
        });
        ana.towline(&format!("submit --name job{number} --ttl 0 --secret WORD -- echo $WORD")).exits(0);
        wait_until("the step is reached", || reached.load(SeqCst));
        if is_carried_out {
            wait_until("the job is there", || ns.has(&format!("job/job{number}")));
        }
        service.kill();
        proxy.come_back();
        service.start();
        ana.towline(&format!("attach job{number}")).exits(0).prints("once\n");
        wait_until("its TTL has taken it", || !ns.has(&format!("job/job{number}")));
    }
    assert_pods_started(&ns, steps.len());
}

#[test]
fn what_a_frozen_replica_creates_late_never_runs_and_is_swept() {
    a_frozen_replica_is_fenced(&shared_stores());
}

#[test]
fn a_frozen_replica_is_fenced_behind_pgbouncer_too() {
    a_frozen_replica_is_fenced(&pooled_stores());
}

fn a_frozen_replica_is_fenced(stores: &str) {
    let ns = Namespace::new();
    let mut frozen = Service::new(stores, SHORT_LEASE);
    let proxy = Proxy::in_front_of(&mut frozen.operator);
    frozen.operator.set("TOWLINE_REQUEST_TIMEOUT", "170s");
    let (thaw, thawed) = mpsc::channel::<()>();
    proxy.rule(move |request| {
        if request.line.starts_with("POST /apis/batch") {
            thawed.recv().ok();
        }
        Action::Pass
    });
    frozen.operator.configure("[clusters.main]\ncontext = 'proxied'");
    frozen.start();
    let token = frozen.token("ana", "submit", &[&ns.name]);
    frozen.user(&token).towline("submit --name once --ttl 0 -- echo ran").exits(0);
    wait_until("it is creating the job", || !proxy.requests("POST /apis/batch").is_empty());
    frozen.process().signal(Signal::STOP);

    let mut other = Service::new(stores, SHORT_LEASE);
    other.operator.configure(&format!("[clusters.main]\nkubeconfig = '{}'", admin_kubeconfig()));
    other.start();
    let ana = other.user(&token);
    ana.towline("attach once").exits(0).prints("ran\n");
    wait_until("its TTL has taken it", || !ns.has("job/once"));
    let before = ana.show("once");
    other.kill();
    drop(thaw);
    wait_until("the late request has landed", || ns.has("job/once"));
    assert_eq!(ns.get("job/once")["spec"]["suspend"], true);

    frozen.process().signal(Signal::CONT).await_stderr("swept the stray once");
    wait_until("the stray is gone", || !ns.has("job/once"));
    let ana = frozen.user(&token);
    ana.towline("logs once").prints("ran\n");
    assert_eq!(ana.show("once"), before);
    assert_pods_started(&ns, 1);
}

#[test]
fn a_local_job_and_its_follower_outlast_a_restart() {
    let mut service = Service::local("");
    let (user, flag) = (service.local_user(), service.operator.path("go"));
    let mut run =
        user.start(&format!("run -- seq 1 5; until [ -e {} ]; do sleep 0.1; done; seq 6 9; exit 3", flag.display()));
    run.await_stdout("5\n");
    service.operator.towline("serve --listen 127.0.0.1:0").exits(1).says("another service has it");
    service.kill();
    service.operator.write("go", "");
    service.start();
    run.finish().exits(3).prints(&numbers(1..=9));
}

#[test]
fn a_replica_with_a_log_store_of_its_own_is_refused() {
    let stores = shared_stores();
    let _first = Service::new(&stores, "").started();
    let database = stores.split(" --log-store").next().unwrap();
    let astray = Service::new(database, "").operator;
    astray.towline(&format!("serve --listen 127.0.0.1:0 {database}")).exits(1).says("the same --log-store");
}
