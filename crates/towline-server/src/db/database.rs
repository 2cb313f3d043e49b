//! The connections, and the values that all replicas share.

use super::pool::Pool;
use super::schema;
use super::statement::{Result, rows, sql};
use sqlx::{Any, Transaction};
use std::path::Path;

#[derive(Clone)]
pub struct Database {
    pub(super) reader: Pool,
    /// SQLite has one writer at a time, and waiting for a connection is fairer than for its lock.
    pub(super) writer: Pool,
    is_postgres: bool,
}

impl Database {
    pub async fn sqlite(file: &Path) -> Result<Self> {
        let path = file.to_string_lossy().replace('%', "%25").replace('?', "%3F").replace('#', "%23");
        let url = format!("sqlite://{}?mode=rwc", path.replace(' ', "%20"));
        let writer = Pool::sqlite(&url, 1).await?;
        Self { reader: Pool::sqlite(&url, 4).await?, writer, is_postgres: false }.migrated().await
    }

    pub async fn postgres(url: &str) -> Result<Self> {
        let writer = Pool::postgres(url, 10).await?;
        Self { reader: writer.clone(), writer, is_postgres: true }.migrated().await
    }

    pub(super) async fn migrated(self) -> Result<Self> {
        schema::migrate(self.begin_exclusive().await?, self.is_postgres).await?;
        Ok(self)
    }

    /// The database's own clock in milliseconds, so that replicas need not agree on the time.
    pub(super) fn clock(&self) -> &'static str {
        match self.is_postgres {
            true => "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)",
            false => "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
        }
    }

    /// A transaction that takes turns with all others that begin this way.
    pub(super) async fn begin_exclusive(&self) -> Result<Transaction<'static, Any>> {
        let mut transaction = self.writer.begin().await?;
        if self.is_postgres {
            sql!("SELECT 1 FROM pg_advisory_xact_lock(hashtext('towline'))").execute(&mut *transaction).await?;
        }
        Ok(transaction)
    }

    pub async fn ping(&self) -> Result<()> {
        sql!("SELECT 1 FROM facts").execute(&self.reader).await.map(drop)
    }

    pub async fn close(&self) {
        self.reader.close().await;
        self.writer.close().await;
    }

    pub async fn metadata(&self, name: &str) -> Result<Option<String>> {
        let row = rows!("SELECT value FROM facts WHERE name = $1", name).fetch_optional(&self.writer).await?;
        Ok(row.map(|(value,)| value))
    }

    /// The value that all replicas share under `name`: `proposed`, unless there is one.
    pub async fn metadata_or_insert(&self, name: &str, proposed: &str) -> Result<String> {
        sql!("INSERT INTO facts VALUES ($1, $2) ON CONFLICT DO NOTHING", name, proposed).execute(&self.writer).await?;
        self.metadata(name).await?.ok_or(sqlx::Error::RowNotFound)
    }
}
