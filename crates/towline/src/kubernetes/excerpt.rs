//! The last lines of a pod that failed outside the followed share.

use super::api::Api;
use super::log_reader::Batch;
use super::request::{self, Request};
use super::retry::Retry;
use crate::descriptors::DESCRIPTORS;
use jiff::Timestamp;
use std::sync::Arc;
use tokio::sync::mpsc;
use towline_core::cursor::framing::{Framer, Piece};
use towline_core::cursor::{Delivery, Position};
use towline_core::output::{Gap, Records};
use towline_core::tracker::Run;

const EXCERPT_LINES: u32 = 20;

pub async fn read_excerpt(api: Arc<Api>, namespace: String, run: Run, batches: mpsc::Sender<Box<Batch>>) {
    let request = Request::get(format!("{}/log", request::object(&namespace, "pods", &run.source.pod)));
    let request =
        request.with("container", &run.source.container).with("timestamps", true).with("tailLines", EXCERPT_LINES);
    let (request, mut retry) = (request.with("previous", run.superseded_by > 0), Retry::new(&api.outage));
    let read = loop {
        let turn = DESCRIPTORS.turns.acquire().await;
        let read = async { api.read_all(api.open(&request).await?.into_body()).await }.await;
        drop(turn);
        match read {
            Err(failure) if failure.is_passing() => retry.after(&failure).await,
            read => break read,
        }
    };
    retry.succeeded();
    let (mut records, mut framer, mut is_denied) = (Records::default(), Framer::default(), read.is_err());
    let mut take = |piece: Piece<'_>| match piece {
        Piece::Line(time, text) => records.push(Timestamp::from_nanosecond(time.into()).unwrap_or_default(), text),
        Piece::Unstamped(_) => is_denied = true,
    };
    framer.feed(&read.unwrap_or_default(), &mut take);
    framer.unfinished().into_iter().for_each(take);
    let end = run.finished.unwrap_or_else(Timestamp::now);
    let gap = is_denied
        .then(|| Gap::new(&run.source, run.started, end, false, "the failed pod's last lines could not be read"));
    let deliveries =
        gap.map(Delivery::Gap).into_iter().chain((!records.0.is_empty()).then_some(Delivery::Lines(records)));
    let mut position = Position::default();
    position.done = true;
    let batch =
        Batch { key: run.key, source: run.source, deliveries: deliveries.collect(), position, ending: Some(Ok(())) };
    batches.send(Box::new(batch)).await.ok();
}
