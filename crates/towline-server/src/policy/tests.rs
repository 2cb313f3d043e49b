use super::objects::violations;
use serde_json::{Value, json};
use towline::internal::{Principal, Role};

fn job(pod: Value) -> Value {
    let metadata = json!({"name": "j", "namespace": "ml"});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": {"spec": pod}}})
}

fn judge(policy: &str, objects: &[Value]) -> Vec<String> {
    let caller = Principal { name: "ana".into(), role: Role::Submit, namespaces: vec!["ml".into(), "etl".into()] };
    violations(&toml::from_str(policy).unwrap(), &objects.iter().collect::<Vec<_>>(), &caller)
}

#[test]
fn each_power_is_denied_until_its_key_allows_it() {
    let volume = |source: Value| json!({"volumes": [source]});
    let of_pods = [
        (json!({"hostNetwork": true}), "host-namespaces = true"),
        (json!({"hostPID": true}), "host-namespaces = true"),
        (json!({"hostIPC": "yes"}), "host-namespaces = true"),
        (json!({"serviceAccountName": "ops"}), "service-accounts = ['ops']"),
        (json!({"serviceAccount": "ops"}), "service-accounts = ['o*']"),
        (json!({"priorityClassName": "high"}), "priority-classes = ['high']"),
        (json!({"securityContext": {"seccompProfile": {"type": "Unconfined"}}}), "privileged = true"),
        (json!({"imagePullSecrets": [{"name": "db"}]}), "secrets = ['db']"),
        (json!({"resourceClaims": [{"resourceClaimName": "gpu"}]}), "claims = ['gpu']"),
        (volume(json!({"hostPath": {"path": "/data/a"}})), "host-paths = ['/data']"),
        (volume(json!({"secret": {"secretName": "db"}})), "secrets = ['db']"),
        (volume(json!({"configMap": {"name": "c"}})), "config-maps = ['c']"),
        (volume(json!({"projected": {"sources": [{"secret": {"name": "db"}}]}})), "secrets = ['db']"),
        (volume(json!({"persistentVolumeClaim": {"claimName": "d"}})), "claims = ['d']"),
        (volume(json!({"csi": {"nodePublishSecretRef": {"name": "db"}}})), "volume-types = ['csi']"),
    ];
    let of_containers = [
        (json!({"securityContext": {"privileged": true}}), "privileged = true"),
        (json!({"securityContext": {"capabilities": {"add": ["NET_RAW"]}}}), "capabilities = ['NET_RAW']"),
        (json!({"ports": [{"hostPort": 80}]}), "host-namespaces = true"),
        (json!({"env": [{"valueFrom": {"secretKeyRef": {"name": "db"}}}]}), "secrets = ['db']"),
        (json!({"envFrom": [{"configMapRef": {"name": "c"}}]}), "config-maps = ['c']"),
    ];
    let in_each_list = of_containers.iter().flat_map(|(container, key)| {
        ["containers", "initContainers", "ephemeralContainers"].map(|list| (json!({list: [{}, container]}), *key))
    });
    for (pod, allowance) in of_pods.into_iter().chain(in_each_list) {
        let bare =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "namespace": "ml"}, "spec": pod});
        let (objects, key) = ([job(pod), bare], allowance.split(' ').next().unwrap());
        let violations = judge("", &objects);
        assert!(violations.len() == 2 && violations[0].ends_with(&format!("(policy.{key})")), "{violations:?}");
        assert_eq!(judge(allowance, &objects), [""; 0]);
    }
}

#[test]
fn an_allowance_covers_nothing_that_only_looks_like_it() {
    for path in ["/data/../etc", "/database", "/"] {
        assert_eq!(
            judge("host-paths = ['/data']", &[job(json!({"volumes": [{"hostPath": {"path": path}}]}))]).len(),
            1
        );
    }
    let policy = "registries = ['r.example', 'ghcr.io/team/', 'docker.io/library/busybox']";
    let is_allowed = |image: &str| judge(policy, &[job(json!({"initContainers": [{"image": image}]}))]).is_empty();
    assert!(["r.example/a/b:1", "ghcr.io/team/app", "busybox:1.35", "library/busybox"].into_iter().all(is_allowed));
    let others =
        ["r.example.evil/a", "r.example:5000/a", "ghcr.io/teammate/app", "r.example", "busybox2", "x/r.example/a"];
    assert!(!others.into_iter().any(is_allowed));
}

#[test]
fn only_plain_objects_of_the_same_namespace_count_as_brought() {
    let user = job(json!({"containers": [{"envFrom": [{"secretRef": {"name": "db"}}]}]}));
    let secret = |version: &str, namespace: &str, kind: &str| json!({"apiVersion": version, "kind": "Secret", "type": kind, "metadata": {"name": "db", "namespace": namespace}});
    let count = |secret| judge("", &[secret, user.clone()]).len();
    assert_eq!(count(secret("v1", "ml", "Opaque")), 0);
    assert_eq!(count(secret("v1", "etl", "Opaque")), 1);
    assert_eq!(count(secret("v1", "ops", "Opaque")), 2);
    assert_eq!(count(secret("example.com/v1", "ml", "Opaque")), 2);
    assert_eq!(count(secret("v1", "ml", "kubernetes.io/service-account-token")), 1);
    let service = [json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "s", "namespace": "ml"}})];
    assert_eq!((judge("", &service).len(), judge("kinds = ['Service']", &service).len()), (1, 0));
}

#[test]
fn nothing_may_pass_for_the_pod_or_the_agent_of_another() {
    for label in ["controller-uid", "batch.kubernetes.io/controller-uid", "towline.dev/warm", "towline.dev/owner"] {
        let mut object = job(json!({}));
        object["spec"]["template"]["metadata"] = json!({"labels": {label: "x"}});
        assert!(judge("", &[object])[0].contains(label));
    }
    let metadata = json!({"name": "towline-agent-0123", "namespace": "ml"});
    assert_eq!(judge("", &[json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})]).len(), 1);
}

#[test]
fn caps_count_every_container_times_the_pods_at_once() {
    let asking = |cpu: &str| json!({"resources": {"requests": {"cpu": "1m", "memory": "1Gi"}, "limits": {"cpu": cpu, "nvidia.com/gpu": 1}}});
    let mut sidecar = asking("500m");
    sidecar["restartPolicy"] = "Always".into();
    let mut object =
        job(json!({"initContainers": [sidecar, asking("1")], "containers": [asking("1"), asking("500m")]}));
    (object["spec"]["parallelism"], object["spec"]["completions"]) = (9.into(), 4.into());
    let objects = [object];
    assert_eq!(judge("max-cpu = 8\nmax-memory = '12Gi'\nmax-gpus = 12", &objects), [""; 0]);
    assert_eq!(judge("max-cpu = 7.9\nmax-memory = '11Gi'\nmax-gpus = 11", &objects).len(), 3);
    for container in [json!({}), asking("+99"), json!({"resources": {"limits": {"cpu": 0}}})] {
        assert_eq!(judge("max-cpu = 8", &[job(json!({"containers": [container]}))]).len(), 1);
    }
}
