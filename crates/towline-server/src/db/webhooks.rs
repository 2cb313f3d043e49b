//! Webhooks, and the events that they have yet to take.

use super::database::Database;
use super::statement::{Result, from_json, rows, sql, to_json};
use sqlx::AnyConnection;
use towline::{Event, JobStatus};

#[derive(Clone)]
pub struct WebhookRow {
    pub id: String,
    /// Empty for all.
    pub namespace: String,
    /// The replica that delivers to it, so that events keep their order.
    pub holder: String,
    /// Its address and signing key, encrypted.
    pub encrypted: Vec<u8>,
}

pub struct Delivery {
    pub seq: i64,
    pub job: String,
    /// None if it is damaged.
    pub event: Option<Event>,
}

/// Notes a job's events for each webhook that wants them, in the transaction that records them.
pub(super) async fn add_deliveries(connection: &mut AnyConnection, job: &JobStatus, events: &[Event]) -> Result<()> {
    let text =
        "INSERT INTO deliveries (webhook, job, event) SELECT id, $1, $2 FROM webhooks WHERE namespace IN ('', $3)";
    for event in events {
        if sql!(text, &job.id, to_json(event)?, &job.namespace).execute(&mut *connection).await?.rows_affected() == 0 {
            break;
        }
    }
    Ok(())
}

impl Database {
    pub async fn add_webhook(&self, id: &str, namespace: &str, encrypted: &[u8]) -> Result<()> {
        let query = sql!("INSERT INTO webhooks (id, namespace, sealed) VALUES ($1, $2, $3)", id, namespace, encrypted);
        query.execute(&self.writer).await?;
        Ok(())
    }

    pub async fn webhooks(&self) -> Result<Vec<WebhookRow>> {
        let query = rows!("SELECT id, namespace, holder, sealed FROM webhooks ORDER BY id");
        let webhook = |(id, namespace, holder, encrypted)| WebhookRow { id, namespace, holder, encrypted };
        Ok(query.fetch_all(&self.reader).await?.into_iter().map(webhook).collect())
    }

    /// Says whether there was one.
    pub async fn delete_webhook(&self, id: &str) -> Result<bool> {
        let deleted = sql!("DELETE FROM webhooks WHERE id = $1", id).execute(&self.writer).await?;
        sql!("DELETE FROM deliveries WHERE webhook NOT IN (SELECT id FROM webhooks)").execute(&self.writer).await?;
        Ok(deleted.rows_affected() == 1)
    }

    /// Takes over the webhooks whose holder is gone.
    pub async fn take_over_webhooks(&self, replica: &str) -> Result<()> {
        let text = format!("UPDATE webhooks SET holder = $1 WHERE {}", self.is_abandoned());
        sql!(text, replica).execute(&self.writer).await?;
        Ok(())
    }

    /// A webhook's next deliveries after the one numbered `after`, oldest first.
    pub async fn deliveries(&self, webhook: &str, after: i64) -> Result<Vec<Delivery>> {
        let text = "SELECT seq, job, event FROM deliveries WHERE webhook = $1 AND seq > $2 ORDER BY seq LIMIT 200";
        let rows: Vec<(i64, String, String)> = rows!(text, webhook, after).fetch_all(&self.reader).await?;
        Ok(rows.into_iter().map(|(seq, job, event)| Delivery { seq, job, event: from_json(&event).ok() }).collect())
    }

    pub async fn undelivered(&self, webhook: &str) -> Result<i64> {
        let query = rows!("SELECT count(*) FROM deliveries WHERE webhook = $1", webhook);
        query.fetch_one(&self.reader).await.map(|(count,)| count)
    }

    pub async fn mark_delivered(&self, seq: i64) -> Result<()> {
        sql!("DELETE FROM deliveries WHERE seq = $1", seq).execute(&self.writer).await?;
        Ok(())
    }
}
