//! What `towline doctor` says that a namespace will do to a job.

use crate::support::*;

fn finding(checks: &[Value], name: &str) -> (String, String) {
    let check = checks.iter().find(|check| check["check"] == name).unwrap_or_else(|| panic!("no {name}: {checks:?}"));
    (check["detail"].as_str().unwrap().to_owned(), check["hint"].as_str().unwrap_or_default().to_owned())
}

#[test]
fn a_plain_namespace_needs_no_advice() {
    let ns = Namespace::plain();
    let checks = ns.towline("doctor -o json").exits(0).json_lines();
    assert!(finding(&checks, "version").0.ends_with("is supported"));
    for (name, detail) in [
        ("pod security", "a job may run as root"),
        ("quotas", "none"),
        ("limits", "none"),
        ("injected containers", "none"),
        ("kueue", "not installed"),
    ] {
        assert_eq!(finding(&checks, name), (detail.to_owned(), String::new()));
    }
    ns.towline("doctor -n absent").exits(0).prints_part("there is no namespace absent").says("--create-namespace");
}

#[test]
fn each_policy_is_found_with_advice_and_nothing_is_created() {
    let mut ns = Namespace::plain();
    let mut proxy = Namespace::container("proxy", "sleep 600");
    proxy["securityContext"] = restricted_context();
    let _mesh = Injector::serve(&ns, &[("containers", proxy)]);
    ns.set_limits(json!([{"type": "Container", "max": {"cpu": "500m"}}]));
    ns.set_quota("count/jobs.batch=5,secrets=0");
    ns.set_pod_security("enforce");

    let checks = ns.towline("doctor -o json").exits(0).json_lines();
    for (name, detail, advice) in [
        ("pod security", "restricted is enforced", "--restricted"),
        ("quotas", "count/jobs.batch 0 of 5", "jobs that need secrets wait"),
        ("limits", "a container has at most 500m cpu", "--cpu"),
        ("injected containers", "proxy", "native sidecars"),
    ] {
        let found = finding(&checks, name);
        assert!(found.0.contains(detail) && found.1.contains(advice), "{name}: {found:?}");
    }
    assert!(!ns.has("jobs,pods"));

    ns.restrict(&["create,get,list,watch,patch,delete jobs", "get,list,watch pods,pods/log,events"]);
    let ended = ns.towline("doctor").exits(0).prints_part("restricted is enforced");
    let ended = ended.prints_part("unknown, since you may not list resourcequotas");
    ended.says("ask your administrator for create on secrets");
}

#[test]
fn the_queues_of_kueue_are_named() {
    let mut ns = Namespace::plain();
    let proxy = Proxy::in_front_of(&mut ns);
    proxy.rule(|request| match request.line.as_str() {
        line if line.contains("/localqueues") => {
            Action::Reply(json!({"metadata": {}, "items": [{"metadata": {"name": "team-a"}}]}).to_string())
        }
        line if line.contains("kueue") => {
            Action::Reply(json!({"preferredVersion": {"version": "v1beta1"}}).to_string())
        }
        _ => Action::Pass,
    });
    ns.towline("doctor").exits(0).prints_part("its queues here are team-a").says("--kueue team-a");
}

#[test]
fn a_field_that_the_server_drops_is_an_error_and_leaves_no_job() {
    let ns = Namespace::plain();
    // Up to 1.33 the server does not know this field, and in 1.34 its feature is turned off.
    let pod = json!({"hostnameOverride": "own", "containers": [Namespace::container("main", "true")]});
    ns.write("job.json", Namespace::job("newer", pod.clone(), json!({})).to_string());
    ns.write("patch.json", json!({"spec": {"template": {"spec": {"hostnameOverride": "own"}}}}).to_string());
    for line in ["run -f job.json", "run --patch patch.json -- true", "run --patch patch.json --dry-run=server -- true"]
    {
        ns.towline(line).exits(2).says("hostnameOverride");
    }
    wait_until("no job is left", || !ns.has("jobs"));
}
