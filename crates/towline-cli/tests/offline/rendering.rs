use crate::support::*;

pub fn rendered(user: &User, flags: &str) -> Value {
    user.towline(&format!("run --dry-run -o json {flags}")).exits(0).json()
}

#[test]
fn a_plain_job_is_tried_once_and_expires() {
    let job = rendered(&User::new(), "--image busybox --name plain -- echo $A");
    let spec = &job["spec"];
    assert_eq!(
        (&spec["backoffLimit"], &spec["ttlSecondsAfterFinished"], &spec["podReplacementPolicy"]),
        (&json!(0), &json!(259_200), &json!("Failed"))
    );
    let variables = json!([
        {"name": "TOWLINE_IMAGE", "value": "busybox"}, {"name": "TOWLINE_NAMESPACE", "value": "default"}, {"name": "TOWLINE_JOB", "value": "plain"},
    ]);
    let container = json!({"name": "main", "image": "busybox", "env": variables, "command": ["sh", "-c", "echo $$A"]});
    assert_eq!(spec["template"]["spec"], json!({"restartPolicy": "Never", "containers": [container]}));
}

#[test]
fn resources_gpus_and_spot_nodes_come_with_what_they_need() {
    let job = rendered(&User::new(), "--image app --gpu 2 --spot --cpu 2 --memory 4Gi --disk :5Gi");
    let pod = &job["spec"]["template"]["spec"];
    let requests = json!({"cpu": "2", "memory": "4Gi", "nvidia.com/gpu": "2"});
    let limits = json!({"memory": "4Gi", "ephemeral-storage": "5Gi", "nvidia.com/gpu": "2"});
    assert_eq!(pod["containers"][0]["resources"], json!({"requests": requests, "limits": limits}));
    let tolerated: Vec<_> =
        pod["tolerations"].as_array().unwrap().iter().map(|toleration| &toleration["key"]).collect();
    assert_eq!(
        tolerated,
        [
            "kubernetes.azure.com/scalesetpriority",
            "cloud.google.com/gke-spot",
            "cloud.google.com/gke-preemptible",
            "nvidia.com/gpu"
        ]
    );
    assert_eq!(
        (&pod["volumes"][0]["emptyDir"]["medium"], &pod["containers"][0]["volumeMounts"][0]["mountPath"]),
        (&json!("Memory"), &json!("/dev/shm"))
    );
    assert_eq!(job["spec"]["podFailurePolicy"]["rules"][0]["action"], "Ignore");
}

#[test]
fn the_command_can_keep_the_entrypoint_or_go_through_a_shell() {
    let user = User::new();
    let container = |flags| {
        let pod =
            user.towline_with(&format!("run --dry-run -o json --pod --image app {flags}"), &["--", "a | b"]).json();
        (pod["spec"]["containers"][0]["command"].clone(), pod["spec"]["containers"][0]["args"].clone())
    };
    assert_eq!(container("--keep-entrypoint"), (Value::Null, json!(["a | b"])));
    assert_eq!(container("--shell"), (json!(["/bin/sh", "-c", "a | b"]), Value::Null));
}

#[test]
fn a_dry_run_prints_yaml_and_hides_secrets() {
    let mut user = User::new();
    let printed = user
        .set("TOKEN", "hunter2")
        .towline("run --dry-run --image app --secret TOKEN -e YES=yes -e MODE=0644")
        .exits(0);
    let printed = printed
        .prints_part("kind: Job\n")
        .prints_part("kind: Secret\n")
        .prints_part("\"yes\"")
        .prints_part("\"0644\"")
        .stdout;
    assert!(!printed.contains("hunter2") && !printed.contains("aHVudGVyMg"));
}
