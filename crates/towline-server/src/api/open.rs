//! The routes that need no token: the page, the document, the probes and the metrics.

use super::Shared;
use crate::app::App;
use crate::problem::Result;
use axum::Router;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use std::sync::Arc;
use utoipa::openapi::OpenApi;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const PAGE: [(&str, &str, &str); 8] = [
    ("/", "text/html; charset=utf-8", include_str!("../page/index.html")),
    ("/page/style.css", "text/css; charset=utf-8", include_str!("../page/style.css")),
    ("/page/icon.svg", "image/svg+xml", include_str!("../page/icon.svg")),
    ("/page/main.js", SCRIPT, include_str!("../page/main.js")),
    ("/page/common.js", SCRIPT, include_str!("../page/common.js")),
    ("/page/lists.js", SCRIPT, include_str!("../page/lists.js")),
    ("/page/job.js", SCRIPT, include_str!("../page/job.js")),
    ("/page/log.js", SCRIPT, include_str!("../page/log.js")),
];

pub fn routes(document: OpenApi) -> Router<Arc<App>> {
    let document = bytes::Bytes::from(serde_json::json!(document).to_string());
    let add = |router: Router<_>, (path, format, text)| router.route(path, get(([(CONTENT_TYPE, format)], text)));
    PAGE.into_iter()
        .fold(Router::new(), add)
        .route("/openapi.json", get(([(CONTENT_TYPE, "application/json")], document)))
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
}

/// A cluster that is down does not count, since its jobs can be queued all the same.
async fn ready(State(app): Shared) -> Result<&'static str> {
    app.database.ping().await?;
    Ok("ok\n")
}

async fn metrics(State(app): Shared) -> Result<impl IntoResponse> {
    let metrics = &app.metrics;
    for (gauges, label, counts) in [
        (&metrics.queued, "target", app.database.lanes().await?),
        (&metrics.active, "cluster", app.database.active().await?),
    ] {
        gauges.clear();
        let zeros = app.host.places().iter().map(|place| (place.name.clone(), String::new(), 0));
        for (place, _, count) in zeros.chain(counts) {
            gauges.get_or_create(&[(label, place)]).inc_by(count);
        }
    }
    for place in app.host.places() {
        metrics.cluster_up.get_or_create(&[("cluster", place.name.clone())]).set(app.signals.is_up(&place.name).into());
    }
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], metrics.render()))
}
