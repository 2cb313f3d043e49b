//! How the agent gets into a job, and what happens where it cannot.

use crate::support::*;

const FIRST_PROCESS: &str = "cat /proc/1/comm";

#[test]
fn a_namespace_shares_one_copy_and_a_namesake_is_not_trusted() {
    let ns = Namespace::new();
    for mut run in [(); 2].map(|()| ns.start(&format!("run -- {FIRST_PROCESS}"))) {
        run.finish().exits(0).prints("towline-agent\n");
    }
    let copies = ns.get("configmaps -l towline.dev/agent");
    let [copy] = &copies["items"].as_array().unwrap()[..] else { panic!("there is not one copy") };
    assert_eq!(copy["immutable"], true);

    let name = copy["metadata"]["name"].as_str().unwrap();
    ns.kubectl(&format!("delete configmap {name}"));
    ns.kubectl(&format!("create configmap {name} --from-literal towline-agent=other"));
    ns.towline("run -- echo $$").exits(0).prints("1\n").never_says("agent");
    ns.towline("run -i -- cat").exits(125).says("needed for --stdin").says("holds something else");
}

#[test]
fn the_first_releases_role_still_runs_jobs_and_moves_files() {
    let mut ns = Namespace::new();
    ns.restrict(&[
        "create,get,list,watch,patch,delete jobs,pods",
        "get pods/log",
        "list,watch events",
        "create secrets",
        "create,get pods/exec",
    ]);
    ns.write("a", "text\n");
    ns.towline("run --send a --fetch b -- cp a b; cat b").exits(0).prints("text\n").never_says("agent");
    assert_eq!(ns.read("b"), "text\n");
    ns.towline("run --name shell -t -- true").exits(125).says("needed for --tty").says("configmaps");
    assert!(!ns.has("job/shell"));
}

#[test]
fn a_policy_that_forbids_the_agents_volume_fails_no_job() {
    let ns = Namespace::new();
    let api = format!("admissionregistration.k8s.io/{}", if ns.minor_version() < 30 { "v1beta1" } else { "v1" });
    let pods = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    let rule = "!has(object.spec.volumes) || object.spec.volumes.all(volume, !has(volume.configMap))";
    let spec = json!({
        "matchConstraints": {"resourceRules": [pods], "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name}}},
        "validations": [{"expression": rule, "message": "no ConfigMap may be mounted"}],
    });
    ns.create(
        json!({"apiVersion": api, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": ns.name}, "spec": spec}),
    );
    let binding = json!({"policyName": ns.name, "validationActions": ["Deny"]});
    ns.create(json!({"apiVersion": api, "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": ns.name}, "spec": binding}));
    let pod =
        r#"run a --image a --dry-run=server --overrides {"spec":{"volumes":[{"name":"a","configMap":{"name":"a"}}]}}"#;
    wait_until("the policy applies", || ns.try_kubectl(pod).stderr.contains("no ConfigMap"));

    ns.towline("run -- echo $$").exits(0).prints("1\n");
    ns.towline("run --setup true -- true").exits(125).says("needed for --setup").says("no ConfigMap may be mounted");
    ns.kubectl(&format!("delete validatingadmissionpolicybinding,validatingadmissionpolicy {}", ns.name));
}

#[test]
fn a_manifest_gets_the_agent_only_for_an_option_that_needs_it() {
    let ns = Namespace::new();
    let job = Namespace::job("theirs", json!({"containers": [Namespace::container("main", FIRST_PROCESS)]}), json!({}));
    ns.write("job.json", job.to_string());
    ns.towline("run -f job.json").exits(0).prints("cat\n");
    ns.towline("run -f job.json --name second --setup true").exits(0).prints("towline-agent\n");
}

#[test]
fn a_detached_job_is_kept_on_its_agents_architecture_or_goes_without() {
    let mut ns = Namespace::new();
    let selector = |ns: &Namespace, name: &str| {
        ns.towline(&format!("submit --name {name} -- true")).exits(0);
        ns.get(&format!("job/{name}"))["spec"]["template"]["spec"]["nodeSelector"].clone()
    };
    let node = ns.get("nodes")["items"][0]["metadata"]["labels"]["kubernetes.io/arch"].clone();
    assert_eq!(selector(&ns, "seen"), json!({"kubernetes.io/arch": node}));

    ns.restrict(&["create,get,list,watch jobs,pods,pods/log,configmaps"]);
    assert_eq!(selector(&ns, "blind"), Value::Null);
    assert_eq!(ns.towline("wait blind -o json").exits(0).json()["usage"], Value::Null);
    ns.towline(&format!("run -- {FIRST_PROCESS}")).exits(0).prints("towline-agent\n");
    assert_eq!(selector(&ns, "remembered"), json!({"kubernetes.io/arch": node}));
}

#[test]
fn a_job_starts_again_once_if_its_images_user_cannot_write_its_files() {
    let ns = Namespace::plain();
    let line = "run --name once --image nonroot:1 --force --fetch /made/a.txt -- echo ran; echo a >/made/a.txt";
    ns.towline(line).exits(0).prints("ran\n").says("started again");
    assert_eq!(ns.read("a.txt"), "a\n");
    ns.towline("delete once").exits(0);
    // A job that reads stdin could not start again, so nothing is guessed for it.
    let filter =
        "echo in | TOWLINE_STATE_DIR=fresh towline run -i --image nonroot:1 --fetch /made/b.txt -- tee /made/b.txt";
    ns.shell(filter).exits(0).prints("in\n").never_says("started again");
    ns.towline(line).exits(0).prints("ran\n").never_says("started again");
}
