//! A running service, and the stores that replicas share.
// The benchmark uses a part of this.
#![allow(dead_code)]

use crate::support::*;

pub const ADMIN: &str = "first-administrator";
const KEY: &str = "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=";
/// A kubeconfig for a cluster that is down.
const DOWN: &str = "current-context: down\ncontexts: [{name: down, context: {cluster: down}}]\n\
                    clusters: [{name: down, cluster: {server: 'http://127.0.0.1:1'}}]";

pub fn needed(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("these tests need {variable}: run scripts/test"))
}

pub fn unique(prefix: &str) -> String {
    format!("{prefix}{:010x}", fastrand::u64(..1 << 40))
}

/// Points the user's AWS clients at moto, and at nothing else.
pub fn use_moto(user: &mut User) -> String {
    let endpoint = needed("TOWLINE_TEST_AWS_ENDPOINT");
    user.set("AWS_ENDPOINT_URL", &endpoint).set("AWS_METADATA_ENDPOINT", &endpoint);
    user.set("AWS_ACCESS_KEY_ID", "test").set("AWS_SECRET_ACCESS_KEY", "test");
    user.set("AWS_REGION", "us-east-1").set("AWS_EC2_METADATA_DISABLED", "true");
    endpoint
}

/// A new PostgreSQL database and a new bucket, as the flags of `serve`.
pub fn shared_stores() -> String {
    let (server, name, mut user) = (needed("TOWLINE_TEST_POSTGRES"), unique("service"), User::new());
    let endpoint = use_moto(&mut user);
    user.shell(&format!("psql {server}/postgres -c 'CREATE DATABASE {name}' && curl -sSf -X PUT {endpoint}/{name}"))
        .exits(0);
    format!("--database {server}/{name} --log-store s3://{name}/logs")
}

/// The same, with PgBouncer in transaction mode in front of the database.
pub fn pooled_stores() -> String {
    shared_stores().replace(&needed("TOWLINE_TEST_POSTGRES"), &needed("TOWLINE_TEST_PGBOUNCER"))
}

pub struct Reply {
    pub status: u16,
    pub format: String,
    pub text: String,
}

impl Reply {
    #[track_caller]
    pub fn is(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        assert_eq!(status >= 400, self.format == "application/problem+json", "{}: {}", self.format, self.text);
        serde_json::from_str(&self.text).unwrap_or_default()
    }

    #[track_caller]
    pub fn refuses(self, status: u16, words: &str) -> Value {
        let problem = self.is(status);
        assert!(problem["status"] == status && problem["detail"].as_str().unwrap().contains(words), "{problem}");
        problem
    }

    #[track_caller]
    pub fn lines(self) -> Vec<Value> {
        assert_eq!(self.status, 200, "{}", self.text);
        self.text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// One replica, with a home of its own. It is killed when dropped.
pub struct Service {
    pub operator: User,
    pub url: String,
    flags: String,
    address: String,
    process: Option<Running>,
}

impl Service {
    /// One that has not been started.
    pub fn new(flags: &str, config: &str) -> Self {
        let mut operator = User::new();
        operator.set("TOWLINE_ADMIN_TOKEN", ADMIN).write("down", DOWN);
        operator.write("service.toml", config);
        if flags.contains("--database") {
            use_moto(operator.set("TOWLINE_ENCRYPTION_KEY", KEY));
        }
        // With an address of its own, nothing takes its port while it restarts.
        let address = format!("127.{}.{}.{}:0", fastrand::u8(1..), fastrand::u8(..), fastrand::u8(1..255));
        Self { operator, url: String::new(), flags: flags.to_owned(), address, process: None }
    }

    /// One that runs processes, and has no cluster.
    pub fn local(config: &str) -> Self {
        Self::new("--local", config).started()
    }

    /// One whose only cluster is down, so that its jobs stay queued.
    pub fn stalled(config: &str) -> Self {
        Self::new("--kubeconfig down", config).started()
    }

    /// The same with these stores.
    pub fn stalled_on(stores: &str) -> Self {
        Self::new(&format!("--kubeconfig down {stores}"), "").started()
    }

    pub fn on_cluster(flags: &str, config: &str) -> Self {
        let mut service = Self::new(flags, config);
        service.operator.set("KUBECONFIG", admin_kubeconfig());
        service.started()
    }

    /// Writes `cert.pem` and `key.pem` for its address.
    pub fn make_certificate(&self) {
        let names = format!("subjectAltName=IP:{}", self.address.split(':').next().unwrap());
        let key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem";
        let facts = format!("-subj /CN=towline -addext {names} -addext basicConstraints=critical,CA:FALSE");
        self.operator.shell(&format!("openssl req -x509 {key} {facts} -out cert.pem")).exits(0);
    }

    pub fn started(mut self) -> Self {
        self.start();
        self
    }

    pub fn start(&mut self) {
        let line = format!("serve --listen {} --config service.toml {}", self.address, self.flags);
        let mut process = self.operator.start(&line);
        let words = process.await_stderr("listening on ").stderr();
        wait_until("the line is whole", || process.stderr()[words.find("listening on ").unwrap()..].contains('\n'));
        self.url = process.stderr().split("listening on ").nth(1).unwrap().lines().next().unwrap().to_owned();
        self.address = self.url.split("://").nth(1).unwrap().to_owned();
        self.process = Some(process);
    }

    pub fn process(&mut self) -> &mut Running {
        self.process.as_mut().unwrap()
    }

    pub fn kill(&mut self) {
        self.process().signal(Signal::KILL).finish();
    }

    /// Kills it, and has a replica with an empty folder answer at its address, as behind a load balancer.
    pub fn fail_over(&mut self) {
        self.kill();
        std::fs::remove_dir_all(self.operator.store()).unwrap();
        self.start();
    }

    pub fn restart_with(&mut self, config: &str) {
        self.kill();
        self.operator.write("service.toml", config);
        self.start();
    }

    /// Someone with this token, and with no kubeconfig.
    pub fn user(&self, token: &str) -> User {
        let mut user = User::new();
        user.set("TOWLINE_SERVICE", &self.url).set("TOWLINE_TOKEN", token);
        user.configure("image = 'busybox:1.35'\ngrace = '2s'\n");
        user
    }

    /// The administrator, whose jobs are the service's own processes.
    pub fn local_user(&self) -> User {
        let mut user = self.user(ADMIN);
        user.set("TOWLINE_LOCAL", "true").configure("grace = '2s'");
        user
    }

    pub fn token(&self, name: &str, role: &str, namespaces: &[&str]) -> String {
        let made = self.send(ADMIN, "POST /tokens", json!({"name": name, "role": role, "namespaces": namespaces}));
        made.is(201)["token"].as_str().unwrap().to_owned()
    }

    /// A submitter who may use only this namespace.
    pub fn member(&self, name: &str, namespace: &Namespace) -> User {
        self.user(&self.token(name, "submit", &[&namespace.name]))
    }

    /// `line` is a method and a path, which is under `/api/v1` unless it starts with two slashes.
    pub fn request(&self, line: &str, headers: &[String], body: &str) -> Reply {
        let (method, path) = line.split_once(' ').unwrap();
        let path = path.strip_prefix("//").map_or(format!("/api/v1{path}"), |path| format!("/{path}"));
        let mut curl = self.operator.program("curl");
        curl.args(["-sS", "-X", method, "-w", "\n%{http_code} %{content_type}"]).arg(format!("{}{path}", self.url));
        curl.args(self.url.starts_with("https").then_some(["--cacert", "cert.pem"]).into_iter().flatten());
        curl.args(headers.iter().flat_map(|header| ["-H", header]));
        if !body.is_empty() {
            curl.arg("--data-binary").arg(format!("@{}", self.operator.write(&unique("body"), body).display()));
        }
        let output = Running::start(&mut curl).finish().exits(0).stdout;
        let (text, (status, format)) = output.rsplit_once('\n').map(|(text, last)| (text, last.split_at(3))).unwrap();
        Reply { status: status.parse().unwrap(), format: format.trim().to_owned(), text: text.to_owned() }
    }

    pub fn send(&self, token: &str, line: &str, body: Value) -> Reply {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.request(line, &[format!("Authorization: Bearer {token}")], &body)
    }

    /// As the administrator, with no body.
    pub fn call(&self, line: &str) -> Reply {
        self.send(ADMIN, line, Value::Null)
    }

    /// The value of the line of `/metrics` that starts with this; 0 if there is none.
    pub fn metric(&self, name: &str) -> f64 {
        let text = self.request("GET //metrics", &[], "").text;
        text.lines().find_map(|line| line.strip_prefix(&format!("towline_{name} "))?.parse().ok()).unwrap_or(0.0)
    }
}

/// Gives the test a submitter who has only a token, and a service of their own.
pub fn as_member(test: impl FnOnce(&User)) {
    let (ns, service) = (Namespace::new(), Service::on_cluster("", ""));
    test(&service.member("ana", &ns));
}

/// The body of a submission with these further options.
pub fn submission(mut options: Value) -> Value {
    options["image"] = "busybox:1.35".into();
    json!({"job": options})
}

pub fn texts<'a>(items: impl IntoIterator<Item = &'a Value>, key: &str) -> Vec<String> {
    items.into_iter().filter_map(|item| item[key].as_str()).map(str::to_owned).collect()
}

/// Checks how many pods the namespace's Jobs have ever started.
#[track_caller]
pub fn assert_pods_started(namespace: &Namespace, expected: usize) {
    let count = || namespace.kubectl("get events --field-selector reason=SuccessfulCreate -o name").lines().count();
    wait_until("the Events have come", || count() >= expected);
    assert_eq!(count(), expected);
}
