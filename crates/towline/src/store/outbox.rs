//! Events that wait for their sink.

use super::{Store, describe};
use crate::error::Result;

/// One event that a sink has yet to take.
#[derive(Debug, Clone)]
pub struct Letter {
    pub job: String,
    pub id: String,
    pub body: String,
}

impl Store {
    async fn outbox(&self, statement: &'static str, values: &[&str]) -> Result<Vec<Letter>> {
        self.require()?;
        let Some(index) = &self.index else { return Ok(Vec::new()) };
        let query = values.iter().fold(sqlx::query_as(statement), |query, value| query.bind(*value));
        let rows: Vec<(String, String, String)> =
            query.fetch_all(&mut *index.lock().await).await.map_err(|error| self.error(&describe(&error)))?;
        Ok(rows.into_iter().map(|(job, id, body)| Letter { job, id, body }).collect())
    }

    pub async fn post(&self, sink: &str, letter: &Letter) -> Result<()> {
        let statement = "INSERT OR IGNORE INTO outbox (sink, job, id, body, posted) VALUES (?, ?, ?, ?, unixepoch())";
        self.outbox(statement, &[sink, &letter.job, &letter.id, &letter.body]).await.map(drop)
    }

    /// A sink's letters, oldest first.
    pub async fn letters(&self, sink: &str) -> Result<Vec<Letter>> {
        self.outbox("SELECT job, id, body FROM outbox WHERE sink = ? ORDER BY position", &[sink]).await
    }

    pub async fn mark_delivered(&self, sink: &str, id: &str) -> Result<()> {
        self.outbox("DELETE FROM outbox WHERE sink = ? AND id = ?", &[sink, id]).await.map(drop)
    }

    pub(super) async fn drop_old_letters(&self) -> Result<()> {
        let age = self.retention.age.as_secs().to_string();
        self.outbox("DELETE FROM outbox WHERE posted < unixepoch() - CAST(? AS INTEGER)", &[&age]).await.map(drop)
    }
}
