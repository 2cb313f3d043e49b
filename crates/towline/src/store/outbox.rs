//! Events that wait for their sink.

use super::Store;
use crate::error::Result;

/// One event that a sink has yet to take.
#[derive(Debug, Clone)]
pub struct PendingEvent {
    pub job: String,
    pub id: String,
    pub body: String,
}

impl PendingEvent {
    /// None if the columns are damaged.
    fn decode(job: Vec<u8>, id: Vec<u8>, body: Vec<u8>) -> Option<Self> {
        let [job, id, body] = [job, id, body].map(|bytes| String::from_utf8(bytes).ok());
        let pending = Self { job: job?, id: id?, body: body? };
        let event: serde_json::Value = serde_json::from_str(&pending.body).ok()?;
        // Prefect takes its events in a list.
        (event.get(0).unwrap_or(&event)["id"] == pending.id).then_some(pending)
    }
}

impl Store {
    pub async fn queue_event(&self, sink: &str, pending: &PendingEvent) -> Result<()> {
        let statement = "INSERT OR IGNORE INTO outbox (sink, job, id, body, posted) VALUES (?, ?, ?, ?, unixepoch())";
        self.write(|| sqlx::query_as(statement).bind(sink).bind(&pending.job).bind(&pending.id).bind(&pending.body))
            .await
    }

    /// A sink's events, oldest first. A damaged one is left where it is, and holds up no other.
    pub async fn pending_events(&self, sink: &str) -> Result<Vec<PendingEvent>> {
        self.require()?;
        let statement = "SELECT CAST(job AS BLOB), CAST(id AS BLOB), CAST(body AS BLOB) FROM outbox
            WHERE sink = ? ORDER BY position";
        let rows: Vec<(Vec<u8>, Vec<u8>, Vec<u8>)> = self.read(|| sqlx::query_as(statement).bind(sink)).await?;
        let count = rows.len();
        let events: Vec<_> =
            rows.into_iter().filter_map(|(job, id, body)| PendingEvent::decode(job, id, body)).collect();
        if events.len() < count {
            let damaged = count - events.len();
            self.notices.warn_once("outbox", format!("{damaged} of the stored events are damaged, and are not sent"));
        }
        Ok(events)
    }

    pub async fn mark_delivered(&self, sink: &str, id: &str) -> Result<()> {
        self.write(|| sqlx::query_as("DELETE FROM outbox WHERE sink = ? AND id = ?").bind(sink).bind(id)).await
    }

    pub(super) async fn drop_old_events(&self) -> Result<()> {
        let age = i64::try_from(self.retention.age.as_secs()).unwrap_or(i64::MAX);
        self.write(|| sqlx::query_as("DELETE FROM outbox WHERE posted < unixepoch() - ?").bind(age)).await
    }
}
