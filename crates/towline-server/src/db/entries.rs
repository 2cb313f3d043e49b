//! Who has got into which job. The rows outlast a purge of the job, so that nobody can take their own away.

use super::database::Database;
use super::statement::{Result, from_json, rows, sql, timestamp, to_json};
use crate::model::Entry;

type Row = (String, String, String, String, String, i64);
const SELECT: &str = "SELECT job, namespace, pod, caller, action, created FROM entries";
const MOST_LISTED: u32 = 1000;

fn entry((job, namespace, pod, by, action, created): Row) -> Result<Entry> {
    Ok(Entry { job, namespace, pod, by, action: from_json(&action)?, at: timestamp(created) })
}

impl Database {
    pub async fn add_entry(&self, Entry { job, namespace, pod, by, action, at }: &Entry) -> Result<()> {
        let text = "INSERT INTO entries (job, namespace, pod, caller, action, created) VALUES ($1, $2, $3, $4, $5, $6)";
        sql!(text, job, namespace, pod, by, to_json(action)?, at.as_millisecond()).execute(&self.writer).await?;
        Ok(())
    }

    /// Whether the same caller has done the same in the same pod since this time.
    pub async fn has_entry_since(&self, Entry { job, pod, by, action, .. }: &Entry, time: i64) -> Result<bool> {
        let text = "SELECT 1 FROM entries WHERE job = $1 AND created > $2 AND pod = $3 AND caller = $4 AND action = $5 LIMIT 1";
        Ok(sql!(text, job, time, pod, by, to_json(action)?).fetch_optional(&self.reader).await?.is_some())
    }

    /// The latest before this time: those of one job, or of all.
    pub async fn entries(&self, job: Option<&str>, before: i64) -> Result<Vec<Entry>> {
        let query = match job {
            Some(job) => rows!(
                format!("{SELECT} WHERE created < $1 AND job = $2 ORDER BY seq DESC LIMIT {MOST_LISTED}"),
                before,
                job
            ),
            None => rows!(format!("{SELECT} WHERE created < $1 ORDER BY seq DESC LIMIT {MOST_LISTED}"), before),
        };
        query.fetch_all(&self.reader).await?.into_iter().map(entry).collect()
    }

    pub async fn delete_entries_before(&self, time: i64) -> Result<()> {
        sql!("DELETE FROM entries WHERE created < $1", time).execute(&self.writer).await?;
        Ok(())
    }
}
