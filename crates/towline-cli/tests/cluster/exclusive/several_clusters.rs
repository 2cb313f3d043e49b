//! Several clusters: two real ones, one that is down and one that never answers.
//!
//! These run by themselves, since other tests' pods would count as waiting work.

use crate::support::*;
use std::net::TcpListener;

/// The same namespace on both clusters.
struct TwoClusters {
    ns: Namespace,
    second: String,
    _silent: TcpListener,
}

impl TwoClusters {
    fn new() -> Self {
        let second = second_kubeconfig();
        let (ns, silent) = (Namespace::new(), TcpListener::bind("127.0.0.1:0").unwrap());
        let unusable = format!(
            "contexts: [{{name: down, context: {{cluster: down}}}}, {{name: slow, context: {{cluster: slow}}}}]\n\
             clusters: [{{name: down, cluster: {{server: 'http://127.0.0.1:1'}}}}, {{name: slow, cluster: {{server: 'http://{}'}}}}]",
            silent.local_addr().unwrap()
        );
        ns.write(".config/towline/unusable", unusable);
        ns.configure(&format!(
            "image = 'busybox:1.35'\ncluster = 'eu'\n[clusters.eu]\ncontext = {}\nregion = 'eu-west-1'\n\
             [clusters.us]\nkubeconfig = '{second}'\nregion = 'us-east-1'\n\
             [clusters.down]\nkubeconfig = 'unusable'\ncontext = 'down'\n[clusters.slow]\nkubeconfig = 'unusable'\ncontext = 'slow'",
            ns.kubeconfig()["current-context"]
        ));
        let clusters = Self { ns, second, _silent: silent };
        clusters.on_second(&format!("create namespace {}", clusters.ns.name));
        clusters
    }

    fn on_second(&self, line: &str) -> String {
        self.ns.kubectl(&format!("--kubeconfig {} {line}", self.second))
    }
}

impl Drop for TwoClusters {
    fn drop(&mut self) {
        self.ns.try_kubectl(&format!("--kubeconfig {} delete namespace {} --wait=false", self.second, self.ns.name));
    }
}

#[test]
fn clusters_are_named_by_name_or_region_and_listed_together() {
    let TwoClusters { ns, .. } = &TwoClusters::new();
    ns.towline("run --name here -- echo default").exits(0);
    let job = ns.towline("run --name there --cluster us-east-1 -o json -- exit 3").exits(3).result();
    assert_eq!((&job["cluster"], &job["region"]), (&json!("us"), &json!("us-east-1")));
    assert!(ns.has("job/here") && !ns.has("job/there"));
    ns.towline("show there").exits(1).says("of eu");
    ns.towline("wait there --cluster us").exits(3);
    ns.towline("list --cluster mars").exits(2).says("eu (eu-west-1)");
    let listed = ns.towline("list --all-clusters").exits(1).says("cluster down:").says("cluster slow:").stdout;
    let rows: Vec<Vec<_>> = listed.lines().map(|row| row.split_whitespace().take(4).collect()).collect();
    assert_eq!(
        rows,
        [["CLUSTER", "NAME", "STATE", "REASON"], ["eu", "here", "succeeded", "-"], ["us", "there", "failed", "Error"]]
    );
}

#[test]
fn auto_picks_the_least_busy_cluster_that_fits_and_never_one_it_cannot_read() {
    let clusters = TwoClusters::new();
    let ns = &clusters.ns;
    let pick = |flags: &str| {
        ns.towline(&format!("submit --cluster auto --kueue held -o json {flags}")).exits(0).says("down cannot be read")
    };
    // More than a page of a list, and more than any other test leaves waiting.
    let job = |number| {
        Namespace::job(
            &format!("held-{number}"),
            json!({"containers": [Namespace::container("main", "true")]}),
            json!({"suspend": true}),
        )
    };
    ns.create(json!({"apiVersion": "v1", "kind": "List", "items": (0..510).map(job).collect::<Vec<_>>()}));
    assert_eq!(ns.towline("list -o name").stdout.lines().count(), 510);
    assert_eq!(pick("--name pinned").says("picked cluster us").json()["cluster"], "us");
    let label = format!("{}=yes", ns.name);
    ns.kubectl(&format!("label nodes --all {label}"));
    assert_eq!(
        pick(&format!("--node-selector {label} --key once")).says("us has no node that fits").json()["cluster"],
        "eu"
    );
    assert_eq!(pick("--key once").json()["cluster"], "eu", "a key stays with its job");
    ns.towline("submit --cluster auto --cpu 999 --dry-run").exits(0).says("picked cluster us");
    ns.towline("cancel pinned --cluster auto").exits(0);
    assert_eq!(clusters.on_second("get jobs -o name"), "");
    ns.kubectl(&format!("delete --raw /apis/batch/v1/namespaces/{}/jobs", ns.name));
}

#[test]
fn doctor_checks_each_cluster_and_its_role_is_enough() {
    let mut clusters = TwoClusters::new();
    let ns = &mut clusters.ns;
    let checks = ns.set("TOWLINE_REQUEST_TIMEOUT", "3s").towline("doctor -o json").exits(1).json_lines();
    let failed: Vec<_> = checks
        .iter()
        .filter(|check| check["ok"] == false)
        .map(|check| format!("{} {}", check["cluster"], check["check"]))
        .collect();
    assert_eq!(failed, [r#""down" "connection""#, r#""slow" "connection""#]);
    ns.set("TOWLINE_REQUEST_TIMEOUT", "");
    ns.restrict(&["create,get jobs"]);
    ns.towline("doctor --cluster eu")
        .exits(1)
        .prints_part("may not list, watch, patch, delete")
        .prints_part(":limited")
        .says("--role");
    ns.write("role.yaml", ns.towline("doctor --role").exits(0).stdout);
    ns.kubectl(&format!("apply -f {}", ns.path("role.yaml").display()));
    ns.kubectl(&format!("create rolebinding enough --role towline --serviceaccount {}:limited", ns.name));
    wait_until("the Role applies", || ns.towline("doctor --cluster eu").code == Some(0));
    ns.towline("run -- echo a").exits(0).prints("a\n").never_says("warning");
    ns.towline("run --image absent:1").exits(125).says("(ImageUnavailable)").never_says("warning");
}
