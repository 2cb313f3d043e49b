//! Each case runs on SQLite and on PostgreSQL.

use super::*;
use crate::access::{Principal, Role};
use crate::vault::new_id;
use futures::future::join_all;
use towline::State;
use towline::hosting::{Parked, service_event};
use towline_core::status::Report;

const LONG: Duration = Duration::from_secs(600);

macro_rules! on_both {
    ($($case:ident),* $(,)?) => {$(
        mod $case {
            #[tokio::test]
            async fn sqlite() {
                let folder = tempfile::tempdir().unwrap();
                super::$case(super::Database::sqlite(&folder.path().join("a b?%.db")).await.unwrap()).await;
            }

            #[tokio::test]
            async fn postgres() {
                super::$case(super::new_postgres().await).await;
            }
        }
    )*};
}

on_both!(
    jobs_go_by_priority_and_age_within_the_caps,
    racing_replicas_claim_each_job_once_and_keep_the_cap,
    a_former_holder_can_write_nothing,
    an_entry_is_admitted_whole_and_once,
    events_reach_the_outbox_with_the_segment_that_has_them,
    tokens_and_outputs_are_kept,
    a_later_format_is_refused,
);

async fn new_postgres() -> Database {
    let server = std::env::var("TOWLINE_TEST_POSTGRES").expect("these tests need PostgreSQL: run scripts/test");
    let name = format!("store{}", new_id().replace('-', ""));
    let admin = pool(&format!("{server}/postgres"), 1, "SELECT 1").await.unwrap();
    sqlx::raw_sql(sqlx::AssertSqlSafe(format!("CREATE DATABASE {name}"))).execute(&admin).await.unwrap();
    // Replicas may start together.
    let url = format!("{server}/{name}");
    let (first, second) = tokio::join!(Database::postgres(&url), Database::postgres(&url));
    first.and(second).unwrap()
}

/// A job whose id is its name.
fn job(name: &str, target: &str, namespace: &str, priority: u32) -> NewJob {
    let mut report = Report::default();
    let status = &mut report.status;
    (status.id, status.name, status.namespace, status.priority) =
        (name.into(), name.into(), namespace.into(), Some(priority));
    NewJob {
        report,
        target: target.into(),
        has_fixed_name: true,
        start_by: None,
        terms: Default::default(),
        payload: vec![1],
    }
}

async fn queue(database: &Database, jobs: Vec<NewJob>) {
    let admission = Intake::start(database.clone(), 1000).admit(Entry { jobs, receipt: None }).await;
    assert_eq!(admission.unwrap(), Admission::Queued);
}

async fn claim(database: &Database, replica: &str, cap: i64) -> Option<Lease> {
    let namespace_cap = |namespace: &str| if namespace == "small" { 1 } else { 100 };
    let room = Room { cluster: "eu", targets: vec!["eu", "europe", ""], cap, namespace_cap: &namespace_cap };
    database.claim(replica, &room).await.unwrap()
}

async fn jobs_go_by_priority_and_age_within_the_caps(database: Database) {
    let jobs =
        [("elsewhere", "us", "a", 100), ("old", "eu", "a", 0), ("s1", "eu", "small", 90), ("s2", "", "small", 90)];
    let more = [("region", "europe", "b", 50), ("any", "", "a", 50), ("new", "eu", "a", 0)];
    queue(
        &database,
        jobs.into_iter().chain(more).map(|(name, target, space, rank)| job(name, target, space, rank)).collect(),
    )
    .await;
    assert_eq!(database.position(&database.job("new").await.unwrap().unwrap()).await.unwrap(), 2);
    let mut leases = Vec::new();
    while let Some(lease) = claim(&database, "r", 4).await {
        leases.push(lease);
    }
    assert_eq!(leases.iter().map(|lease| &lease.job).collect::<Vec<_>>(), ["s1", "region", "any", "old"]);
    assert!(database.requeue(&leases[3]).await.unwrap());
    assert_eq!(claim(&database, "r", 4).await.unwrap().job, "old");
    assert!(database.end(Some(&leases[0]), &job("s1", "", "", 0).report, &[]).await.unwrap());
    assert_eq!(claim(&database, "r", 4).await.unwrap().job, "s2");
    assert_eq!(database.lanes().await.unwrap(), [("eu".into(), "a".into(), 1), ("us".into(), "a".into(), 1)]);
    let filter =
        JobFilter { places: vec!["eu".into()], namespaces: vec!["a".into(), "b".into()], ..JobFilter::default() };
    let listed = database.jobs(&filter, None, 3).await.unwrap();
    assert_eq!(listed.iter().map(|job| &job.id).collect::<Vec<_>>(), ["new", "any", "region"]);
}

async fn racing_replicas_claim_each_job_once_and_keep_the_cap(database: Database) {
    queue(&database, (0..30).map(|number| job(&format!("j{number}"), "eu", "a", 0)).collect()).await;
    let replicas: Vec<_> = (0..30).map(|number| number.to_string()).collect();
    let claims = join_all(replicas.iter().map(|replica| claim(&database, replica, 12))).await;
    let jobs: std::collections::BTreeSet<_> = claims.iter().flatten().map(|lease| &lease.job).collect();
    assert_eq!((claims.iter().flatten().count(), jobs.len()), (12, 12));
}

async fn a_former_holder_can_write_nothing(database: Database) {
    queue(&database, vec![job("j", "eu", "a", 0)]).await;
    for replica in ["old", "new"] {
        database.renew(replica, LONG).await.unwrap();
    }
    let (old, mut report) = (claim(&database, "old", 9).await.unwrap(), job("j", "eu", "a", 0).report);
    let segment = |start, epoch| SegmentRow { start, length: 10, epoch, has_notes: false };
    assert!(database.append(&old, segment(0, old.epoch), &report, &[]).await.unwrap());
    assert_eq!(database.take_over("new", "eu").await.unwrap(), 0);
    database.renew("old", Duration::ZERO).await.unwrap();
    assert_eq!(database.take_over("old", "eu").await.unwrap(), 0);
    assert_eq!(database.take_over("new", "eu").await.unwrap(), 1);
    database.renew("old", LONG).await.unwrap();

    report.status.uid = "uid".into();
    assert!(database.leased(&old).await.unwrap().is_none() && database.held_by("old").await.unwrap().is_empty());
    assert!(!database.record_uid(&old, &report).await.unwrap() && !database.requeue(&old).await.unwrap());
    assert!(!database.append(&old, segment(10, old.epoch), &report, &[]).await.unwrap());
    assert!(!database.erase_payload(&old).await.unwrap() && !database.end(Some(&old), &report, &[]).await.unwrap());
    assert!(!database.end(None, &report, &[]).await.unwrap());

    let new = database.held_by("new").await.unwrap().remove(0).lease;
    assert_eq!(database.leased(&new).await.unwrap().unwrap().1, Some(vec![1]));
    assert!(database.record_uid(&new, &report).await.unwrap() && database.erase_payload(&new).await.unwrap());
    assert!(!database.requeue(&new).await.unwrap(), "a recorded job must never be created again");
    assert_eq!(database.leased(&new).await.unwrap().unwrap().1, None);
    assert!(!database.append(&new, segment(0, new.epoch), &report, &[]).await.unwrap());
    assert!(database.append(&new, segment(10, new.epoch), &report, &[]).await.unwrap());
    assert_eq!(database.segments("j", 9).await.unwrap(), [segment(0, old.epoch), segment(10, new.epoch)]);
    assert_eq!(database.segments("j", 10).await.unwrap(), [segment(10, new.epoch)]);
    database.order_removal("j", Removal::Purge).await.unwrap();
    assert!(
        database.to_remove("eu").await.unwrap().is_empty() && database.held_by("new").await.unwrap()[0].is_stopping
    );
    assert!(database.end(Some(&new), &report, &[]).await.unwrap());
    assert_eq!(database.to_remove("eu").await.unwrap()[0].removal, Some(Removal::Purge));
    assert_eq!(database.namespaces_since(0).await.unwrap(), ["a"]);
    database.forget("j").await.unwrap();
    assert!(database.ended_before(i64::MAX).await.unwrap().is_empty());
}

async fn an_entry_is_admitted_whole_and_once(database: Database) {
    let intake = Intake::start(database.clone(), 4);
    let receipt = |name: &str| Receipt { name: name.into(), digest: "d".into(), reply: "r".into() };
    let entry = |key: &str, names: &[&str]| {
        let jobs = names.iter().map(|name| {
            let mut job = job(name, "eu", "a", 0);
            job.report.status.id = new_id();
            job
        });
        Entry { jobs: jobs.collect(), receipt: Some(receipt(key)) }
    };
    let entries = [
        entry("k1", &["a"]),
        entry("k1", &["b"]),
        entry("k2", &["c", "a"]),
        entry("k2", &["c"]),
        entry("k3", &["d", "e", "f"]),
    ];
    let admissions = join_all(entries.map(|entry| intake.admit(entry))).await;
    let expected = [
        Admission::Queued,
        Admission::Repeated(receipt("k1")),
        Admission::Taken,
        Admission::Queued,
        Admission::QueueIsFull,
    ];
    assert_eq!(admissions.into_iter().map(Result::unwrap).collect::<Vec<_>>(), expected);
    assert_eq!(database.lanes().await.unwrap(), [("eu".into(), "a".into(), 2)]);
    database.drop_receipts_before(i64::MAX).await.unwrap();
    assert_eq!(database.receipt("k1").await.unwrap(), None);
}

async fn events_reach_the_outbox_with_the_segment_that_has_them(database: Database) {
    for (id, namespace) in [("all", ""), ("other", "b")] {
        database.add_webhook(id, namespace, b"sealed").await.unwrap();
    }
    queue(&database, vec![job("j", "eu", "a", 0)]).await;
    let (lease, report) = (claim(&database, "r", 9).await.unwrap(), job("j", "eu", "a", 0).report);
    let (segment, events) = (
        SegmentRow { start: 0, length: 1, epoch: 1, has_notes: true },
        [service_event(&report.status, State::Running)],
    );
    for is_new in [true, false] {
        assert_eq!(database.append(&lease, segment, &report, &events).await.unwrap(), is_new);
    }
    let deliveries = database.deliveries("all", 0).await.unwrap();
    assert_eq!(
        deliveries.iter().map(|delivery| &delivery.event.kind).collect::<Vec<_>>(),
        ["towline.job.queued", "towline.job.running"]
    );
    database.mark_delivered(deliveries[0].seq).await.unwrap();
    assert_eq!((database.undelivered("all").await.unwrap(), database.undelivered("other").await.unwrap()), (1, 0));
    for replica in ["first", "second"] {
        database.renew(replica, LONG).await.unwrap();
        database.take_over_webhooks(replica).await.unwrap();
    }
    assert_eq!(database.webhooks().await.unwrap()[0].holder, "first");
    assert!(database.delete_webhook("all").await.unwrap() && database.undelivered("all").await.unwrap() == 0);
}

async fn tokens_and_outputs_are_kept(database: Database) {
    let ana = Principal { name: "ana".into(), role: Role::Read, namespaces: vec!["ml".into()] };
    assert!(database.add_token(&ana, "h1").await.unwrap() && !database.add_token(&ana, "h2").await.unwrap());
    assert!(database.revoke_token("ana").await.unwrap() && !database.revoke_token("bob").await.unwrap());
    database.replace_token("ana", "h1").await.unwrap();
    assert!(database.token("h1").await.unwrap().is_none() && database.tokens().await.unwrap()[0].revoked_at.is_some());
    database.replace_token("ana", "h2").await.unwrap();
    assert_eq!(database.token("h2").await.unwrap(), Some(ana));

    let parked =
        |problem: Option<&str>| Parked { pod: "p".into(), index: None, number: 0, problem: problem.map(Into::into) };
    for problem in [Some("early"), None, Some("late")] {
        database.park("j", &parked(problem)).await.unwrap();
    }
    assert_eq!(database.parked("j").await.unwrap(), [parked(None)]);
}

async fn a_later_format_is_refused(database: Database) {
    let database = database.migrated().await.unwrap();
    sql!("UPDATE facts SET value = '99' WHERE name = 'format'").execute(&database.writer).await.unwrap();
    assert!(
        database.migrated().await.is_err_and(|error| error.to_string().contains("format 99, from a later version"))
    );
}
