//! All that the service must not forget, in SQLite or PostgreSQL. One set of statements serves both.

mod catalogue;
mod intake;
mod jobs;
mod leases;
mod outputs;
mod progress;
mod schema;
#[cfg(test)]
mod tests;
mod tokens;
mod webhooks;

pub use intake::{Admission, Entry, Intake, NewJob, Receipt};
pub use jobs::{Job, JobFilter, Phase, Removal};
pub use leases::{Held, Lease, Room};
pub use progress::SegmentRow;
pub use webhooks::{Delivery, WebhookRow};

use sqlx::any::AnyPoolOptions;
use sqlx::{Any, AnyConnection, AnyPool, Connection, Transaction};
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

pub type Result<T> = sqlx::Result<T>;

/// A statement with its arguments. The text is always the service's own; callers' values are arguments.
macro_rules! sql {
    ($text:expr $(, $argument:expr)* $(,)?) => {
        sqlx::query::<sqlx::Any>(sqlx::AssertSqlSafe($text))$(.bind($argument))*
    };
}

/// The same for rows that are read as tuples.
macro_rules! rows {
    ($text:expr $(, $argument:expr)* $(,)?) => {
        sqlx::query_as::<sqlx::Any, _>(sqlx::AssertSqlSafe($text))$(.bind($argument))*
    };
}

use {rows, sql};

const SQLITE_SETUP: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST; \
     PRAGMA cache_size = -32768; PRAGMA temp_store = MEMORY; PRAGMA wal_autocheckpoint = 8000";
/// A replica that is frozen in a transaction must not keep its locks from the others.
const POSTGRES_SETUP: &str = "SET idle_in_transaction_session_timeout = '5s'; SET client_min_messages = 'warning'";

#[derive(Clone)]
pub struct Database {
    reader: AnyPool,
    /// SQLite has one writer at a time, and waiting for a connection is fairer than for its lock.
    writer: AnyPool,
    is_postgres: bool,
}

/// The time as the tables have it.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

fn decoded<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| sqlx::Error::Decode(error.into()))
}

fn encoded(value: &impl serde::Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|error| sqlx::Error::Encode(error.into()))
}

async fn pool(url: &str, size: u32, setup: &'static str) -> Result<AnyPool> {
    sqlx::any::install_default_drivers();
    let options = AnyPoolOptions::new().max_connections(size).acquire_timeout(Duration::from_secs(15));
    options
        .test_before_acquire(false)
        .after_connect(move |connection, _| {
            Box::pin(async move { sqlx::raw_sql(setup).execute(connection).await.map(drop) })
        })
        .connect(url)
        .await
}

impl Database {
    pub async fn sqlite(file: &Path) -> Result<Self> {
        let path = file.to_string_lossy().replace('%', "%25").replace('?', "%3F").replace('#', "%23");
        let url = format!("sqlite://{}?mode=rwc", path.replace(' ', "%20"));
        let writer = pool(&url, 1, SQLITE_SETUP).await?;
        Self { reader: pool(&url, 4, SQLITE_SETUP).await?, writer, is_postgres: false }.migrated().await
    }

    pub async fn postgres(url: &str) -> Result<Self> {
        let writer = match pool(url, 10, POSTGRES_SETUP).await {
            // A pool does not say why its tries failed, and one more by itself does.
            Err(sqlx::Error::PoolTimedOut) => {
                let tried = tokio::time::timeout(Duration::from_secs(2), AnyConnection::connect(url)).await;
                return Err(tried.ok().and_then(Result::err).unwrap_or(sqlx::Error::Io(ErrorKind::TimedOut.into())));
            }
            opened => opened?,
        };
        Self { reader: writer.clone(), writer, is_postgres: true }.migrated().await
    }

    /// The database's own clock in milliseconds, so that replicas need not agree on the time.
    fn clock(&self) -> &'static str {
        match self.is_postgres {
            true => "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)",
            false => "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
        }
    }

    /// A transaction that takes turns with all others that begin this way.
    async fn exclusively(&self) -> Result<Transaction<'static, Any>> {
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

    pub async fn fact(&self, name: &str) -> Result<Option<String>> {
        let row = rows!("SELECT value FROM facts WHERE name = $1", name).fetch_optional(&self.writer).await?;
        Ok(row.map(|(value,)| value))
    }

    /// The value that all replicas share under `name`: `proposed`, unless there is one.
    pub async fn agree_on(&self, name: &str, proposed: &str) -> Result<String> {
        sql!("INSERT INTO facts VALUES ($1, $2) ON CONFLICT DO NOTHING", name, proposed).execute(&self.writer).await?;
        self.fact(name).await?.ok_or(sqlx::Error::RowNotFound)
    }
}
