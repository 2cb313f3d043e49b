//! How long others wait while one caller sends the costliest requests that the limits allow.

use crate::fixture::*;
use crate::memory::peak_memory;
use crate::support::*;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

const DURATION: Duration = Duration::from_secs(10);
const PROBE_INTERVAL: Duration = Duration::from_millis(10);
const COSTLY_CONNECTIONS: usize = 16;

/// A name, a request's route and body, and the status of its reply.
type Load = (&'static str, &'static str, Value, u16);

fn job() -> Value {
    let mut job = Namespace::job("", json!({"containers": [Namespace::container("main", "true")]}), json!({}));
    job["metadata"] = json!({"generateName": "load-"});
    job
}

fn loads() -> Vec<Load> {
    let variables = |count, length| -> Value {
        (0..count)
            .map(|number| format!("V{number}={}", (0..length).map(|_| fastrand::alphanumeric()).collect::<String>()))
            .collect()
    };
    let with_variables = json!({"manifests": [job()], "job": {"env": variables(26_000, 100)}});
    let many_jobs = json!({"manifests": vec![job(); 1000], "job": {"env": variables(25, 20)}});
    let mut with_text = job();
    with_text["metadata"]["annotations"] = json!({"a": "x".repeat(4_000_000)});
    let rows: Vec<_> = (0..100_000).map(|_| [fastrand::u8(..).to_string(), "x".repeat(25)]).collect();
    vec![
        ("26,000 variables", "jobs", with_variables, 201),
        ("1,000 jobs", "jobs", many_jobs.clone(), 201),
        ("a dry run of 1,000 jobs", "jobs?dryRun=client", many_jobs, 200),
        ("4 MB of text", "jobs", json!({"manifests": [with_text]}), 201),
        ("100,000 tasks", "jobs", json!({"manifests": [job()], "tasks": {"names": ["a", "b"], "rows": rows}}), 201),
        (
            "refused: 1,000 jobs with 30,000 variables",
            "jobs",
            json!({"manifests": vec![job(); 1000], "job": {"env": variables(30_000, 8)}}),
            422,
        ),
        ("refused: 190,000 tiny objects", "jobs", json!({"manifests": [{"a": vec![json!({"": 0}); 190_000]}]}), 422),
    ]
}

fn client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

async fn send(request: &reqwest::RequestBuilder, status: u16) {
    let reply = request.try_clone().unwrap().send().await.unwrap();
    let (got, text) = (reply.status(), reply.bytes().await.unwrap());
    assert_eq!(got, status, "{:.300}", String::from_utf8_lossy(&text));
}

/// The 99th percentile of its latency, in milliseconds.
async fn probe(request: reqwest::RequestBuilder, status: u16) -> f64 {
    let (start, mut latencies) = (Instant::now(), Vec::new());
    while start.elapsed() < DURATION {
        let sent = Instant::now();
        send(&request, status).await;
        latencies.push(sent.elapsed());
        tokio::time::sleep(PROBE_INTERVAL).await;
    }
    latencies.sort();
    latencies[latencies.len() * 99 / 100].as_secs_f64() * 1e3
}

fn measure(store: &str, flags: &str, load: Option<Load>) {
    let mut service = Service::new(&format!("{flags} --kubeconfig down"), "limits.queue-length = 10000000").started();
    let url = service.url.clone();
    let [costly, other] = ["costly", "other"].map(|_| service.token(&unique("user"), "submit", &["default"]));
    let post = |route: &str, token: &str, body: &Value| {
        client().post(format!("{url}/api/v1/{route}")).bearer_auth(token).body(body.to_string())
    };
    let (is_over, answered) = (AtomicBool::new(false), AtomicUsize::new(0));
    let (health, submission) = std::thread::scope(|threads| {
        if let Some((_, route, body, status)) = &load {
            let request = post(route, &costly, body);
            let (is_over, answered) = (&is_over, &answered);
            threads.spawn(move || {
                let flood = async |_| {
                    while !is_over.load(Relaxed) {
                        send(&request, *status).await;
                        answered.fetch_add(usize::from(!is_over.load(Relaxed)), Relaxed);
                    }
                };
                block_on(futures::future::join_all((0..COSTLY_CONNECTIONS).map(flood)));
            });
        }
        let small = post("jobs", &other, &json!({"manifests": [job()]}));
        let latencies =
            block_on(futures::future::join(probe(client().get(format!("{url}/healthz")), 200), probe(small, 201)));
        is_over.store(true, Relaxed);
        latencies
    });
    let name = load.map_or("nothing", |load| load.0);
    let rate = answered.into_inner() as f64 / DURATION.as_secs_f64();
    let memory = peak_memory(service.process().id());
    println!("| {store} | {name} | {rate:.1} | {health:.1} ms | {submission:.1} ms | {memory:.0} MiB |");
}

pub fn beside_a_costly_caller(stores: &[(&str, String)]) {
    println!(
        "| store | one caller sends | a second | `/healthz` | another's submission | peak memory |\n|---|---|---|---|---|---|"
    );
    for (store, flags) in stores {
        for load in [None].into_iter().chain(loads().into_iter().map(Some)) {
            measure(store, flags, load);
        }
    }
}
