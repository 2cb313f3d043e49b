//! A job's updates as the JSON texts that Python reads.

use crate::stream::JsonStream;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use towline::{Client, JobStatus, Line, Notice, Update, Updates};

/// Only the lines. Gaps and notices go to the client's listener.
pub fn lines(updates: Updates, client: Client) -> JsonStream {
    flatten(updates, move |update| output_of(update, &client))
}

/// The lines and each status, and last the outcome, whose lines Python has kept itself.
pub fn lines_and_statuses(updates: Updates, client: Client) -> JsonStream {
    flatten(updates, move |update| match update {
        Update::Status(status) => vec![status_to_json(&status)],
        Update::Finished(status) => {
            vec![status_to_json(&status), json!({"status": status, "last_lines": null}).to_string()]
        }
        other => output_of(other, &client),
    })
}

pub fn status_to_json(status: &JobStatus) -> String {
    json!({"status": status}).to_string()
}

fn flatten(updates: Updates, items_of: impl Fn(Update) -> Vec<String> + Send + 'static) -> JsonStream {
    JsonStream::new(updates.map_ok(move |update| stream::iter(items_of(update)).map(Ok)).try_flatten())
}

fn output_of(update: Update, client: &Client) -> Vec<String> {
    match update {
        Update::Output(output) => return output.lines().map(line_to_json).collect(),
        Update::Gap(gap) => client.tell(Notice::warning(gap.to_string())),
        Update::Notice(notice) => client.tell(notice),
        _ => {}
    }
    Vec::new()
}

fn line_to_json(line: Line<'_>) -> String {
    // JSON has no bytes, so those of a line that is not UTF-8 travel as numbers.
    let bytes = Some(line.content()).filter(|bytes| std::str::from_utf8(bytes).is_err());
    let source = line.source;
    json!([line.text(), bytes, line.time(), source.pod, source.container, source.attempt, source.index]).to_string()
}
