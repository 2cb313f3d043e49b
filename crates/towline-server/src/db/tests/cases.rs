//! What must hold on either kind of database.

use crate::crypto::new_id;
use crate::db::database::Database;
use crate::db::jobs::JobFilter;
use crate::db::leases::{Capacity, Lease};
use crate::db::progress::SegmentRow;
use crate::db::queue_writer::{EnqueueOutcome, IdempotencyRecord, NewJob, NewSubmission, QueueWriter};
use crate::db::statement::sql;
use crate::model::{Action, Entry, KeptPod, QueueKey, Removal};
use futures::future::join_all;
use std::time::Duration;
use towline::State;
use towline::internal::{Principal, Role, StoredOutput};
use towline_core::lifecycle::service;
use towline_core::status::Report;

const LONG: Duration = Duration::from_secs(600);

/// Defines a test for each case, which `$with_database` gives a new database.
macro_rules! test_each_case {
    ($with_database:ident) => {
        test_each_case!(
            $with_database:
            jobs_go_by_priority_and_age_within_the_caps,
            racing_replicas_claim_each_job_once_and_keep_the_cap,
            a_former_holder_can_write_nothing,
            a_submission_is_queued_whole_and_once,
            events_reach_the_outbox_with_the_segment_that_has_them,
            tokens_and_outputs_are_kept,
            a_kept_pod_takes_one_place_which_only_its_own_runs_get,
            entries_outlast_their_job_and_samples_do_not,
            a_later_format_is_refused
        );
    };
    ($with_database:ident: $($case:ident),*) => {$(
        #[tokio::test]
        async fn $case() {
            $with_database(crate::db::tests::cases::$case).await;
        }
    )*};
}

pub(super) use test_each_case;

fn queue_key(target: &str) -> QueueKey {
    QueueKey { target: target.into(), namespace: "a".into() }
}

/// A job whose id is its name.
fn job(name: &str, target: &str, namespace: &str, priority: u32) -> NewJob {
    let mut report = Report::default();
    let status = &mut report.status;
    status.id = name.into();
    status.name = name.into();
    status.namespace = namespace.into();
    status.priority = Some(priority);
    NewJob {
        report,
        target: target.into(),
        has_fixed_name: true,
        start_by: None,
        options: Default::default(),
        payload: vec![1],
    }
}

async fn queue(database: &Database, jobs: Vec<NewJob>) {
    let outcome = QueueWriter::start(database.clone(), 1000).enqueue(NewSubmission { jobs, idempotency: None }).await;
    assert_eq!(outcome.unwrap(), EnqueueOutcome::Queued);
}

async fn claim(database: &Database, replica: &str, cap: i64) -> Option<Lease> {
    let namespace_cap = |namespace: &str| if namespace == "small" { 1 } else { 100 };
    let capacity = Capacity { cluster: "eu", targets: vec!["eu", "europe", ""], cap, namespace_cap: &namespace_cap };
    database.claim(replica, &capacity).await.unwrap()
}

pub async fn jobs_go_by_priority_and_age_within_the_caps(database: Database) {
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
    assert_eq!(database.queue_lengths().await.unwrap(), [(queue_key("eu"), 1), (queue_key("us"), 1)]);
    let filter =
        JobFilter { targets: vec!["eu".into()], namespaces: vec!["a".into(), "b".into()], ..JobFilter::default() };
    let listed = database.jobs(&filter, None, 3).await.unwrap();
    assert_eq!(listed.iter().map(|job| &job.id).collect::<Vec<_>>(), ["new", "any", "region"]);
}

pub async fn racing_replicas_claim_each_job_once_and_keep_the_cap(database: Database) {
    queue(&database, (0..30).map(|number| job(&format!("j{number}"), "eu", "a", 0)).collect()).await;
    let replicas: Vec<_> = (0..30).map(|number| number.to_string()).collect();
    let claims = join_all(replicas.iter().map(|replica| claim(&database, replica, 12))).await;
    let jobs: std::collections::BTreeSet<_> = claims.iter().flatten().map(|lease| &lease.job).collect();
    assert_eq!((claims.iter().flatten().count(), jobs.len()), (12, 12));
}

pub async fn a_former_holder_can_write_nothing(database: Database) {
    queue(&database, vec![job("j", "eu", "a", 0)]).await;
    for replica in ["old", "new"] {
        database.renew_leases(replica, LONG).await.unwrap();
    }
    let (old, mut report) = (claim(&database, "old", 9).await.unwrap(), job("j", "eu", "a", 0).report);
    let segment = |start, epoch| SegmentRow { start, length: 10, epoch, has_notes: false };
    assert!(database.append(&old, segment(0, old.epoch), &report, &[]).await.unwrap());
    assert_eq!(database.take_over("new", "eu").await.unwrap(), 0);
    database.renew_leases("old", Duration::ZERO).await.unwrap();
    assert_eq!(database.take_over("old", "eu").await.unwrap(), 0);
    assert_eq!(database.take_over("new", "eu").await.unwrap(), 1);
    database.renew_leases("old", LONG).await.unwrap();

    report.status.uid = "uid".into();
    assert!(database.leased(&old).await.unwrap().is_none() && database.held_by("old").await.unwrap().is_empty());
    assert!(
        !database.record_uid(&old, &report, &Default::default()).await.unwrap()
            && !database.requeue(&old).await.unwrap()
    );
    assert!(!database.append(&old, segment(10, old.epoch), &report, &[]).await.unwrap());
    assert!(!database.erase_payload(&old).await.unwrap() && !database.end(Some(&old), &report, &[]).await.unwrap());
    assert!(!database.end(None, &report, &[]).await.unwrap());

    let new = database.held_by("new").await.unwrap().remove(0).lease;
    assert_eq!(database.leased(&new).await.unwrap().unwrap().1, Some(vec![1]));
    assert!(
        database.record_uid(&new, &report, &Default::default()).await.unwrap()
            && database.erase_payload(&new).await.unwrap()
    );
    assert!(!database.requeue(&new).await.unwrap(), "a recorded job must never be created again");
    assert_eq!(database.leased(&new).await.unwrap().unwrap().1, None);
    assert!(!database.append(&new, segment(0, new.epoch), &report, &[]).await.unwrap());
    assert!(database.append(&new, segment(10, new.epoch), &report, &[]).await.unwrap());
    assert_eq!(database.segments("j", 9).await.unwrap(), [segment(0, old.epoch), segment(10, new.epoch)]);
    assert_eq!(database.segments("j", 10).await.unwrap(), [segment(10, new.epoch)]);
    database.request_removal("j", Removal::Purge).await.unwrap();
    assert!(
        database.awaiting_removal("eu").await.unwrap().is_empty()
            && database.held_by("new").await.unwrap()[0].is_stopping
    );
    assert!(database.end(Some(&new), &report, &[]).await.unwrap());
    assert_eq!(database.awaiting_removal("eu").await.unwrap()[0].removal, Some(Removal::Purge));
    assert_eq!(database.namespaces_since(0).await.unwrap(), ["a"]);
    database.delete_job("j").await.unwrap();
    assert!(database.ended_jobs().await.unwrap().is_empty());
}

pub async fn a_submission_is_queued_whole_and_once(database: Database) {
    let queue_writer = QueueWriter::start(database.clone(), 4);
    let record = |name: &str| IdempotencyRecord { name: name.into(), digest: "d".into(), reply: "r".into() };
    let submission = |key: &str, names: &[&str]| {
        let jobs = names.iter().map(|name| {
            let mut job = job(name, "eu", "a", 0);
            job.report.status.id = new_id();
            job
        });
        NewSubmission { jobs: jobs.collect(), idempotency: Some(record(key)) }
    };
    let submissions = [
        submission("k1", &["a"]),
        submission("k1", &["b"]),
        submission("k2", &["c", "a"]),
        submission("k2", &["c"]),
        submission("k3", &["d", "e", "f"]),
    ];
    let outcomes = join_all(submissions.map(|submission| queue_writer.enqueue(submission))).await;
    let expected = [
        EnqueueOutcome::Queued,
        EnqueueOutcome::Repeated(record("k1")),
        EnqueueOutcome::Conflict,
        EnqueueOutcome::Queued,
        EnqueueOutcome::QueueIsFull,
    ];
    assert_eq!(outcomes.into_iter().map(Result::unwrap).collect::<Vec<_>>(), expected);
    assert_eq!(database.queue_lengths().await.unwrap(), [(queue_key("eu"), 2)]);
    // Large and small submissions count against one limit.
    assert_eq!(queue_writer.enqueue_large(submission("k4", &["a"])).await.unwrap(), EnqueueOutcome::Conflict);
    assert_eq!(queue_writer.enqueue_large(submission("k4", &["g", "h"])).await.unwrap(), EnqueueOutcome::Queued);
    assert_eq!(queue_writer.enqueue(submission("k5", &["i"])).await.unwrap(), EnqueueOutcome::QueueIsFull);
    database.delete_idempotency_records_before(i64::MAX).await.unwrap();
    assert_eq!(database.idempotency_record("k1").await.unwrap(), None);
}

pub async fn events_reach_the_outbox_with_the_segment_that_has_them(database: Database) {
    for (id, namespace) in [("all", ""), ("other", "b")] {
        database.add_webhook(id, namespace, b"sealed").await.unwrap();
    }
    queue(&database, vec![job("j", "eu", "a", 0)]).await;
    let (lease, report) = (claim(&database, "r", 9).await.unwrap(), job("j", "eu", "a", 0).report);
    let (segment, events) = (
        SegmentRow { start: 0, length: 1, epoch: 1, has_notes: true },
        [service::event(&report.status, State::Running)],
    );
    for is_new in [true, false] {
        assert_eq!(database.append(&lease, segment, &report, &events).await.unwrap(), is_new);
    }
    let deliveries = database.deliveries("all", 0).await.unwrap();
    assert_eq!(
        deliveries.iter().map(|delivery| &delivery.event.as_ref().unwrap().kind).collect::<Vec<_>>(),
        ["towline.job.queued", "towline.job.running"]
    );
    database.mark_delivered(deliveries[0].seq).await.unwrap();
    assert_eq!((database.undelivered("all").await.unwrap(), database.undelivered("other").await.unwrap()), (1, 0));
    for replica in ["first", "second"] {
        database.renew_leases(replica, LONG).await.unwrap();
        database.take_over_webhooks(replica).await.unwrap();
    }
    assert_eq!(database.webhooks().await.unwrap()[0].holder, "first");
    assert!(database.delete_webhook("all").await.unwrap() && database.undelivered("all").await.unwrap() == 0);
}

pub async fn tokens_and_outputs_are_kept(database: Database) {
    let ana = Principal { name: "ana".into(), role: Role::Read, namespaces: vec!["ml".into()] };
    assert!(database.add_token(&ana, "h1").await.unwrap() && !database.add_token(&ana, "h2").await.unwrap());
    assert!(database.revoke_token("ana").await.unwrap() && !database.revoke_token("bob").await.unwrap());
    database.replace_token("ana", "h1").await.unwrap();
    assert!(database.token("h1").await.unwrap().is_none() && database.tokens().await.unwrap()[0].revoked_at.is_some());
    database.replace_token("ana", "h2").await.unwrap();
    assert_eq!(database.token("h2").await.unwrap(), Some(ana));

    let output = |problem: Option<&str>| StoredOutput {
        sha256: None,
        pod: "p".into(),
        index: None,
        number: 0,
        problem: problem.map(Into::into),
    };
    for problem in [Some("early"), None, Some("late")] {
        database.put_output("j", &output(problem)).await.unwrap();
    }
    assert_eq!(database.outputs("j").await.unwrap(), [output(None)]);
}

pub async fn a_later_format_is_refused(database: Database) {
    let database = database.migrated().await.unwrap();
    sql!("UPDATE facts SET value = '99' WHERE name = 'format'").execute(&database.writer).await.unwrap();
    assert!(
        database.migrated().await.is_err_and(|error| error.to_string().contains("format 99, from a later version"))
    );
}

pub async fn a_kept_pod_takes_one_place_which_only_its_own_runs_get(database: Database) {
    let warm_run = |name: &str, digest: &str| {
        let mut run = job(name, "", "small", 0);
        run.options.warm_digest = digest.into();
        run
    };
    queue(&database, vec![warm_run("other", "bens"), warm_run("first", "anas"), warm_run("second", "anas")]).await;
    let pod = KeptPod { cluster: "eu".into(), namespace: "small".into(), digest: "anas".into(), ..KeptPod::default() };
    database.add_kept_pod(&pod).await.unwrap();
    for name in ["first", "second"] {
        assert_eq!(database.idle_pods("eu").await.unwrap().len(), 1);
        let lease = claim(&database, "r", 1).await.unwrap();
        assert_eq!((lease.job.as_str(), claim(&database, "r", 9).await), (name, None));
        assert!(database.kept_pod_of(name, "eu").await.unwrap().is_some());
        assert_eq!(database.active_counts().await.unwrap()["eu"], 1);
        let report = database.job(name).await.unwrap().unwrap().report;
        assert!(database.end(Some(&lease), &report, &[]).await.unwrap());
    }
    assert_eq!(claim(&database, "r", 9).await, None);
    database.forget_kept_pod(&pod.uid).await.unwrap();
    assert_eq!(claim(&database, "r", 9).await.unwrap().job, "other");
}

pub async fn entries_outlast_their_job_and_samples_do_not(database: Database) {
    queue(&database, vec![job("j", "eu", "a", 0)]).await;
    claim(&database, "r", 1).await.unwrap();
    let at = jiff::Timestamp::from_millisecond(5000).unwrap();
    let entry =
        Entry { job: "j".into(), namespace: "a".into(), pod: "p".into(), by: "ana".into(), action: Action::Sync, at };
    database.add_entry(&entry).await.unwrap();
    database.add_sample("j", 1500, u64::MAX).await.unwrap();
    assert_eq!(database.samples("j").await.unwrap()[0].cpus, 1.5);
    assert!(
        database.has_entry_since(&entry, 4999).await.unwrap() && !database.has_entry_since(&entry, 5000).await.unwrap()
    );

    database.delete_job("j").await.unwrap();
    database.add_sample("j", 1, 1).await.unwrap();
    assert_eq!(database.samples("j").await.unwrap(), []);
    assert_eq!(database.entries(Some("j"), i64::MAX).await.unwrap(), [entry]);
    database.delete_entries_before(5001).await.unwrap();
    assert_eq!(database.entries(None, i64::MAX).await.unwrap(), []);
}
