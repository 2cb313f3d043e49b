//! A log store or a database that something has harmed.

use super::fixture::*;
use crate::support::*;
use std::path::PathBuf;

fn stored(service: &Service, pattern: &str) -> Vec<PathBuf> {
    files_under(&service.operator.store().join("service/logs/jobs"), pattern)
}

fn run_sql(service: &Service, statement: &str) {
    let script = "import sqlite3, sys; c = sqlite3.connect(sys.argv[1], 30); c.execute(sys.argv[2]); c.commit()";
    let database = service.operator.store().join("service/service.db");
    Running::start(service.operator.program("python3").args(["-c", script]).arg(database).arg(statement))
        .finish()
        .exits(0);
}

#[test]
fn a_harmed_segment_gives_a_gap_and_then_the_later_ones() {
    let service = Service::local("");
    let user = service.local_user();
    user.towline(&format!("run --name kept -- {}; exit 3", bursts(6))).exits(3);
    let route = format!("GET /jobs/{}/logs", user.show("kept")["id"].as_str().unwrap());
    let segments = stored(&service, "*.log");
    assert!(segments.len() > 3);
    for seed in 0..40 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let segment = &segments[random.usize(..segments.len())];
        let pristine = std::fs::read(segment).unwrap();
        let damage = Damage::ALL[seed as usize % Damage::ALL.len()];
        damage.apply(segment, random);
        if std::fs::read(segment).is_ok_and(|bytes| bytes == pristine) {
            continue;
        }

        let logs = user.towline("logs kept").exits(0).says("gap").says("the service's stored output is");
        let has_the_rest =
            segment.file_name() >= segments[segments.len() - 3].file_name() || logs.stdout.ends_with("6000\n");
        assert!(is_part_of_numbers(&logs.stdout, 6000) && has_the_rest, "seed {seed}: {damage:?}");
        user.towline("wait kept").exits(3);
        let lines = service.call(&route).lines();
        let gap = lines.iter().position(|line| line["type"] == "gap").unwrap();
        let resumed = service.call(&format!("{route}?after={}", lines[gap]["cursor"].as_str().unwrap())).lines();
        assert_eq!(resumed, lines[gap + 1..], "seed {seed}");
        std::fs::write(segment, pristine).unwrap();
    }
    user.towline("logs kept").exits(0).prints(&numbers(1..=6000)).never_says("gap");

    run_sql(&service, "DELETE FROM segments WHERE start = 0 OR start = (SELECT max(start) FROM segments)");
    let logs = user.towline("logs kept").exits(0).says("is missing, at bytes 0 to");
    assert!(logs.stdout.contains("\n3000\n") && is_part_of_numbers(&logs.stdout, 6000));
}

#[test]
fn a_job_is_taken_over_although_a_segment_is_lost() {
    let ns = Namespace::new();
    let mut service = Service::on_cluster("", "lease = '3s'");
    let ana = service.member("ana", &ns);
    ana.towline(&format!("submit --name long -- {}; {AWAIT_RELEASE}; echo 5001; exit 3", bursts(5))).exits(0);
    wait_until("the output is stored", || ana.towline("logs long").stdout.ends_with("5000\n"));
    service.kill();
    let segments = stored(&service, "*.log");
    std::fs::remove_file(&segments[segments.len() / 2]).unwrap();
    service.start();
    ns.release("long");
    let followed = ana.towline("attach long").exits(3).says("is missing");
    assert!(followed.stdout.ends_with("5001\n") && is_part_of_numbers(&followed.stdout, 5001));
}

#[test]
fn a_damaged_output_is_never_delivered_and_the_others_are() {
    let ns = Namespace::new();
    let service = Service::on_cluster("", "");
    let ana = service.member("ana", &ns);
    ana.towline("submit --name made --array 0-1 --fetch out -- mkdir out; seq 50000 >out/a").exits(0);
    ana.towline("wait made").exits(0);
    let archive = stored(&service, "made-0-*.tar").remove(0);
    let mut bytes = std::fs::read(&archive).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    std::fs::write(&archive, bytes).unwrap();
    ana.towline("fetch made").exits(1).says("its stored archive is damaged");
    assert!(!ana.path("out/0").exists());
    assert_eq!(ana.read("out/1/a"), numbers(1..=50_000));
}

#[test]
fn a_damaged_event_holds_up_no_other() {
    let mut service = Service::local("");
    let flag = service.operator.path("open");
    let (url, received) = super::api::receiver(move || flag.exists());
    service.send(ADMIN, "POST /webhooks", json!({"url": url})).is(201);
    service.local_user().towline("run -- true").exits(0);
    service.kill();
    run_sql(&service, "UPDATE deliveries SET event = substr(event, 9) WHERE seq = (SELECT min(seq) FROM deliveries)");
    service.operator.write("open", "");
    service.start();
    wait_until("the others are delivered", || service.call("GET /webhooks").is(200)[0]["undelivered"] == 1);
    assert!(received.lock().unwrap().iter().any(|(_, body)| body.contains("towline.job.succeeded")));
    assert_eq!(service.metric("webhook_deliveries_total{outcome=\"damaged\"}"), 1.0);
}
