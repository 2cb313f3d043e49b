//! The routes that stream a job's output and events.

use crate::app::Work;
use crate::error::{Problem, Result};
use crate::http::extract::{AppState, Caller, Path, Query, in_turn};
use crate::jobs;
use crate::jobs::stream::{self, ReadOptions};
use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::io;
use towline::internal::{JournalQuery, StreamMessage};
use towline::{Gap, Update};
use towline_core::quoted;
use utoipa::IntoParams;

const TAIL_LINES: usize = 20;
const JSON_LINES: &str = "application/x-ndjson";

#[derive(Default, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct StreamQuery {
    /// Go on until the job ends.
    follow: bool,
    /// Start after the line with this `cursor`, or the event with this `id`.
    after: Option<String>,
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct TaskFilter {
    /// Leave out the lines of all other tasks. Gaps stay.
    index: Option<u32>,
}

impl TaskFilter {
    fn keeps(&self, index: Option<u32>) -> bool {
        self.index.is_none() || self.index == index
    }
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

/// Where a line is in a job's output.
#[derive(Clone, Copy, Default)]
struct Cursor {
    /// The position of its frame.
    frame: u64,
    /// The number of that frame's lines and gaps, up to and including it.
    entries: usize,
}

impl Cursor {
    fn parse(text: &str) -> Result<Self> {
        if let Some((frame, entries)) = text.split_once('-')
            && let (Ok(frame), Ok(entries)) = (frame.parse(), entries.parse())
        {
            return Ok(Self { frame, entries });
        }
        Err(Problem::invalid(format!("after: {} is not the cursor of a line", quoted(text))))
    }

    /// Moves on by one entry, and writes that unless the reader has had it.
    fn write_next(&mut self, out: &mut Vec<u8>, item: impl Serialize, after: Self) -> io::Result<()> {
        self.entries += 1;
        if self.frame == after.frame && self.entries <= after.entries {
            return Ok(());
        }
        write_line(out, &WithCursor { item, cursor: format!("{}-{}", self.frame, self.entries) })
    }
}

fn gap_item(gap: &Gap) -> Value {
    let mut item = json!(gap);
    item["type"] = "gap".into();
    item
}

fn log_lines(message: &StreamMessage<'_>, end: u64, after: Cursor, filter: &TaskFilter) -> io::Result<Vec<u8>> {
    let mut out = Vec::new();
    match message {
        StreamMessage::Frame(frame) => {
            let mut cursor = Cursor { frame: end - frame.len() as u64, entries: 0 };
            for update in message.updates(true)? {
                match update {
                    Update::Output(output) if !filter.keeps(output.source().index) => {
                        cursor.entries += output.lines().count()
                    }
                    Update::Output(output) => {
                        for line in output.lines() {
                            cursor.write_next(&mut out, line, after)?;
                        }
                    }
                    Update::Gap(gap) => cursor.write_next(&mut out, gap_item(&gap), after)?,
                    _ => {}
                }
            }
        }
        StreamMessage::Gap(gap) => {
            write_line(&mut out, &WithCursor { item: gap_item(gap), cursor: format!("{end}-0") })?
        }
        StreamMessage::Heartbeat => write_line(&mut out, &json!({"type": "heartbeat"}))?,
        StreamMessage::Report(report) if report.status.state.is_final() => {
            write_line(&mut out, &json!({"type": "result", "job": report.status}))?;
        }
        _ => {}
    }
    Ok(out)
}

/// A job's output
///
/// JSON Lines as `towline logs -o json` prints them. Each `line` and `gap` has a `cursor` to resume
/// after. A `result` is last once the job has ended, and a `heartbeat` fills a silence.
#[utoipa::path(get, path = "/jobs/{id}/logs", params(("id" = String, Path), StreamQuery, TaskFilter),
    responses((status = 200, content_type = "application/x-ndjson", description = "The stream")))]
pub async fn logs(
    State(app): AppState,
    caller: Caller,
    Path(id): Path,
    Query(query): Query<StreamQuery>,
    Query(filter): Query<TaskFilter>,
) -> Result<Response> {
    let after = query.after.as_deref().map(Cursor::parse).transpose()?.unwrap_or_default();
    let job = jobs::find(&app, &caller, &id).await?.id;
    let options = ReadOptions {
        job,
        token_hash: caller.token_hash,
        position: after.frame,
        follows: query.follow,
        with_output: true,
        unpacks: true,
    };
    let lines = stream::open(app, options, move |message, end| log_lines(&message, end, after, &filter));
    Ok(respond(JSON_LINES, Body::from_stream(lines)))
}

/// The last lines of a job's output
///
/// At most 20 of the items `line` and `gap`, with no cursors.
#[utoipa::path(get, path = "/jobs/{id}/tail", params(("id" = String, Path)),
    responses((status = 200, body = Vec<Object>, description = "The items, in their order")))]
pub async fn tail(State(app): AppState, caller: Caller, Path(id): Path) -> Result<Response> {
    in_turn(app, caller, Work::Read, |app, caller| async move {
        let job = jobs::find(&app, &caller, &id).await?;
        let mut items = Vec::new();
        for update in jobs::last_output(&app, &job.id, TAIL_LINES).await? {
            match update {
                Update::Output(output) => {
                    let surplus = output.lines().count().saturating_sub(TAIL_LINES);
                    items.extend(output.lines().skip(surplus).map(|line| json!(line)));
                }
                Update::Gap(gap) => items.push(gap_item(&gap)),
                _ => {}
            }
        }
        Ok(Json(items.split_off(items.len().saturating_sub(TAIL_LINES))))
    })
    .await
}

/// Renders the events after the one with the id `after`, or all.
fn event_lines(mut after: Option<String>) -> impl FnMut(StreamMessage<'_>, u64) -> io::Result<Vec<u8>> {
    move |message, _| {
        let mut out = Vec::new();
        for update in message.updates(false)? {
            match update {
                Update::Event(event) if after.is_none() => write_line(&mut out, &event)?,
                Update::Event(event) if after.as_ref() == Some(&event.id) => after = None,
                _ => {}
            }
        }
        match message {
            StreamMessage::Heartbeat => write_line(&mut out, &json!({"type": "heartbeat"}))?,
            StreamMessage::CaughtUp if after.is_some() => return Err(io::ErrorKind::NotFound.into()),
            _ => {}
        }
        Ok(out)
    }
}

/// A job's lifecycle events
///
/// CloudEvents as JSON Lines. A `heartbeat` fills a silence.
#[utoipa::path(get, path = "/jobs/{id}/events", params(("id" = String, Path), StreamQuery),
    responses((status = 200, content_type = "application/x-ndjson", description = "The stream")))]
pub async fn events(
    State(app): AppState,
    caller: Caller,
    Path(id): Path,
    Query(query): Query<StreamQuery>,
) -> Result<Response> {
    let job = jobs::find(&app, &caller, &id).await?.id;
    let options = |follows| ReadOptions {
        job: job.clone(),
        token_hash: caller.token_hash.clone(),
        position: 0,
        follows,
        with_output: false,
        unpacks: false,
    };
    // Once a stream has begun it can no longer be refused, so the event is looked for first.
    if let Some(after) = &query.after {
        let past: Vec<_> = stream::open(app.clone(), options(false), event_lines(None)).try_collect().await?;
        let wanted = format!("\"id\":{}", json!(after));
        if !String::from_utf8_lossy(&past.concat()).contains(&wanted) {
            return Err(Problem::not_found(format_args!("event {} to start after", quoted(after))));
        }
    }
    let lines = stream::open(app, options(query.follow), event_lines(query.after));
    Ok(respond(JSON_LINES, Body::from_stream(lines)))
}

/// A job's journal, for Towline's own clients
///
/// The compressed frames as they are stored, each after the position to resume from.
#[utoipa::path(get, path = "/jobs/{id}/journal", params(("id" = String, Path), JournalQuery),
    responses((status = 200, content_type = "application/octet-stream", description = "The stream")))]
pub async fn journal(
    State(app): AppState,
    caller: Caller,
    Path(id): Path,
    Query(JournalQuery { follow, position, quiet }): Query<JournalQuery>,
) -> Result<Response> {
    let job = jobs::find(&app, &caller, &id).await?.id;
    let options = ReadOptions {
        job,
        token_hash: caller.token_hash,
        position,
        follows: follow,
        with_output: !quiet,
        unpacks: false,
    };
    let messages = stream::open(app, options, move |message, position| message.encode(position, !quiet));
    Ok(respond("application/octet-stream", Body::from_stream(messages)))
}
