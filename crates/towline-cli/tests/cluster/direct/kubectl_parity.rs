//! Manifests that kubectl takes, and objects that other tools have left their marks on.

use crate::support::*;

fn config_map(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

fn pod_with_variables(script: &str, variables: Value) -> Value {
    let mut container = Namespace::container("main", script);
    container["env"] = variables;
    json!({"containers": [container]})
}

fn cron_job(name: &str, pod: Value) -> Value {
    let spec = json!({"schedule": "0 0 1 1 *", "jobTemplate": {"spec": Namespace::job("x", pod, json!({}))["spec"]}});
    json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": name}, "spec": spec})
}

#[track_caller]
fn kubectl_with_file(ns: &Namespace, command: &str, object: &Value) {
    ns.kubectl(&format!("{command} -f {}", ns.write("kubectl.json", object.to_string()).display()));
}

fn repeated_variables() -> Value {
    json!([{"name": "A", "value": "1"}, {"name": "B", "value": "b"}, {"name": "A", "value": "$(A)2"}])
}

#[test]
fn a_flag_or_a_patch_wins_over_a_variable_that_is_named_twice() {
    let ns = Namespace::new();
    ns.write(
        "job.json",
        Namespace::job("twice", pod_with_variables("echo $A $B", repeated_variables()), json!({})).to_string(),
    );
    ns.write("patch.yaml", "spec: {template: {spec: {containers: [{name: main, env: [{name: A, value: '4'}]}]}}}");
    ns.towline("run -f job.json").exits(0).prints("12 b\n");
    ns.towline("run --from job/twice -e A=3").exits(0).prints("3 b\n");
    ns.towline("run -f job.json --patch patch.yaml").exits(0).prints("4 b\n");
}

#[test]
fn a_cronjob_with_repeated_keys_ends_up_as_kubectl_would_leave_it() {
    let ns = Namespace::new();
    let plain = pod_with_variables("true", json!([{"name": "B", "value": "b"}]));
    let mut repeated = pod_with_variables("true", repeated_variables());
    repeated["imagePullSecrets"] = json!([{"name": "registry"}, {"name": "registry"}]);
    let mut placed = repeated.clone();
    placed["nodeSelector"] = json!({"pool": "a"});
    for (step, pod) in [placed, repeated.clone(), plain.clone(), repeated, plain].into_iter().enumerate() {
        ns.write(
            "ours.json",
            json!({"kind": "List", "items": [config_map("app", json!({})), cron_job("ours", pod.clone())]}).to_string(),
        );
        let submitted = ns.towline("submit -f ours.json").exits(0);
        if step == 0 {
            submitted.says("warning").says("\"A\"");
        }
        // kubectl's own patches go wrong on repeated keys, so it starts anew each time.
        ns.kubectl("delete cronjob theirs --ignore-not-found");
        kubectl_with_file(&ns, "apply", &cron_job("theirs", pod));
        assert_eq!(ns.get("cronjob/ours")["spec"], ns.get("cronjob/theirs")["spec"], "step {step}");
    }
}

#[test]
fn a_key_that_kubectl_applied_is_gone_once_the_file_lacks_it() {
    let ns = Namespace::new();
    for (name, first, later) in [
        ("client", "apply", "apply"),
        ("server", "apply --server-side", "apply --server-side"),
        ("saved", "create --save-config", "apply"),
    ] {
        let theirs = format!("{name}-kubectl");
        for name in [name, theirs.as_str()] {
            kubectl_with_file(&ns, first, &config_map(name, json!({"KEPT": "1", "OLD": "2"})));
            ns.kubectl(&format!(r#"patch configmap {name} -p {{"data":{{"PATCHED":"3"}}}}"#));
        }
        kubectl_with_file(&ns, later, &config_map(&theirs, json!({"KEPT": "1"})));
        ns.write(&format!("app/{name}.json"), config_map(name, json!({"KEPT": "1"})).to_string());
    }
    let mut container = Namespace::container("main", "echo $KEPT ${OLD:-gone} $PATCHED");
    container["envFrom"] = json!([{"configMapRef": {"name": "client"}}]);
    ns.write("app/job.json", Namespace::job("job", json!({"containers": [container]}), json!({})).to_string());
    ns.towline("run -f app --dry-run=server").exits(0);
    assert_eq!(ns.get("configmap/client")["data"]["OLD"], "2");
    ns.towline("run -f app").exits(0).prints("1 gone 3\n");
    for name in ["client", "server", "saved"] {
        let theirs = ns.get(&format!("configmap/{name}-kubectl"));
        assert_eq!(ns.get(&format!("configmap/{name}"))["data"], theirs["data"], "{name}");
    }
}

#[test]
fn a_field_that_kubectl_applied_gives_way_to_one_that_excludes_it() {
    let ns = Namespace::new();
    let literal = pod_with_variables("true", json!([{"name": "A", "value": "1"}]));
    let source = json!({"configMapKeyRef": {"name": "app", "key": "a"}});
    let referring = pod_with_variables("true", json!([{"name": "A", "valueFrom": source}]));
    for name in ["ours", "theirs"] {
        kubectl_with_file(&ns, "apply", &cron_job(name, literal.clone()));
    }
    kubectl_with_file(&ns, "apply", &cron_job("theirs", referring.clone()));
    ns.write("app/settings.json", config_map("app", json!({"a": "1"})).to_string());
    let mut faulty = cron_job("ours", referring.clone());
    faulty["spec"]["schedule"] = "never".into();
    ns.write("app/cron.json", faulty.to_string());
    ns.towline("submit -f app").exits(2).says("schedule");
    assert!(!ns.has("configmap/app"));
    ns.write("app/cron.json", cron_job("ours", referring).to_string());
    ns.towline("submit -f app").exits(0);
    assert_eq!(ns.get("cronjob/ours")["spec"], ns.get("cronjob/theirs")["spec"]);
}

/// Writes into a suspended Job what Kueue does when it admits one.
fn admit_as_kueue_does(ns: &Namespace, job: &str) {
    let metadata = json!({
        "annotations": {"kueue.x-k8s.io/workload": format!("job-{job}-1a2b3")},
        "labels": {"kueue.x-k8s.io/podset": "main", "kueue.x-k8s.io/cluster-queue-name": "shared"},
    });
    let spec = json!({
        "nodeSelector": {"flavor": "spot"},
        "tolerations": [{"key": "spot", "operator": "Exists"}],
        "schedulingGates": [{"name": "kueue.x-k8s.io/topology"}],
    });
    let patch = json!({"spec": {"suspend": false, "template": {"metadata": metadata, "spec": spec}}});
    ns.kubectl(&format!("patch job {job} --field-manager kueue --type merge -p {patch}"));
}

#[track_caller]
fn assert_waits_unmarked(ns: &Namespace, name: &str, node_selector: Value) {
    let job = ns.get(&format!("job/{name}"));
    let template = &job["spec"]["template"];
    assert_eq!(job["metadata"]["labels"]["kueue.x-k8s.io/queue-name"], "team");
    assert_eq!(job["spec"]["suspend"], true);
    assert_eq!(template["spec"]["nodeSelector"], node_selector);
    assert!(!template.to_string().contains("kueue.x-k8s.io"), "{template}");
}

#[test]
fn a_copy_of_a_job_that_kueue_admitted_has_none_of_its_marks() {
    let ns = Namespace::new();
    ns.towline("submit --name first --kueue team --node-selector disk=ssd -- true").exits(0);
    admit_as_kueue_does(&ns, "first");
    ns.towline("submit --from job/first --name copy").exits(0).never_says("Workload");
    assert_waits_unmarked(&ns, "copy", json!({"disk": "ssd"}));
    assert_eq!(ns.get("job/copy")["spec"]["template"]["spec"]["tolerations"], Value::Null);
    ns.write("exported.yaml", ns.kubectl("get job first -o yaml"));
    ns.towline("submit -f exported.yaml --name exported --kueue team").exits(0);
    assert_waits_unmarked(&ns, "exported", json!({"disk": "ssd"}));
}

#[test]
fn the_workload_tells_which_part_of_a_foreign_jobs_placement_is_kueues() {
    let mut ns = Namespace::new();
    let pod = json!({"containers": [Namespace::container("main", "true")], "nodeSelector": {"disk": "ssd"}});
    let mut job = Namespace::job("first", pod.clone(), json!({"suspend": true}));
    job["metadata"]["labels"] = json!({"kueue.x-k8s.io/queue-name": "team"});
    ns.create(job);
    admit_as_kueue_does(&ns, "first");
    ns.towline("submit --from job/first --name blind").exits(0).says("Workload of job/first cannot be read");
    assert_waits_unmarked(&ns, "blind", json!({"disk": "ssd", "flavor": "spot"}));

    let proxy = Proxy::in_front_of(&mut ns);
    let uid = ns.get("job/first")["metadata"]["uid"].as_str().unwrap().to_owned();
    let workloads =
        json!({"items": [{"spec": {"podSets": [{"name": "main", "count": 1, "template": {"spec": pod}}]}}]});
    proxy.rule(move |request| {
        let is_for_workload = request.line.contains("kueue.x-k8s.io/v1beta1/") && request.line.contains(&uid);
        if is_for_workload { Action::Reply(workloads.to_string()) } else { Action::Pass }
    });
    ns.towline("submit --from job/first --name copy").exits(0).never_says("Workload");
    assert_waits_unmarked(&ns, "copy", json!({"disk": "ssd"}));
}

#[test]
fn a_helm_hook_for_a_deletion_runs_only_when_it_is_passed_alone() {
    let ns = Namespace::new();
    for (name, hooks) in [("migrate", "pre-upgrade, pre-rollback"), ("wipe", "pre-delete")] {
        let pod = json!({"containers": [Namespace::container("main", &format!("echo {name}"))]});
        let mut job = Namespace::job(name, pod, json!({}));
        job["metadata"]["annotations"] = json!({"helm.sh/hook": hooks});
        ns.write(&format!("rendered/{name}.json"), job.to_string());
    }
    ns.towline("run -f rendered")
        .exits(0)
        .prints("migrate\n")
        .says("job/wipe is a Helm pre-delete hook, so it is left out");
    assert!(!ns.has("job/wipe"));
    ns.towline("run -f rendered/wipe.json").exits(0).prints("wipe\n").says("pre-delete hook");
}

#[test]
fn input_for_kustomize_or_helm_gets_the_command_that_renders_it() {
    let ns = Namespace::new();
    ns.write("app/app.json", config_map("app", json!({})).to_string());
    for header in ["", "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n"] {
        ns.write("app/kustomization.yaml", format!("{header}namePrefix: test-\nresources: [app.json]\n"));
        ns.try_kubectl(&format!("apply --dry-run=server -f {}", ns.path("app").display())).exits(1);
        ns.towline("run -f app").exits(2).says("kubectl kustomize app | towline run -f -");
    }
    ns.shell("kubectl kustomize app | towline run -f -").exits(0);
    assert!(ns.has("configmap/test-app") && !ns.has("configmap/app"));
    ns.write("chart/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}");
    ns.towline("run -f chart").exits(2).says("helm template chart | towline run -f -");
}

#[test]
fn auto_accepts_a_job_whose_node_pool_has_no_node_yet() {
    let ns = Namespace::new();
    let context = &ns.kubeconfig()["current-context"];
    ns.configure(&format!(
        "image = 'busybox:1.35'\n[clusters.eu]\ncontext = {context}\n[clusters.us]\ncontext = {context}"
    ));
    let submitted = ns.towline("submit --cluster auto --name early --node-selector pool=empty -- true").exits(0);
    submitted.says("eu has no node that fits").says("waits for a node to be added");
    assert!(ns.has("job/early"));
}
