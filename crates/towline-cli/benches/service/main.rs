//! How fast the service takes submissions, and what a dispatch costs. `docs/performance.md` has the method.
//!
//! Arguments choose among `accept`, `dispatch`, `stall`, `relay` and `search`; a number replaces the 100,000 jobs.

#[path = "../../tests/cluster/service/fixture.rs"]
mod fixture;
#[path = "../common/memory.rs"]
mod memory;
mod relay;
mod stall;
#[path = "../../tests/support/mod.rs"]
mod support;

use fixture::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use support::*;

const CLIENTS: usize = 32;
const ROUNDS: usize = 3;
const DISPATCHED: usize = 200;
const UNLIMITED: &str = "limits.requests-per-second = 1000000\n";

/// Where the load goes.
#[derive(Clone)]
struct Target {
    url: String,
    token: String,
    certificate: Vec<u8>,
    body: String,
}

impl Target {
    fn of(service: &Service, body: Value) -> Self {
        let (url, certificate) = (format!("{}/api/v1/jobs", service.url), service.operator.read("cert.pem").into());
        Self { url, token: ADMIN.into(), certificate, body: body.to_string() }
    }

    /// Posts `count` times from all clients, each on a connection of its own, and gives the rate.
    fn load(&self, count: usize) -> f64 {
        let (target, sent, start) = (Arc::new(self.clone()), Arc::new(AtomicUsize::new(0)), Instant::now());
        let client = |_| {
            let (target, sent) = (target.clone(), sent.clone());
            async move {
                let trusted = reqwest::Certificate::from_pem_bundle(&target.certificate).unwrap();
                let http = reqwest::Client::builder().no_proxy().tls_certs_only(trusted).build().unwrap();
                while sent.fetch_add(1, Relaxed) < count {
                    let request = http.post(&target.url).bearer_auth(&target.token).body(target.body.clone());
                    let request = request.header("content-type", "application/json");
                    let reply = request.header("idempotency-key", fastrand::u128(..).to_string()).send().await.unwrap();
                    let (status, text) = (reply.status(), reply.text().await.unwrap());
                    assert_eq!(status, 201, "{text}");
                }
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(futures::future::join_all((0..CLIENTS).map(client)));
        count as f64 / start.elapsed().as_secs_f64()
    }
}

/// A Job that stays suspended, so that no pod takes the machine's time.
fn job() -> Value {
    let mut job =
        Namespace::job("", json!({"containers": [Namespace::container("main", "true")]}), json!({"suspend": true}));
    job["metadata"] = json!({"generateName": "load-"});
    job
}

fn service(flags: &str, config: &str) -> Service {
    let service =
        Service::new(&format!("{flags} --tls-cert cert.pem --tls-key key.pem"), &format!("{UNLIMITED}{config}"));
    let clusters =
        format!("[clusters.up]\nkubeconfig = '{}'\n[clusters.down]\nkubeconfig = '~/down'", admin_kubeconfig());
    service.operator.configure(&clusters);
    service.make_certificate();
    service.started()
}

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

fn api_server(ns: &mut Namespace) -> Target {
    let cluster = ns.kubeconfig()["clusters"][0]["cluster"].take();
    ns.restrict(&["create jobs"]);
    let authority = ns.shell(&format!("echo {} | base64 -d", cluster["certificate-authority-data"])).exits(0);
    Target {
        url: format!("{}/apis/batch/v1/namespaces/{}/jobs", cluster["server"].as_str().unwrap(), ns.name),
        token: ns.kubectl("create token limited").trim().to_owned(),
        certificate: authority.bytes,
        body: job().to_string(),
    }
}

fn acceptance(stores: &[(&str, String)]) {
    let ours = stores.iter().map(|(_, flags)| {
        let service = service(flags, "");
        let target = Target::of(&service, json!({"manifests": [job()], "cluster": "down"}));
        median((0..ROUNDS).map(|_| target.load(5000)).collect())
    });
    // The service goes first, since the Job controller stays busy long after the API server's turn.
    let ours: Vec<_> = ours.collect();
    let mut ns = Namespace::new();
    let target = api_server(&mut ns);
    let theirs = median((0..ROUNDS).map(|_| target.load(500)).collect());
    println!(
        "| accepted by | a second | times the API server's rate |\n|---|---|---|\n| the API server | {theirs:.0} | |"
    );
    for ((name, _), ours) in stores.iter().zip(ours) {
        println!("| the service, {name} | {ours:.0} | {:.1} |", ours / theirs);
    }
    ns.kubectl(&format!("delete --raw /apis/batch/v1/namespaces/{}/jobs", ns.name));
}

/// The seconds for each job to be chosen and leased, and to be created and released too.
fn dispatch_cost(flags: &str, queued: usize) -> (f64, f64) {
    let ns = Namespace::new();
    let mut service = service(flags, "caps.per-cluster = 0");
    for (cluster, priority, count) in [("down", 100, queued - DISPATCHED), ("up", 0, DISPATCHED)] {
        let body =
            json!({"manifests": [job()], "cluster": cluster, "namespace": ns.name, "job": {"priority": priority}});
        Target::of(&service, body).load(count);
    }
    service.restart_with(&format!("{UNLIMITED}caps.per-namespace = {DISPATCHED}"));
    let (start, pending) = (Instant::now(), "GET /jobs?cluster=up&state=pending&limit=1000");
    let released = format!("get --raw /apis/batch/v1/namespaces/{}/jobs?labelSelector=!towline.dev/held", ns.name);
    wait_until("all are released", || {
        ns.kubectl(&released).matches("\"towline.dev/submitter\":").count() == DISPATCHED
    });
    let whole = start.elapsed().as_secs_f64() / DISPATCHED as f64;
    assert_eq!(service.call(pending).is(200)["jobs"].as_array().unwrap().len(), DISPATCHED);
    (service.metric("dispatch_seconds_sum") / service.metric("dispatch_seconds_count"), whole)
}

/// The time for a search by a part of a name, among this many stored jobs.
fn search(stores: &[(&str, String)], stored: usize) {
    println!("| store | a part of one old name | of no name | of every name |\n|---|---|---|---|");
    for (name, flags) in stores {
        let service = service(flags, "");
        let named = json!({"manifests": [job()], "cluster": "down", "job": {"name": "the-needle"}});
        service.send(ADMIN, "POST /jobs", named).is(201);
        Target::of(&service, json!({"manifests": [job()], "cluster": "down"})).load(stored - 1);
        let seconds = |(part, expected): (&str, usize)| {
            let ask = |_| {
                let start = Instant::now();
                let reply = service.call(&format!("GET /jobs?search={part}"));
                let seconds = start.elapsed().as_secs_f64();
                assert_eq!(reply.is(200)["jobs"].as_array().unwrap().len(), expected);
                seconds
            };
            format!("{:.0} ms", median((0..11).map(ask).collect()) * 1e3)
        };
        println!("| {name} | {} |", [("E-NEED", 1), ("nowhere", 0), ("oad", 100)].map(seconds).join(" | "));
    }
}

fn main() {
    towline::internal::choose_tls_provider();
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let longest = arguments.iter().find_map(|argument| argument.parse().ok()).unwrap_or(100_000);
    let names: Vec<_> = arguments.iter().filter(|argument| argument.parse::<usize>().is_err()).collect();
    let is_chosen = |name: &str| names.is_empty() || names.iter().any(|chosen| *chosen == name);
    let stores = || [("SQLite", String::new()), ("PostgreSQL", shared_stores())];
    if is_chosen("relay") {
        relay::beside_the_direct_way();
    }
    if is_chosen("search") {
        search(&stores(), longest);
    }
    if is_chosen("stall") {
        stall::beside_a_costly_caller(&stores());
    }
    if is_chosen("dispatch") {
        println!(
            "| store | queued | choosing and leasing a job | the whole dispatch | times those with 1,000 |\n|---|---|---|---|---|"
        );
        for ((name, short), (_, long)) in stores().into_iter().zip(stores()) {
            let first = dispatch_cost(&short, 1000);
            for (queued, (claim, whole)) in [(1000, first), (longest, dispatch_cost(&long, longest))] {
                let ratios = format!("{:.2}, {:.2}", claim / first.0, whole / first.1);
                println!("| {name} | {queued} | {:.2} ms | {:.1} ms | {ratios} |", claim * 1e3, whole * 1e3);
            }
        }
    }
    if is_chosen("accept") {
        acceptance(&stores());
    }
}
