//! The connections to a database, which may be behind a pooler such as PgBouncer.
//!
//! In transaction mode a pooler gives each transaction any of the server's connections. So no setting may outlast
//! a transaction, no statement may have a name, and a statement is prepared and run within one transaction.

use super::statement::Result;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use sqlx::any::{AnyPoolOptions, AnyQueryResult, AnyRow, AnyStatement, AnyTypeInfo};
use sqlx::{Any, AnyConnection, AnyPool, Connection, Either, Execute, Executor, Row, SqlStr, Transaction};
use std::io::ErrorKind;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout_at};

const SQLITE_SETUP: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST; \
    PRAGMA cache_size = -32768; PRAGMA temp_store = MEMORY; PRAGMA wal_autocheckpoint = 8000";
/// A replica that is frozen in a transaction must not keep its locks from the others.
const POSTGRES_BEGIN: &str =
    "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '5s'; SET LOCAL client_min_messages = 'warning'";
const UNNAMED_STATEMENTS: &str = "statement-cache-capacity=0";
const CONNECT_PATIENCE: Duration = Duration::from_secs(15);

#[derive(Debug, Clone)]
pub struct Pool {
    connections: AnyPool,
    begin: &'static str,
    is_behind_pooler: bool,
}

fn options(size: u32) -> AnyPoolOptions {
    sqlx::any::install_default_drivers();
    AnyPoolOptions::new().max_connections(size).acquire_timeout(CONNECT_PATIENCE).test_before_acquire(false)
}

/// Waits for a server that is starting. Unlike a pool, this says why it could not connect.
async fn connect(url: &str) -> Result<AnyConnection> {
    let deadline = Instant::now() + CONNECT_PATIENCE;
    loop {
        let connecting = timeout_at(deadline + Duration::from_secs(2), AnyConnection::connect(url));
        let error = match connecting.await.map_err(|_| sqlx::Error::Io(ErrorKind::TimedOut.into()))? {
            Ok(connection) => return Ok(connection),
            Err(error) => error,
        };
        let may_pass = match &error {
            sqlx::Error::Io(cause) => cause.kind() == ErrorKind::ConnectionRefused,
            sqlx::Error::Database(cause) => cause.code().is_some_and(|code| code == "57P03" || code == "53300"),
            _ => false,
        };
        if !may_pass || Instant::now() > deadline {
            return Err(error);
        }
        sleep(Duration::from_millis(250)).await;
    }
}

/// Whether two clients fail to keep a server process each, and so there is a pooler in between.
async fn finds_pooler(url: &str) -> Result<bool> {
    let mut clients = [connect(url).await?, connect(url).await?];
    let mut processes: [Vec<String>; 2] = Default::default();
    for turn in [0, 0, 1, 1, 0, 1, 1, 1, 0, 0, 0, 1] {
        let row = sqlx::raw_sql("SELECT CAST(pg_backend_pid() AS TEXT)").fetch_one(&mut clients[turn]).await?;
        processes[turn].push(row.try_get(0)?);
        processes[turn].dedup();
    }
    for client in clients {
        client.close().await?;
    }
    Ok(processes[0] == processes[1] || processes.iter().any(|seen| seen.len() > 1))
}

impl Pool {
    pub async fn sqlite(url: &str, size: u32) -> Result<Self> {
        let options = options(size).after_connect(|connection, _| {
            Box::pin(async move { sqlx::raw_sql(SQLITE_SETUP).execute(connection).await.map(drop) })
        });
        Ok(Self { connections: options.connect(url).await?, begin: "BEGIN", is_behind_pooler: false })
    }

    pub async fn postgres(url: &str, size: u32) -> Result<Self> {
        let options = options(size);
        let is_behind_pooler = finds_pooler(url).await? || url.contains(UNNAMED_STATEMENTS);
        let separator = if url.contains('?') { '&' } else { '?' };
        let url = if is_behind_pooler { format!("{url}{separator}{UNNAMED_STATEMENTS}") } else { url.to_owned() };
        Ok(Self { connections: options.connect(&url).await?, begin: POSTGRES_BEGIN, is_behind_pooler })
    }

    pub async fn begin(&self) -> Result<Transaction<'static, Any>> {
        self.connections.begin_with(self.begin).await
    }

    pub async fn close(&self) {
        self.connections.close().await;
    }
}

impl<'p> Executor<'p> for &Pool {
    type Database = Any;

    fn fetch_many<'e, 'q: 'e, Query>(self, query: Query) -> BoxStream<'e, Result<Either<AnyQueryResult, AnyRow>>>
    where
        Query: 'q + Execute<'q, Any>,
    {
        if !self.is_behind_pooler {
            return self.connections.fetch_many(query);
        }
        let pool = self.clone();
        let in_transaction = async move {
            let mut transaction = pool.begin().await?;
            let results: Vec<_> = transaction.fetch_many(query).try_collect().await?;
            transaction.commit().await?;
            Result::Ok(stream::iter(results).map(Ok))
        };
        stream::once(in_transaction).try_flatten().boxed()
    }

    fn fetch_optional<'e, 'q: 'e, Query>(self, query: Query) -> BoxFuture<'e, Result<Option<AnyRow>>>
    where
        Query: 'q + Execute<'q, Any>,
    {
        if !self.is_behind_pooler {
            return self.connections.fetch_optional(query);
        }
        let pool = self.clone();
        Box::pin(async move {
            let mut transaction = pool.begin().await?;
            let row = transaction.fetch_optional(query).await?;
            transaction.commit().await?;
            Ok(row)
        })
    }

    fn prepare_with<'e>(self, sql: SqlStr, parameters: &'e [AnyTypeInfo]) -> BoxFuture<'e, Result<AnyStatement>>
    where
        'p: 'e,
    {
        self.connections.prepare_with(sql, parameters)
    }
}
