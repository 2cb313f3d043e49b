//! What `/metrics` tells. It needs no token, so it names no job, user or namespace.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

type By<M> = Family<[(&'static str, String); 1], M>;

pub struct Metrics {
    registry: Registry,
    pub requests: Family<[(&'static str, String); 3], Counter>,
    pub accepted: Counter,
    pub ended: By<Counter>,
    pub takeovers: Counter,
    pub orphans: Counter,
    pub stored_bytes: Counter,
    pub messages: By<Counter>,
    pub deliveries: By<Counter>,
    pub panics: By<Counter>,
    pub claim_seconds: Histogram,
    pub failing_workers: Gauge,
    pub queued: By<Gauge>,
    pub active: By<Gauge>,
    pub cluster_up: By<Gauge>,
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

pub fn count(family: &By<Counter>, label: &'static str, value: impl ToString) {
    family.get_or_create(&[(label, value.to_string())]).inc();
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("towline");
        let claim_seconds = Histogram::new(exponential_buckets(0.0005, 2.0, 14));
        registry.register("dispatch_seconds", "The time to choose and lease a job", claim_seconds.clone());
        Self {
            requests: add(&mut registry, "http_requests", "Requests by method, route and status"),
            accepted: add(&mut registry, "jobs_accepted", "Jobs that this replica queued"),
            ended: add(&mut registry, "jobs_ended", "Jobs that this replica saw end, by state"),
            takeovers: add(&mut registry, "takeovers", "Jobs taken over from replicas that were gone"),
            orphans: add(&mut registry, "strays_swept", "Suspended objects removed because no job recorded them"),
            stored_bytes: add(&mut registry, "log_bytes", "Compressed output written to the log store"),
            messages: add(&mut registry, "sqs_messages", "SQS messages by outcome"),
            deliveries: add(&mut registry, "webhook_deliveries", "Tries to deliver an event, by outcome"),
            panics: add(&mut registry, "worker_panics", "Panics by worker, after each of which it was restarted"),
            failing_workers: add(&mut registry, "workers_failing", "Workers that have panicked in the last seconds"),
            queued: add(&mut registry, "jobs_queued", "Queued jobs by the cluster or region that they ask for"),
            active: add(&mut registry, "jobs_active", "Active jobs by cluster"),
            cluster_up: add(&mut registry, "cluster_up", "Whether this replica reaches the cluster"),
            claim_seconds,
            registry,
        }
    }

    pub fn render(&self) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        prometheus_client::encoding::text::encode(&mut text, &self.registry).ok();
        text
    }
}
