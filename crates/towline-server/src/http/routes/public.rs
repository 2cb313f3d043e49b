//! The routes that need no token: the page, the document, the probes and the metrics.

use crate::app::App;
use crate::error::{Problem, Result};
use crate::http::extract::AppState;
use axum::Router;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use std::sync::Arc;
use utoipa::openapi::OpenApi;

/// The files of the folder `page` with these names, each after its name.
macro_rules! page_files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../page/", $name)))),*] };
}

const INDEX: &str = include_str!("../page/index.html");
const PAGE_FILES: &[(&str, &str)] = page_files![
    "icon.svg",
    "job.css",
    "style.css",
    "vendor/xterm.css",
    "ansi.js",
    "api.js",
    "common.js",
    "emulator.js",
    "events.js",
    "facts.js",
    "files.js",
    "format.js",
    "job.js",
    "jobs.js",
    "lines.js",
    "log.js",
    "main.js",
    "output.js",
    "queue.js",
    "reason.js",
    "sign-in.js",
    "tasks.js",
    "terminal.js",
    "usage.js",
    "vendor/addon-fit.mjs",
    "vendor/xterm.mjs"
];

fn format_of(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    }
}

pub fn routes(document: OpenApi) -> Router<Arc<App>> {
    let document = bytes::Bytes::from(serde_json::json!(document).to_string());
    let mut router = Router::new().route("/", get(([(CONTENT_TYPE, "text/html; charset=utf-8")], INDEX)));
    for &(name, text) in PAGE_FILES {
        router = router.route(&format!("/page/{name}"), get(([(CONTENT_TYPE, format_of(name))], text)));
    }
    router
        .route("/openapi.json", get(([(CONTENT_TYPE, "application/json")], document)))
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
}

/// A cluster that is down does not count, since its jobs can be queued all the same.
async fn ready(State(app): AppState) -> Result<&'static str> {
    if let Some(worker) = app.workers.failing().first() {
        return Err(Problem::unavailable(format!("the {worker} worker has just been restarted after a panic")));
    }
    app.database.ping().await?;
    Ok("ok\n")
}

async fn metrics(State(app): AppState) -> Result<impl IntoResponse> {
    let metrics = &app.metrics;
    let queues = app.database.queue_lengths().await?;
    let active = app.database.active_counts().await?;
    metrics.failing_workers.set(app.workers.failing().len() as i64);
    metrics.queued.clear();
    metrics.active.clear();
    for cluster in app.backends.clusters() {
        let name = &cluster.name;
        metrics.queued.get_or_create(&[("target", name.clone())]).set(0);
        metrics.active.get_or_create(&[("cluster", name.clone())]).set(0);
        metrics.cluster_up.get_or_create(&[("cluster", name.clone())]).set(app.signals.is_up(name).into());
    }
    for (queue, length) in queues {
        metrics.queued.get_or_create(&[("target", queue.target)]).inc_by(length);
    }
    for (cluster, count) in active {
        metrics.active.get_or_create(&[("cluster", cluster)]).set(count);
    }
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], metrics.render()))
}
