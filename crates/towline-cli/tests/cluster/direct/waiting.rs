use crate::support::*;

#[test]
fn a_missing_image_fails_and_nothing_is_left_retrying() {
    let ns = Namespace::new();
    let job = ns.towline("run --image no-such-image:1 -o json -- true").exits(125).says("no-such-image:1").result();
    assert_eq!(job["reason"], "ImageUnavailable");
    assert!(!ns.has("jobs,pods"));
}

#[test]
fn attaching_to_a_job_that_cannot_start_reports_it_and_leaves_it() {
    let ns = Namespace::new();
    ns.towline("submit --name stuck --image no-such-image:1 -- true").exits(0);
    ns.towline("attach stuck").exits(125).says("(ImageUnavailable)").says("towline cancel stuck");
    let job = ns.show("stuck");
    assert_eq!((&job["state"], &job["reason"]), (&json!("pending"), &json!("ImageUnavailable")));
}

#[test]
fn a_pull_that_fails_for_a_transient_reason_keeps_waiting() {
    let ns = Namespace::new();
    let mut run = ns.start("run --name patient --image unreachable.localhost/app:1 -- true");
    run.await_stderr("cannot be pulled for now");
    wait_until("the node backs off", || ns.kubectl("get pods -o json").contains("ImagePullBackOff"));
    assert!(run.is_running());
    ns.towline("cancel patient").exits(0);
    run.finish().exits(125).says("(Cancelled)").never_says("does not exist");
}

#[test]
fn a_missing_secret_or_volume_is_named() {
    let ns = Namespace::new();
    let flags = ["--secret-env A=absent/key", "--volume configmap/absent:/etc/app", "--volume claim/absent:/data"];
    for mut run in flags.map(|flags| ns.start(&format!("run {flags} -- true"))) {
        run.finish().exits(125).says("failed (MissingConfig)").says("\"absent\" not found");
    }
    assert!(!ns.has("jobs,pods"));
}

#[test]
fn a_secret_that_comes_after_the_first_try_to_start_is_used() {
    let ns = Namespace::new();
    let mut as_variable = ns.start("run --secret-env WORD=late/word -- echo $WORD");
    let mut as_volume = ns.start("run --volume secret/late:/late -- cat /late/word");
    as_variable.await_stderr("(MissingConfig)");
    as_volume.await_stderr("(MissingConfig)");
    ns.kubectl("create secret generic late --from-literal word=here");
    as_variable.finish().exits(0).prints("here\n");
    as_volume.finish().exits(0).prints("here");
}

#[test]
fn a_job_that_fits_no_node_says_so_and_waits_until_its_start_timeout() {
    let ns = Namespace::new();
    let mut patient = ns.start("run --name patient --cpu 999 -- true");
    ns.towline("run --name hasty --cpu 999 --start-timeout 5s -- true").exits(124).says("no node has enough free CPU");
    assert!(!ns.has("job/hasty"));
    assert!(patient.await_stderr("(Unschedulable): no node has enough free CPU").is_running());
}

#[test]
fn a_full_quota_is_told_and_waited_out() {
    let ns = Namespace::new();
    ns.kubectl("create quota none --hard pods=0");
    wait_until("the quota counts", || ns.get("quota/none")["status"]["used"].is_object());
    let mut run = ns.start("run -- echo ran");
    run.await_stderr("(QuotaExceeded)");
    ns.kubectl("delete quota none");
    run.finish().exits(0).prints("ran\n");
}

#[test]
fn a_refusal_to_create_the_pod_gives_the_reason_and_removes_the_job() {
    let ns = Namespace::new();
    ns.towline("run --service-account absent -- true")
        .exits(125)
        .says("(Forbidden)")
        .says("serviceaccount \"absent\" not found");
    ns.kubectl(&format!("label namespace {} pod-security.kubernetes.io/enforce=baseline", ns.name));
    ns.towline("run --cap-add SYS_ADMIN -- true").exits(125).says("violates PodSecurity");
    ns.towline("run --pod --cap-add SYS_ADMIN -- true").exits(125).says("violates PodSecurity");
    assert!(!ns.has("jobs,pods"));
}

#[test]
fn a_new_namespace_is_created_on_request_and_its_account_waited_for() {
    for flags in ["", "--pod"] {
        let ns = Namespace::missing();
        ns.towline(&format!("run {flags} -- true")).exits(125).says("--create-namespace");
        ns.towline(&format!("run --create-namespace {flags} -- echo in $TOWLINE_NAMESPACE"))
            .exits(0)
            .prints(&format!("in {}\n", ns.name));
    }
}

#[test]
fn a_queued_job_says_so_and_runs_once_it_is_resumed() {
    let ns = Namespace::new();
    let mut run = ns.start("run --name queued --kueue team -- echo ran");
    run.await_stderr("Kueue queue team");
    assert_eq!(ns.show("queued")["state"], "queued");
    ns.kubectl(r#"patch job queued -p {"spec":{"suspend":false}}"#);
    run.finish().exits(0).prints("ran\n");
}
