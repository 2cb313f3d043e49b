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

fn named<'a>(containers: &'a Value, name: &str) -> &'a Value {
    containers.as_array().unwrap().iter().find(|container| container["name"] == name).unwrap()
}

#[test]
fn the_helpers_follow_a_patch_and_can_be_patched_themselves() {
    let user = User::new();
    let containers = json!([
        {"name": "main", "workingDir": "/app", "securityContext": {"runAsUser": 7}},
        {"name": "second", "image": "other"},
        {"name": "towline-hold", "resources": {"limits": {"cpu": "3"}}},
    ]);
    user.write("patch.json", json!({"spec": {"template": {"spec": {"containers": containers}}}}).to_string());
    let job = rendered(&user, "--image app --fetch out --patch patch.json");
    let pod = &job["spec"]["template"]["spec"];
    let holder = named(&pod["containers"], "towline-hold");
    assert_eq!(named(&pod["initContainers"], "towline-setup")["securityContext"], json!({"runAsUser": 7}));
    assert_eq!(holder["securityContext"], json!({"runAsUser": 7}));
    assert_eq!(holder["env"], json!([{"name": "WORKDIR", "value": "/app"}]));
    assert_eq!(holder["resources"]["limits"], json!({"cpu": "3", "memory": "256Mi"}));
    assert_eq!(pod["containers"].as_array().unwrap().len(), 3);
}

#[test]
fn restricted_names_the_user_that_it_chooses_and_refuses_what_the_standard_forbids() {
    let user = User::new();
    user.towline("run --dry-run --image app --restricted").exits(0).says("as user 65534");
    user.towline("run --dry-run --image app --restricted --user 7").exits(0).never_says("65534");
    for flags in ["--user 0", "--cap-add SYS_ADMIN", "--volume host//srv:/srv"] {
        user.towline(&format!("run --dry-run --image app --restricted {flags}")).exits(2).says("--restricted forbids");
    }
}

#[test]
fn a_dry_run_says_why_it_does_without_the_kubeconfig() {
    let user = User::new();
    user.write("broken", "contexts:\n\t- name: one");
    let ended = user.towline("run --dry-run --kubeconfig broken --image busybox").exits(0);
    ended.says("this dry run uses no kubeconfig: the kubeconfig broken cannot be used");
}
