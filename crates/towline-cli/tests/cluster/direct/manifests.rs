use crate::support::*;

fn job_yaml(name: &str, script: &str) -> String {
    format!(
        "apiVersion: batch/v1\nkind: Job\nmetadata: {{name: {name}}}\nspec:\n  backoffLimit: 0\n  template:\n    spec:\n      restartPolicy: Never\n      \
         terminationGracePeriodSeconds: 2\n      containers:\n      - name: main\n        image: busybox:1.35\n        command: [sh, -c, '{script}']\n"
    )
}

const CONFIG_MAP: &str = "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: app}\ndata: {mode: fast}\n";

fn cron_job(ns: &Namespace, pod: Value, policy: &str) {
    let template = Namespace::job("x", pod, json!({"backoffLimit": 3}));
    let job = json!({"metadata": {"labels": {"team": "ml"}}, "spec": template["spec"]});
    let spec = json!({"schedule": "* * * * *", "suspend": true, "concurrencyPolicy": policy, "jobTemplate": job});
    ns.create(json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"}, "spec": spec}));
}

#[test]
fn a_manifest_as_people_save_it_is_read_as_kubectl_reads_it() {
    let ns = Namespace::new();
    let volumes = "        env: [{name: A, value: &word one}, {name: B, value: *word}]\n        volumeMounts: [{name: v, mountPath: /v}]\n      \
        volumes: [{name: v, configMap: {name: app, defaultMode: 0640}}]\n";
    let job = job_yaml("saved", "echo $(A) $B $(cat /v/mode); stat -Lc %a /v/mode; exit 3");
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "app"}, "data": {"mode": "fast"}}]});
    ns.write("saved.yaml", format!("\u{feff}# the job\n---\n---\n{job}{volumes}---\n{list}\n").replace('\n', "\r\n"));
    ns.towline("run -f saved.yaml -l team=ml").exits(3).prints("one one fast\n640\n").says("applied configmap/app");
    assert!(ns.has("configmaps -l team=ml") && ns.has("jobs -l team=ml") && ns.has("pods -l team=ml"));
    ns.shell("towline run -f - --grace 1s <saved.yaml").exits(3).prints("one one fast\n640\n");
    ns.write("exported.yaml", ns.kubectl("get job saved -o yaml"));
    ns.towline("run -f exported.yaml").exits(3).prints("one one fast\n640\n");
}

#[test]
fn a_folder_brings_its_namespace_custom_kinds_and_several_jobs() {
    let ns = Namespace::missing();
    let group = format!("{}.example.com", ns.name);
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": "Job", "plural": "chores"}, "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]});
    let definition = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("chores.{group}")}, "spec": spec});
    let pod = json!({"restartPolicy": "Never", "serviceAccountName": "own", "containers": [Namespace::container("main", "echo bare; exit 4")]});
    let cron =
        json!({"schedule": "0 0 1 1 *", "jobTemplate": {"spec": Namespace::job("x", pod.clone(), json!({}))["spec"]}});
    ns.write("app/1.yaml", job_yaml("first", "echo one"));
    ns.write(
        "app/2.json",
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "bare-"}, "spec": pod}).to_string(),
    );
    ns.write(
        "app/3.yml",
        format!("{{apiVersion: {group}/v1, kind: Job, metadata: {{name: sweep}}, future: field}}\n---\n{definition}"),
    );
    ns.write("app/4.yaml", format!("{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: own}}}}\n---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: {}}}}}", ns.name));
    ns.write(
        "app/5.json",
        json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "later"}, "spec": cron}).to_string(),
    );
    ns.write("app/README.md", "not a manifest");
    ns.towline("run -f app --dry-run=server").exits(0).prints_part("kind: CronJob");
    assert!(!ns.has(&format!("namespace/{}", ns.name)));
    ns.towline("run -f app").exits(4).prints_part("] [main] one\n").prints_part("] [main] bare\n");
    assert!(ns.has("cronjob/later") && ns.get(&format!("chores.{group}/sweep"))["future"] == "field");
    ns.kubectl(&format!("delete crd chores.{group} --wait=false"));
}

#[test]
fn a_manifest_with_a_fault_is_refused_and_nothing_is_created() {
    let ns = Namespace::new();
    let good = job_yaml("job", "true");
    for (faulty, named) in [
        (good.replace("backoffLimit", "backofLimit"), "spec.backofLimit"),
        (good.replace("  backoffLimit", "\tbackoffLimit"), "line 5"),
        (format!("{good}        env: [{{name: PORT, value: 8080}}]\n"), "env.value"),
        (good.replace("Never", "Always"), "restartPolicy"),
        (
            format!("{good}---\n{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, stringData: {{pin: 987654}}}}"),
            "stringData.pin",
        ),
        (format!("{good}---\n{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: s}}, secret: []}}"), "secret"),
        (format!("{good}---\n{{apiVersion: v1, kind: ConfigMop, metadata: {{name: s}}}}"), "no kind ConfigMop"),
    ] {
        ns.write("faulty.yaml", format!("{faulty}\n{CONFIG_MAP}"));
        ns.towline("run -f faulty.yaml").exits(2).says("faulty.yaml").says(named).never_says("987654");
        assert!(!ns.has("configmap/app") && !ns.has("jobs"), "{named}");
    }
    let missing = Namespace::missing();
    missing.write("faulty.yaml", good.replace("backoffLimit", "backofLimit"));
    missing.towline("run -f faulty.yaml --create-namespace").exits(2).says("backofLimit");
    assert!(!ns.has(&format!("namespace/{}", missing.name)));
}

#[test]
fn a_failure_part_way_lists_what_was_created() {
    let mut ns = Namespace::new();
    let proxy = Proxy::in_front_of(&mut ns);
    proxy.rule(|request| {
        if request.line.starts_with("POST") && !request.line.contains("dryRun") {
            Action::Refuse(403, "")
        } else {
            Action::Pass
        }
    });
    ns.write("job.yaml", job_yaml("job", "true") + CONFIG_MAP);
    ns.towline("run -f job.yaml").exits(125).says("created or changed before that: configmap/app");
}

#[test]
fn values_options_and_patches_reach_the_container() {
    let ns = Namespace::new();
    ns.write(
        "job.yaml",
        job_yaml("'job-{{ID}}'", r#"printf "%s|" "$A" "$B" "$C""#)
            + "        env:\n        - name: A\n          value: {{TEXT}}\n",
    );
    ns.write("patch.yaml", "spec: {template: {spec: {containers: [{name: main, env: [{name: C, value: {{ID}}}]}]}}}");
    let awkward = "TEXT=a: \"b\"\n- $$ $(B) {{ID}} #";
    let run = ns.towline_with("run -f job.yaml --patch patch.yaml -e B=flag --set ID=7 --set", &[awkward]);
    run.exits(0).prints(&format!("{}|flag|7|", &awkward[5..]));
    assert!(ns.has("job/job-7"));
}

#[test]
fn an_active_job_of_the_same_name_keeps_the_supporting_objects_as_they_are() {
    let ns = Namespace::new();
    ns.write("job.yaml", job_yaml("migrate", "sleep 600") + CONFIG_MAP);
    let submitted = ns.towline("submit -f job.yaml -o json").exits(0).json();
    assert_eq!(submitted["resources"], json!(["configmap/app", "job/migrate"]));
    ns.write("next.yaml", job_yaml("migrate", "echo next") + &CONFIG_MAP.replace("fast", "slow"));
    ns.towline("run -f next.yaml").exits(125).says("AlreadyRunning");
    assert_eq!(ns.get("configmap/app")["data"]["mode"], "fast");
    ns.towline("submit -f job.yaml --if-exists attach").exits(0).prints("migrate\n");
    ns.towline("run -f next.yaml --if-exists rename").exits(0).prints("next\n").says("so this one is named migrate-");
}

#[test]
fn racing_submissions_never_delete_each_others_job() {
    let ns = Namespace::new();
    ns.write("old.yaml", job_yaml("race", "true"));
    ns.write("new.yaml", job_yaml("race", "sleep 600"));
    ns.towline("run -f old.yaml").exits(0);
    let ended = [(); 6].map(|()| ns.start("submit -f new.yaml -o json")).map(|mut submit| submit.finish());
    let (winners, losers): (Vec<_>, Vec<_>) = ended.into_iter().partition(|submit| submit.code == Some(0));
    assert_eq!(winners.len(), 1);
    assert_eq!(winners[0].json()["uid"], ns.get("job/race")["metadata"]["uid"]);
    losers.into_iter().for_each(|submit| drop(submit.says("AlreadyRunning")));
}

#[test]
fn a_copy_of_a_cronjob_has_just_the_changes_named_and_stops_its_sidecar() {
    let ns = Namespace::new();
    let main = json!({"name": "main", "image": "busybox:1.35", "command": ["echo"], "args": ["old"], "env": [{"name": "A", "value": "0"}, {"name": "B", "value": "kept"}]});
    cron_job(&ns, json!({"containers": [Namespace::container("proxy", "sleep 600"), main]}), "Allow");
    ns.towline("run --from cronjob/nightly -e A=1 -- true").exits(2).says("--container with one of: proxy, main");
    let copy = ns.towline("run --from cronjob/nightly --container main --dry-run -o json -- true").json();
    assert_eq!(
        (&copy["spec"]["backoffLimit"], &copy["metadata"]["ownerReferences"], &copy["metadata"]["labels"]),
        (&json!(0), &Value::Null, &json!({"team": "ml"}))
    );
    for code in [0, 6] {
        ns.towline(&format!("run --from cronjob/nightly --container main --raw -e A=1 -- echo $A $B $0; exit {code}"))
            .exits(code)
            .prints("1 kept sh\n");
    }
    assert!(!ns.has("pods"));
    let job = ns.towline("run --from cronjob/nightly --container main -o json -- true").exits(0).result();
    assert_eq!((&job["succeeded"], &job["failed"], &job["attempts"][0]["exitCode"]), (&json!(1), &json!(0), &json!(0)));
}

#[test]
fn a_copy_counts_as_a_run_of_its_cronjob() {
    let ns = Namespace::new();
    cron_job(&ns, json!({"containers": [Namespace::container("main", AWAIT_RELEASE)]}), "Forbid");
    ns.towline("submit --from cronjob/nightly --name mine").exits(0);
    ns.towline("run --from cronjob/nightly -- true").exits(125).says("its job mine is active");
    assert_eq!(ns.show("cronjob/nightly")["name"], "mine");
    ns.release("mine");
    ns.towline("wait mine").exits(0);
    ns.towline("run --from cronjob/nightly -- true").exits(0);
}

#[test]
fn a_value_that_the_server_cannot_convert_is_bad_input() {
    let ns = Namespace::new();
    ns.write("secret.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: plain}, data: {key: not base64!}}");
    ns.towline("submit -f secret.yaml").exits(2).says("base64").never_says("lost contact");
    ns.towline("run -f secret.yaml -- true").exits(2).says("no Job or Pod");
    ns.towline("run --name shown --dry-run -o name -- true").exits(0).prints("job/shown\n");
}

#[test]
fn a_cronjob_that_forbids_concurrency_takes_force_beside_an_active_run() {
    let ns = Namespace::new();
    cron_job(&ns, json!({"containers": [Namespace::container("main", "sleep 600")]}), "Forbid");
    ns.kubectl(r#"patch cronjob nightly -p {"spec":{"suspend":false}}"#);
    wait_until("its schedule starts a run", || ns.get("cronjob/nightly")["status"]["active"].is_array());
    ns.towline("run --from cronjob/nightly -- echo mine").exits(125).says("--force");
    ns.towline("run --from cronjob/nightly --force -- echo mine").exits(0).prints("mine\n");
    ns.kubectl("delete cronjob nightly");
}

#[test]
fn rerun_takes_the_live_job_and_asks_for_what_the_store_left_out() {
    let ns = Namespace::new();
    Running::start(
        ns.command(
            "run --name first -e MODE=fast-mode --secret TOKEN -- echo $MODE ${#TOKEN} ${TOWLINE_JOB%-*}; exit 3",
        )
        .env("TOKEN", "tk-11"),
    )
    .finish()
    .exits(3);
    ns.towline("rerun first").exits(3).prints("fast-mode 5 first\n").says("created job first-");
    ns.towline("run --from job/first --name second -e MODE=slow").exits(3).prints("slow 5 second\n");
    ns.kubectl("delete job first");
    ns.towline("rerun first").exits(2).says("pass -e MODE=VALUE --secret TOKEN");
    Running::start(ns.command("rerun first -e MODE=again --secret TOKEN").env("TOKEN", "x"))
        .finish()
        .exits(3)
        .prints("again 1 first\n")
        .says("from the store");
    ns.towline("run --name telling -e PIN=pin-8841 -- test $PIN = pin-8841").exits(0);
    assert!(!ns.store_holds("pin-8841"));
}

#[test]
fn a_copy_waits_for_its_other_containers_unless_it_has_a_new_command() {
    let ns = Namespace::new();
    let containers = [Namespace::container("dump", "true"), Namespace::container("upload", "sleep 8; exit 5")];
    cron_job(&ns, json!({"containers": containers}), "Allow");
    ns.towline("run --from cronjob/nightly --retries 0").exits(5).says("container upload exited with code 5");
    ns.kubectl(r#"patch cronjob/nightly --type json -p [{"op":"replace","path":"/spec/jobTemplate/spec/template/spec/containers/1/command","value":["sleep","600"]}]"#);
    ns.towline("run --from cronjob/nightly --container dump -- true").exits(0).says("which stopped upload");
}

#[test]
fn a_new_command_runs_once_although_its_cronjob_restarts_on_failure() {
    let ns = Namespace::new();
    cron_job(&ns, json!({"restartPolicy": "OnFailure", "containers": [Namespace::container("main", "true")]}), "Allow");
    ns.towline("run --name once --from cronjob/nightly -- echo ran; exit 3").exits(3).prints("ran\n");
    ns.await_condition("once", "Failed");
    assert_eq!(ns.get("pods")["items"][0]["status"]["containerStatuses"][0]["restartCount"], 0);
}
