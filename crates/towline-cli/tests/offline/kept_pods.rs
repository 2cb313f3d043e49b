use crate::support::*;

#[test]
fn what_cannot_go_with_kept_pods_is_refused_with_a_remedy() {
    let user = User::new();
    user.write(
        "job.yaml",
        Namespace::job("a", json!({"containers": [Namespace::container("a", "true")]}), json!({})).to_string(),
    );
    for (line, remedy) in [
        ("run --warm --array 0-3 -- true", "tasks share pods by --workers"),
        ("run --warm --pod -- true", "cannot go with --pod"),
        ("run --warm", "in place of a COMMAND"),
        ("run --warm -f job.yaml", "cannot go with manifests"),
        ("run --warm --agent off -- true", "--agent is off"),
        ("run --workers 2 -- true", "add --array or --each"),
        ("run --workers 2 -f job.yaml --dry-run", "add --array or --each"),
        ("run --workers 0 --array 0-3 -- true", "1 to 1000"),
        ("run --workers 2 --slots 65 --array 0-3 -- true", "1 to 64"),
        ("run --workers 2 --slots 2 --array 0-3 --fetch /out --dry-run -- true", "--slots 1"),
        ("run --slots 2 --array 0-3 -- true", "add --workers"),
        ("run --idle 1m -- true", "add --warm or --workers"),
        ("submit --workers 2 --array 0-3 -- true", "need a client that stays"),
        ("submit --warm --fetch out -- true", "need a client that stays"),
    ] {
        let (command, flags) = line.split_once(' ').unwrap();
        user.towline(&format!("{command} --image busybox {flags}")).exits(2).says(remedy);
    }
}

#[test]
fn settings_for_kept_pods_apply_only_where_they_can() {
    let mut user = User::new();
    user.set("TOWLINE_IMAGE", "busybox").configure("warm = true\nworkers = 3\nidle = \"1h\"\n");
    let job = |flags: &str| user.towline(&format!("run {flags} --dry-run -o json -- echo mine")).exits(0).json();
    let command = |job: &Value| job["spec"]["template"]["spec"]["containers"][0]["command"].to_string();
    let warm = job("-e MODE=fast");
    assert!(
        command(&warm).contains("--idle=3600")
            && !warm.to_string().contains("fast")
            && !command(&warm).contains("mine")
    );
    let workers = job("--array 0-99 --cpu 2500m");
    assert_eq!((&workers["spec"]["completions"], &workers["spec"]["parallelism"]), (&json!(3), &json!(3)));
    assert!(workers["metadata"]["annotations"]["towline.dev/workers"].as_str().unwrap().contains(r#""slots":2"#));
    assert_eq!(job("--array 0-99%2")["spec"]["completions"], 2);
    assert_eq!(job("--pod")["kind"], "Pod");
}

#[test]
fn a_local_job_takes_the_same_flags_and_keeps_their_limit() {
    let user = User::local();
    user.towline("run --warm --idle 1m -- echo hello").exits(0).prints("hello\n").never_says("cannot honour");
    let job = user.towline("run --workers 3 --slots 2 --array 0-9 -o json -- true").exits(0).result();
    assert_eq!((&job["parallelism"], &job["tasks"]["succeeded"]), (&json!(6), &json!(10)));
}
