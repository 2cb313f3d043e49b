//! Fills a new index from the jobs' own files, and from what can be read of the index that it replaces.

use super::record::{Record, Row};
use futures::StreamExt;
use sqlx::sqlite::{SqliteConnectOptions, SqliteRow};
use sqlx::{ConnectOptions, Connection, FromRow, SqliteConnection};
use std::collections::HashMap;
use std::path::Path;
use std::time::SystemTime;

/// The name of an index that has been set aside, until its successor is complete.
pub const DAMAGED_INDEX: &str = "index.db.damaged";

/// The columns `sink`, `job`, `id`, `body` and `posted`.
type EventRow = (String, String, String, String, i64);

/// The rows that come before the damage, but for those that cannot be decoded.
async fn readable_rows<Decoded>(connection: &mut SqliteConnection, statement: &'static str) -> Vec<Decoded>
where
    Decoded: for<'row> FromRow<'row, SqliteRow>,
{
    let mut decoded = Vec::new();
    let mut rows = sqlx::query(statement).fetch(connection);
    while let Some(Ok(row)) = rows.next().await {
        decoded.extend(Decoded::from_row(&row).ok());
    }
    decoded
}

async fn salvage(folder: &Path) -> (Vec<Row>, Vec<EventRow>) {
    let options = SqliteConnectOptions::new().filename(folder.join(DAMAGED_INDEX)).disable_statement_logging();
    // Most often there is no such file.
    let Ok(mut damaged) = options.connect().await else { return Default::default() };
    let jobs = readable_rows(&mut damaged, "SELECT uid, address, status, origin, is_deleted FROM jobs").await;
    let events = readable_rows(&mut damaged, "SELECT sink, job, id, body, posted FROM outbox ORDER BY position").await;
    // Nothing was written, so a failure to close loses nothing.
    damaged.close().await.ok();
    (jobs, events)
}

/// The UID of each job that has a journal or a record's copy, with the time of the latest.
fn jobs_with_files(folder: &Path) -> HashMap<String, SystemTime> {
    let mut jobs = HashMap::new();
    for entry in std::fs::read_dir(folder.join("journals")).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let Some((uid, "log" | "record")) = name.to_str().and_then(|name| name.rsplit_once('.')) else { continue };
        let modified = entry.metadata().and_then(|file| file.modified()).unwrap_or(SystemTime::now());
        let latest = jobs.entry(uid.to_owned()).or_insert(modified);
        *latest = modified.max(*latest);
    }
    jobs
}

pub async fn fill(index: &mut SqliteConnection, folder: &Path) -> sqlx::Result<()> {
    let (rows, events) = salvage(folder).await;
    let mut salvaged: HashMap<_, _> =
        rows.iter().filter_map(|row| Some((row.0.clone(), Record::of_row(row)?))).collect();
    let mut jobs = jobs_with_files(folder);
    for uid in salvaged.keys() {
        jobs.entry(uid.clone()).or_insert_with(SystemTime::now);
    }
    let mut jobs: Vec<_> = jobs.into_iter().collect();
    jobs.sort_by_key(|(_, used)| *used);
    for (uid, used) in jobs {
        let Some(Record { address, status, origin, is_deleted }) = Record::recover(folder, &uid, salvaged.remove(&uid))
        else {
            continue;
        };
        let statement = "INSERT OR IGNORE INTO jobs
            (uid, address, cluster, namespace, kind, name, updated_ms, is_final, is_deleted, status, origin)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let query = sqlx::query(statement).bind(&status.uid).bind(address).bind(&status.cluster);
        let query = query.bind(&status.namespace).bind(status.kind.to_string()).bind(&status.name);
        let query = query.bind(jiff::Timestamp::try_from(used).unwrap_or_default().as_millisecond());
        let query = query.bind(status.state.is_final()).bind(is_deleted).bind(serde_json::json!(status).to_string());
        query.bind(serde_json::json!(origin).to_string()).execute(&mut *index).await?;
    }
    for (sink, job, id, body, posted) in events {
        let query = sqlx::query("INSERT OR IGNORE INTO outbox (sink, job, id, body, posted) VALUES (?, ?, ?, ?, ?)");
        query.bind(sink).bind(job).bind(id).bind(body).bind(posted).execute(&mut *index).await?;
    }
    Ok(())
}
