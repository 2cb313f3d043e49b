//! The routes that stream a job's output and events.

use super::Shared;
use super::extract::{Caller, Path, Query};
use crate::feed::{self, Reading};
use crate::problem::{Problem, Result};
use axum::body::Body;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::io;
use towline::Update;
use towline::hosting::Piece;
use towline_core::quoted;
use utoipa::IntoParams;

const JSON_LINES: &str = "application/x-ndjson";

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Reach {
    /// Go on until the job ends.
    follow: bool,
    /// Start after the line with this `cursor`, or the event with this `id`.
    after: Option<String>,
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct JournalReach {
    /// Go on until the job ends.
    follow: bool,
    /// The position of the last message that was read.
    position: u64,
    /// Leave the output out.
    quiet: bool,
}

#[derive(Serialize)]
struct WithCursor<T> {
    #[serde(flatten)]
    item: T,
    cursor: String,
}

fn write_line(out: &mut Vec<u8>, item: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, item)?;
    out.push(b'\n');
    Ok(())
}

fn respond(format: &'static str, body: Body) -> Response {
    // The second keeps nginx from holding a stream back.
    ([(CONTENT_TYPE.as_str(), format), ("x-accel-buffering", "no")], body).into_response()
}

/// A cursor is the position of a frame, and the number of its entries that were read.
fn parse_cursor(text: &str) -> Result<(u64, usize)> {
    let parts = text.split_once('-').and_then(|(frame, entries)| Some((frame.parse().ok()?, entries.parse().ok()?)));
    parts.ok_or_else(|| Problem::invalid(format!("after: {} is not the cursor of a line", quoted(text))))
}

fn log_lines(piece: &Piece<'_>, end: u64, (first_frame, read): (u64, usize)) -> io::Result<Vec<u8>> {
    let mut out = Vec::new();
    let start = match piece {
        Piece::Frame(frame) => end - frame.len() as u64,
        Piece::Heartbeat => return write_line(&mut out, &json!({"type": "heartbeat"})).map(|()| out),
        Piece::Report(report) if report.status.state.is_final() => {
            return write_line(&mut out, &json!({"type": "result", "job": report.status})).map(|()| out);
        }
        _ => return Ok(out),
    };
    let mut count = 0;
    let mut next_cursor = || {
        count += 1;
        (start != first_frame || count > read).then(|| format!("{start}-{count}"))
    };
    for update in piece.updates(true)? {
        match update {
            Update::Output(output) => output.lines().try_for_each(|item| {
                next_cursor().map_or(Ok(()), |cursor| write_line(&mut out, &WithCursor { item, cursor }))
            })?,
            Update::Gap(gap) => {
                let mut item = json!(gap);
                item["type"] = "gap".into();
                next_cursor().map_or(Ok(()), |cursor| write_line(&mut out, &WithCursor { item, cursor }))?;
            }
            _ => {}
        }
    }
    Ok(out)
}

/// A job's output
///
/// JSON Lines as `towline logs -o json` prints them. Each `line` and `gap` has a `cursor` to resume
/// after. A `result` is last once the job has ended, and a `heartbeat` fills a silence.
#[utoipa::path(get, path = "/jobs/{id}/logs", params(("id" = String, Path), Reach),
    responses((status = 200, content_type = "application/x-ndjson", description = "The stream")))]
pub async fn logs(State(app): Shared, caller: Caller, Path(id): Path, Query(reach): Query<Reach>) -> Result<Response> {
    let after = reach.after.as_deref().map_or(Ok((0, 0)), parse_cursor)?;
    let job = app.job_for(&caller, &id).await?.id;
    let reading =
        Reading { job, token: caller.token_hash, position: after.0, follows: reach.follow, with_output: true };
    let lines = feed::open(app, reading, move |piece, end| log_lines(&piece, end, after));
    Ok(respond(JSON_LINES, Body::from_stream(lines)))
}

/// Renders the events after the one with the id `after`, or all.
fn event_lines(mut after: Option<String>) -> impl FnMut(Piece<'_>, u64) -> io::Result<Vec<u8>> {
    move |piece, _| {
        let mut out = Vec::new();
        for update in piece.updates(false)? {
            match update {
                Update::Event(event) if after.is_none() => write_line(&mut out, &event)?,
                Update::Event(event) => after = after.take().filter(|id| *id != event.id),
                _ => {}
            }
        }
        match piece {
            Piece::Heartbeat => write_line(&mut out, &json!({"type": "heartbeat"})).map(|()| out),
            Piece::CaughtUp if after.is_some() => Err(io::ErrorKind::NotFound.into()),
            _ => Ok(out),
        }
    }
}

/// A job's lifecycle events
///
/// CloudEvents as JSON Lines. A `heartbeat` fills a silence.
#[utoipa::path(get, path = "/jobs/{id}/events", params(("id" = String, Path), Reach),
    responses((status = 200, content_type = "application/x-ndjson", description = "The stream")))]
pub async fn events(
    State(app): Shared,
    caller: Caller,
    Path(id): Path,
    Query(reach): Query<Reach>,
) -> Result<Response> {
    let job = app.job_for(&caller, &id).await?.id;
    let reading = |follows| Reading {
        job: job.clone(),
        token: caller.token_hash.clone(),
        position: 0,
        follows,
        with_output: false,
    };
    // Once a stream has begun it can no longer be refused, so the event is looked for first.
    if let Some(after) = &reach.after {
        let past: Vec<_> = feed::open(app.clone(), reading(false), event_lines(None)).try_collect().await?;
        let wanted = format!("\"id\":{}", json!(after));
        if !String::from_utf8_lossy(&past.concat()).contains(&wanted) {
            return Err(Problem::not_found(format_args!("event {} to start after", quoted(after))));
        }
    }
    Ok(respond(JSON_LINES, Body::from_stream(feed::open(app, reading(reach.follow), event_lines(reach.after)))))
}

/// A job's journal, for Towline's own clients
///
/// The compressed frames as they are stored, each after the position to resume from.
#[utoipa::path(get, path = "/jobs/{id}/journal", params(("id" = String, Path), JournalReach),
    responses((status = 200, content_type = "application/octet-stream", description = "The stream")))]
pub async fn journal(
    State(app): Shared,
    caller: Caller,
    Path(id): Path,
    Query(JournalReach { follow, position, quiet }): Query<JournalReach>,
) -> Result<Response> {
    let job = app.job_for(&caller, &id).await?.id;
    let reading = Reading { job, token: caller.token_hash, position, follows: follow, with_output: !quiet };
    let messages = feed::open(app, reading, move |piece, position| piece.encode(position, !quiet));
    Ok(respond("application/octet-stream", Body::from_stream(messages)))
}
