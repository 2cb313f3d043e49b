use super::{Ended, Injector, Running, User, Value, hostile, json, wait_until};
use std::process::Command;

/// A script that waits until the test calls [`Namespace::release`].
pub const AWAIT_RELEASE: &str = "until rm /tmp/go 2>/dev/null; do sleep 0.1; done";

/// containerd can drop the end of a burst if the container exits at once; `docs/guarantees.md` says so.
pub const LET_LOG_FLUSH: &str = "sleep 2";

pub fn admin_kubeconfig() -> String {
    std::env::var("TOWLINE_TEST_KUBECONFIG")
        .expect("these tests need a cluster: run scripts/test, or set TOWLINE_TEST_KUBECONFIG to a disposable one")
}

pub fn second_kubeconfig() -> String {
    std::env::var("TOWLINE_TEST_SECOND_KUBECONFIG").expect("these tests need a second cluster: run scripts/test")
}

pub fn kubectl() -> Command {
    let mut command = Command::new("kubectl");
    command.env("KUBECONFIG", admin_kubeconfig()).env("KUBECACHEDIR", env!("CARGO_TARGET_TMPDIR"));
    command
}

/// A namespace for one test, and a user whose jobs go there and run busybox.
pub struct Namespace {
    pub name: String,
    user: User,
    mesh: Option<Injector>,
}

impl std::ops::Deref for Namespace {
    type Target = User;
    fn deref(&self) -> &User {
        &self.user
    }
}

impl std::ops::DerefMut for Namespace {
    fn deref_mut(&mut self) -> &mut User {
        &mut self.user
    }
}

impl Namespace {
    pub fn new() -> Self {
        let mut namespace = Self::plain();
        if hostile::is_wanted() {
            namespace.mesh = Some(hostile::impose(&namespace));
        }
        namespace
    }

    /// One with no policies in any mode, for a test of something that they forbid.
    pub fn plain() -> Self {
        let namespace = Self::missing();
        namespace.kubectl(&format!("create namespace {}", namespace.name));
        wait_until("there is a default account", || namespace.has("serviceaccount/default"));
        namespace
    }

    /// One that has not been created.
    pub fn missing() -> Self {
        let name = format!("test-{:010x}", fastrand::u64(..1 << 40));
        let mut user = User::new();
        user.set("KUBECONFIG", admin_kubeconfig()).set("TOWLINE_NAMESPACE", &name);
        user.configure("image = 'busybox:1.35'\ngrace = '2s'\n");
        Self { name, user, mesh: None }
    }

    pub fn try_kubectl(&self, line: &str) -> Ended {
        Running::start(kubectl().args(["-n", &self.name]).args(super::words(line))).finish()
    }

    #[track_caller]
    pub fn kubectl(&self, line: &str) -> String {
        self.try_kubectl(line).exits(0).stdout
    }

    /// The cluster's version of Kubernetes: 34 for 1.34.
    pub fn minor_version(&self) -> u32 {
        let version: Value = serde_json::from_str(&self.kubectl("get --raw /version")).unwrap();
        version["minor"].as_str().unwrap().trim_end_matches('+').parse().unwrap()
    }

    pub fn has(&self, object: &str) -> bool {
        !self.kubectl(&format!("get {object} -o name --ignore-not-found")).is_empty()
    }

    pub fn get(&self, object: &str) -> Value {
        serde_json::from_str(&self.kubectl(&format!("get {object} -o json"))).unwrap()
    }

    #[track_caller]
    pub fn create(&self, object: Value) {
        self.kubectl(&format!("create -f {}", self.write("object.json", object.to_string()).display()));
    }

    /// Gives it the quota `team` with these limits, and waits until that counts.
    pub fn set_quota(&self, limits: &str) {
        self.kubectl(&format!("create quota team --hard {limits}"));
        wait_until("the quota counts", || self.get("quota/team")["status"]["used"].is_object());
    }

    /// Sets the level `restricted` for the mode `enforce` or `warn`.
    pub fn set_pod_security(&self, mode: &str) {
        self.kubectl(&format!("label namespace {} pod-security.kubernetes.io/{mode}=restricted", self.name));
        wait_until("the level applies", || {
            self.try_kubectl("create job a --image a --dry-run=server").stderr.contains("PodSecurity")
        });
    }

    pub fn set_limits(&self, limits: Value) {
        self.create(
            json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "team"}, "spec": {"limits": limits}}),
        );
        wait_until("the limits apply", || {
            self.kubectl("run a --image a --dry-run=server -o json").contains("limit-ranger")
        });
    }

    pub fn container(name: &str, script: &str) -> Value {
        let mut container = json!({"name": name, "image": "busybox:1.35", "command": ["sh", "-c", script]});
        if hostile::is_wanted() {
            container["securityContext"] = hostile::security_context();
        }
        container
    }

    /// A Job with this pod spec and these further fields of its own spec.
    pub fn job(name: &str, mut pod: Value, mut spec: Value) -> Value {
        let fields = pod.as_object_mut().unwrap();
        fields.entry("restartPolicy").or_insert("Never".into());
        fields.entry("terminationGracePeriodSeconds").or_insert(2.into());
        spec.as_object_mut().unwrap().entry("backoffLimit").or_insert(0.into());
        spec["template"] = json!({"spec": pod});
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec})
    }

    /// Waits for a running pod of the job, and gives its name.
    pub fn running_pod(&self, job: &str) -> String {
        let mut name = String::new();
        wait_until("a pod runs", || {
            let pods = self.get(&format!("pods -l job-name={job} --field-selector status.phase=Running"));
            let pod =
                pods["items"].as_array().unwrap().iter().find(|pod| pod["metadata"]["deletionTimestamp"].is_null());
            name = pod.map_or("", |pod| pod["metadata"]["name"].as_str().unwrap()).to_owned();
            !name.is_empty()
        });
        name
    }

    pub fn release(&self, job: &str) {
        // The container may end, and take this command with it, as soon as the file is there.
        let released = self.try_kubectl(&format!("exec {} -- touch /tmp/go", self.running_pod(job)));
        assert!(matches!(released.code, Some(0 | 137)), "{}", released.stderr);
    }

    pub fn await_condition(&self, job: &str, condition: &str) {
        // `kubectl wait` fails at once for a job that a running command has yet to create.
        wait_until("the job exists", || self.has(&format!("job/{job}")));
        self.kubectl(&format!("wait job/{job} --for condition={condition} --timeout 170s"));
    }

    pub fn evict(&self, pod: &str) {
        let eviction = self.write(
            "eviction.json",
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}).to_string(),
        );
        self.kubectl(&format!(
            "create --raw /api/v1/namespaces/{}/pods/{pod}/eviction -f {}",
            self.name,
            eviction.display()
        ));
    }

    /// Waits until the node has started a new log file, so that `first_line` is out of reach.
    pub fn await_rotation(&self, job: &str, first_line: &str) {
        wait_until("the log rotates", || {
            let start = self.try_kubectl(&format!("logs job/{job} --limit-bytes 300"));
            start.code == Some(0) && !start.stdout.starts_with(first_line)
        });
    }

    /// Makes the user a service account with only these rights, each `VERBS RESOURCES`, in this namespace.
    pub fn restrict(&mut self, rights: &[&str]) {
        let rules: Vec<_> = rights.iter().map(|right| {
            let (verbs, resources) = right.split_once(' ').unwrap();
            json!({"apiGroups": ["", "batch"], "verbs": verbs.split(',').collect::<Vec<_>>(), "resources": resources.split(',').collect::<Vec<_>>()})
        }).collect();
        self.create(json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "limited"}, "rules": rules}));
        self.kubectl("create serviceaccount limited");
        self.kubectl(&format!("create rolebinding limited --role limited --serviceaccount {}:limited", self.name));
        let (verbs, resources) = rights[0].split_once(' ').unwrap();
        let [verb, resource] = [verbs, resources].map(|list| list.split(',').next().unwrap());
        let question = format!("auth can-i {verb} {resource} --as system:serviceaccount:{}:limited", self.name);
        wait_until("the Role applies", || self.try_kubectl(&question).code == Some(0));
        let mut config = self.kubeconfig();
        config["users"][0]["user"] = json!({"token": self.kubectl("create token limited").trim()});
        let path = self.write("limited.kubeconfig", config.to_string());
        self.set("KUBECONFIG", path);
    }

    /// The administrator's kubeconfig, to change.
    pub fn kubeconfig(&self) -> Value {
        serde_json::from_str(&self.kubectl("config view --minify --flatten -o json")).unwrap()
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the namespace\n{}", self.try_kubectl("get jobs,pods,events -o wide").stdout);
        }
        // The node has room for few pods, so they go now, not with the namespace.
        self.try_kubectl("delete jobs,pods --all --wait=false --grace-period=1");
        self.try_kubectl(&format!("delete namespace {} --wait=false", self.name));
    }
}
