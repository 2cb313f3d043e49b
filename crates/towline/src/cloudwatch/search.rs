//! Reads a CloudWatch log group.

use super::envelope::{LogEvent, Wanted};
use crate::aws::{loader, reason};
use crate::settings::{Cluster, Timeouts};
use aws_sdk_cloudwatchlogs::Client;
use aws_sdk_cloudwatchlogs::types::OrderBy;
use jiff::Timestamp;
use std::collections::HashSet;

/// CloudWatch can be this late to update a stream's time of its last event.
const STREAM_LAG_MILLISECONDS: i64 = 2 * 3_600_000;
const STREAMS_IN_A_REQUEST: usize = 100;

/// The streams that are named after one of the job's pods.
async fn streams(client: &Client, group: &str, job: &Wanted, start: i64) -> Result<Vec<String>, String> {
    let newest_first =
        client.describe_log_streams().log_group_name(group).order_by(OrderBy::LastEventTime).descending(true);
    let mut streams = newest_first.into_paginator().items().send();
    let mut names = Vec::new();
    while let Some(stream) = streams.try_next().await.map_err(reason)? {
        if stream.last_event_timestamp.is_some_and(|last| last < start - STREAM_LAG_MILLISECONDS) {
            break;
        }
        names.extend(stream.log_stream_name.filter(|name| job.owns_stream(name)));
    }
    Ok(names)
}

/// Events that may be the job's: those that mention its name, and those in its pods' streams.
pub async fn events(
    cluster: &Cluster,
    group: &str,
    job: &Wanted,
    start: Timestamp,
    timeouts: Timeouts,
) -> Result<Vec<LogEvent>, String> {
    let client = Client::new(&loader(cluster.region.as_deref(), timeouts).load().await);
    let start = start.as_millisecond().max(0);
    let search = client.filter_log_events().log_group_name(group).start_time(start);
    // Without the right to list streams, the search by name still finds all that has an envelope.
    let streams = streams(&client, group, job, start)
        .await
        .inspect_err(|error| tracing::debug!("no streams: {error}"))
        .unwrap_or_default();
    let by_stream =
        streams.chunks(STREAMS_IN_A_REQUEST).map(|names| search.clone().set_log_stream_names(Some(names.to_vec())));
    let read_whole: HashSet<_> = streams.iter().collect();
    let mut events: Vec<LogEvent> = Vec::new();
    for (request, is_by_name) in by_stream
        .map(|request| (request, false))
        .chain([(search.clone().filter_pattern(format!("\"{}\"", job.name)), true)])
    {
        let mut pages = request.into_paginator().send();
        while let Some(page) = pages.try_next().await.map_err(reason)? {
            let found = page.events.into_iter().flatten().filter_map(|event| {
                Some(LogEvent {
                    stream: event.log_stream_name?,
                    time: Timestamp::from_millisecond(event.timestamp?).ok()?,
                    message: event.message?,
                })
            });
            events.extend(found.filter(|event| !is_by_name || !read_whole.contains(&event.stream)));
        }
    }
    events.sort_by_key(|event| event.time);
    Ok(events)
}
