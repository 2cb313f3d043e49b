//! What runtimes other than the test cluster's say about a container that does not start.

use jiff::{SignedDuration, Timestamp};
use towline_core::status::{Reason, Standstill, Verdict};
use towline_core::tracker::{JobRef, Observation, Tracker};
use towline_core::view::{ContainerState, ContainerView, EventView, JobView, Meta, PodView};

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000).unwrap() + SignedDuration::from_secs(second)
}

/// Follows a job whose one container waits.
fn waiting(reason: &str, message: &str) -> Tracker {
    let meta = |name: &str| Meta { name: name.into(), uid: name.into(), created: at(0), ..Meta::default() };
    let container = ContainerView {
        name: "main".into(),
        image: "app:1".into(),
        state: ContainerState::Waiting { reason: reason.into(), message: message.into() },
        ..ContainerView::default()
    };
    let pod = PodView {
        meta: Meta { owner: Some("job".into()), ..meta("pod") },
        containers: vec![container],
        ..PodView::default()
    };
    let job = JobRef { name: "job".into(), uid: "job".into(), ..JobRef::default() };
    let mut tracker = Tracker::new(job, &Default::default());
    tracker.observe(Observation::Job(JobView {
        meta: meta("job"),
        completions: 1,
        parallelism: 1,
        ..Default::default()
    }));
    tracker.observe(Observation::Pods(vec![pod], Some(1)));
    tracker
}

fn failure(mut tracker: Tracker, now: Timestamp) -> Option<Verdict> {
    match tracker.step(now).report.expect("a first report").standstill? {
        Standstill::CannotStart(verdict) => Some(verdict),
        other => panic!("{other:?}"),
    }
}

#[test]
fn errors_that_will_not_pass_end_the_job_with_their_true_reason() {
    let create = "CreateContainerError";
    let cases = [
        (
            create,
            r#"container create failed: msg="unable to start container process: exec: \"trian\": executable file not found in $PATH""#,
            Reason::CommandNotFound,
            r#""trian" was not found in container main"#,
        ),
        (
            create,
            r#"container create failed: exec: "/etc": permission denied"#,
            Reason::CommandNotExecutable,
            r#""/etc" cannot be executed in container main"#,
        ),
        (
            create,
            "container create failed: executable file `trian` not found in $PATH: No such file or directory",
            Reason::CommandNotFound,
            r#""trian" was not found in container main"#,
        ),
        (
            "ImageInspectError",
            "short name mode is enforcing, but image name app:1 returns ambiguous list",
            Reason::ImageUnavailable,
            "the node does not know which registry has the image app:1",
        ),
        (
            "ErrImagePull",
            "choosing image instance: no image found in manifest list for architecture arm64",
            Reason::ImageUnavailable,
            "image app:1 is not built for the node's platform",
        ),
        (
            "ErrImagePull",
            "failed to pull and unpack image: no match for platform in manifest: not found",
            Reason::ImageUnavailable,
            "image app:1 is not built for the node's platform",
        ),
    ];
    for (state, error, reason, message) in cases {
        let verdict = failure(waiting(state, error), at(1)).expect(error);
        assert_eq!((verdict.reason, verdict.message.as_deref()), (Some(reason), Some(message)));
    }
}

#[test]
fn errors_that_may_pass_are_waited_for() {
    for state in ["CreateContainerError", "ImageInspectError"] {
        assert_eq!(failure(waiting(state, "context deadline exceeded"), at(1)), None);
    }
}

#[test]
fn a_failed_mount_counts_only_until_its_next_try_is_overdue() {
    let reason_at = |last_failure, now| {
        let mut tracker = waiting("ContainerCreating", "");
        tracker.observe(Observation::Warning(EventView {
            about: "pod".into(),
            reason: "FailedMount".into(),
            message: "setting up: secret \"token\" not found".into(),
            first: at(0),
            last: at(last_failure),
            ..EventView::default()
        }));
        failure(tracker, at(now)).and_then(|verdict| verdict.reason)
    };
    assert_eq!(reason_at(15, 20), Some(Reason::MissingConfig));
    assert_eq!(reason_at(0, 20), None);
    assert_eq!(reason_at(7, 20), None);
}
