//! The last lines of a pod that failed outside the followed share.

use super::reader::Batch;
use crate::descriptors::DESCRIPTORS;
use crate::kubernetes::http::{Api, Failure, Request, Retry, request};
use jiff::Timestamp;
use std::sync::Arc;
use tokio::sync::mpsc;
use towline_core::cursor::framing::{Framer, Piece};
use towline_core::cursor::{Delivery, Position};
use towline_core::output::{Gap, Records};
use towline_core::tracker::Run;

const EXCERPT_LINES: u32 = 20;

pub async fn read_excerpt(api: Arc<Api>, namespace: String, run: Run, batches: mpsc::Sender<Box<Batch>>) {
    let read = read_last_lines(&api, &namespace, &run).await;
    let mut is_denied = read.is_err();
    let mut records = Records::default();
    let mut take = |piece: Piece<'_>| match piece {
        Piece::Line(time, text) => records.push(Timestamp::from_nanosecond(time.into()).unwrap_or_default(), text),
        Piece::Unstamped(_) => is_denied = true,
    };
    let mut framer = Framer::default();
    framer.feed(&read.unwrap_or_default(), &mut take);
    if let Some(piece) = framer.unfinished() {
        take(piece);
    }
    let mut deliveries = Vec::new();
    if is_denied {
        let end = run.finished.unwrap_or_else(Timestamp::now);
        let gap = Gap::new(&run.source, run.started, end, false, "the failed pod's last lines could not be read");
        deliveries.push(Delivery::Gap(gap));
    }
    if !records.0.is_empty() {
        deliveries.push(Delivery::Lines(records));
    }
    let mut position = Position::default();
    position.done = true;
    let batch = Batch { key: run.key, source: run.source, deliveries, position, ending: Some(Ok(())) };
    // It fails only if the follower has gone, and wants no more.
    batches.send(Box::new(batch)).await.ok();
}

async fn read_last_lines(api: &Api, namespace: &str, run: &Run) -> Result<Vec<u8>, Failure> {
    let request = Request::get(format!("{}/log", request::object(namespace, "pods", &run.source.pod)))
        .with("container", &run.source.container)
        .with("timestamps", true)
        .with("tailLines", EXCERPT_LINES)
        .with("previous", run.superseded_by > 0);
    let read_once = async || {
        let _turn = DESCRIPTORS.turns.acquire().await;
        let response = api.open(&request).await?;
        api.read_all(response.into_body()).await
    };
    let mut retry = Retry::new(&api.outage);
    loop {
        match read_once().await {
            Err(failure) if failure.is_transient() => retry.after(&failure).await,
            read => {
                retry.succeeded();
                return read;
            }
        }
    }
}
