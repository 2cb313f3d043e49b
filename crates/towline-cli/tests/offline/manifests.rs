use crate::rendering::rendered;
use crate::support::*;

fn manifest() -> Value {
    let main = json!({"name": "main", "image": "app:1", "args": ["$(A)", "{{KEPT}}"], "env": [{"name": "A", "value": "1"}], "futureField": 1});
    let pod = json!({"containers": [main, {"name": "proxy", "image": "proxy:1"}], "tolerations": [{"key": "own"}]});
    let mut job = Namespace::job("own", pod, json!({"backoffLimit": 4, "futurePolicy": {"a": [1]}}));
    job["spec"]["template"]["metadata"] = json!({"annotations": {"kubectl.kubernetes.io/default-container": "main"}});
    job
}

#[test]
fn defaults_never_alter_a_manifest_and_options_change_only_what_they_name() {
    let user = User::new();
    user.configure(
        "image = 'other'\ncpu = 9\nttl = '1h'\nlabel = ['a=b']\nregistry = 'r.example'\n[profiles.big]\nmemory = '9Gi'",
    );
    let mut expected = manifest();
    user.write("job.json", expected.to_string());
    assert_eq!(rendered(&user, "-f job.json")["spec"], expected["spec"]);
    let main = &mut expected["spec"]["template"]["spec"]["containers"][0];
    (main["image"], main["env"][0]["value"]) = ("r.example/app:2".into(), "2".into());
    main["resources"] = json!({"requests": {"memory": "9Gi"}, "limits": {"memory": "9Gi"}});
    assert_eq!(rendered(&user, "-f job.json --image app:2 -e A=2 --profile big")["spec"], expected["spec"]);
}

#[test]
fn a_patch_merges_as_kubectl_merges() {
    let user = User::new();
    user.write("job.json", manifest().to_string());
    let containers = "[{name: proxy, $patch: delete}, {name: main, args: null, env: [{name: B, value: b}]}]";
    user.write(
        "patch.yaml",
        format!(
            "spec: {{backoffLimit: 1, template: {{spec: {{tolerations: [{{key: new}}], containers: {containers}}}}}}}"
        ),
    );
    let spec = &rendered(&user, "-f job.json --patch patch.yaml")["spec"];
    let main = json!({"name": "main", "image": "app:1", "env": [{"name": "A", "value": "1"}, {"name": "B", "value": "b"}], "futureField": 1});
    assert_eq!((&spec["backoffLimit"], &spec["template"]["spec"]["containers"]), (&json!(1), &json!([main])));
    assert_eq!(spec["template"]["spec"]["tolerations"], json!([{"key": "new"}]));
    user.write("stray.yaml", "kind: Pod");
    user.towline("run --dry-run -f job.json --patch stray.yaml").exits(2).says("for no object");
}

#[test]
fn the_namespace_flag_fills_in_only_a_missing_namespace() {
    let user = User::new();
    let mut placed = manifest();
    placed["metadata"] = json!({"name": "placed", "namespace": "theirs"});
    user.write("jobs.json", format!("{}\n{placed}", manifest()));
    let jobs = user
        .towline("run --dry-run -o json -f jobs.json -n mine")
        .exits(0)
        .says("job/placed names the namespace theirs")
        .json_lines();
    assert_eq!(jobs.iter().map(|job| &job["metadata"]["namespace"]).collect::<Vec<_>>(), ["mine", "theirs"]);
}

#[test]
fn a_manifest_past_the_limits_or_out_of_shape_is_refused() {
    let user = User::new();
    let bomb: String = (1..30)
        .map(|level| format!("a{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 9].join(",")))
        .collect();
    for (text, cause) in [
        (format!("a0: &a0 lol\n{bomb}"), "limits"),
        (format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), vec!["*a"; 5000].join(",")), "limits"),
        (format!("a: {}{}", "[".repeat(10_000), "]".repeat(10_000)), "limits"),
        ("- ".repeat(10_000), "limits"),
        (format!("{}1{}", "{\"a\":".repeat(10_000), "}".repeat(10_000)), "limit"),
        ("#".repeat(9 << 20), "8 MiB"),
        ("# nothing\n".into(), "no object"),
        ("just text".into(), "not an object"),
        ("kind: Job\nmetadata: {name: a}".into(), "apiVersion"),
        ("{apiVersion: batch/v1, kind: Job, metadata: {name: a}, spec: 7}".into(), "no pod spec"),
        ("{apiVersion: batch/v1, kind: Job, metadata: 7}".into(), "metadata.name"),
        (format!("{0}\n{0}", manifest()), "twice"),
    ] {
        user.write("bad.yaml", text);
        user.towline("run -f bad.yaml").exits(2).says("bad.yaml").says(cause);
    }
    user.write("job.json", manifest().to_string());
    user.towline("run -f job.json --set OTHER=1").exits(2).says("--set KEPT=VALUE");
    user.towline("run -f job.json --local").exits(2).says("need a cluster");
}
