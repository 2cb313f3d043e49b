//! Opens the index, and brings it to this version's format.

use sqlx::sqlite::{SqliteConnectOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, SqliteConnection};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

/// Entry N takes a store from format N to N + 1. Released entries never change.
const MIGRATIONS: [&str; 1] = ["
    CREATE TABLE jobs (
        uid TEXT PRIMARY KEY,
        address TEXT NOT NULL,
        cluster TEXT NOT NULL,
        namespace TEXT NOT NULL,
        kind TEXT NOT NULL,
        name TEXT NOT NULL,
        updated_ms INTEGER NOT NULL,
        is_final INTEGER NOT NULL,
        is_deleted INTEGER NOT NULL DEFAULT 0,
        status TEXT NOT NULL,
        origin TEXT
    ) STRICT;
    CREATE INDEX jobs_by_name ON jobs (name, namespace);
    CREATE TABLE outbox (
        position INTEGER PRIMARY KEY AUTOINCREMENT,
        sink TEXT NOT NULL,
        job TEXT NOT NULL,
        id TEXT NOT NULL,
        body TEXT NOT NULL,
        posted INTEGER NOT NULL,
        UNIQUE (sink, id)
    ) STRICT;
    PRAGMA user_version = 1;
"];
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
/// NFS, SMB, CIFS, SMB2, Lustre, Ceph and GPFS, whose hosts cannot share a write-ahead log.
const NETWORK_FILE_SYSTEMS: [u32; 7] =
    [0x6969, 0x517b, 0xff53_4d42, 0xfe53_4d42, 0x0bd0_0bd0, 0x00c3_6400, 0x4750_4653];

fn options(path: &Path) -> SqliteConnectOptions {
    SqliteConnectOptions::new().filename(path).busy_timeout(BUSY_TIMEOUT).disable_statement_logging()
}

async fn format_of(connection: &mut SqliteConnection) -> sqlx::Result<usize> {
    let format: u32 = sqlx::query_scalar("PRAGMA user_version").fetch_one(connection).await?;
    if format as usize > MIGRATIONS.len() {
        return Err(std::io::Error::other(format!("it has format {format}, from a later version of Towline")).into());
    }
    Ok(format as usize)
}

pub async fn open(path: &Path) -> sqlx::Result<SqliteConnection> {
    // SQLite gives its side files the mode of this one. Closing a file drops all of a process's locks
    // on it, so one that exists is left alone.
    match std::fs::OpenOptions::new().write(true).create_new(true).mode(0o600).open(path) {
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => return Err(error.into()),
        created => drop(created),
    }
    rustix::fs::access(path, rustix::fs::Access::WRITE_OK).map_err(std::io::Error::from)?;
    let options = options(path).synchronous(SqliteSynchronous::Normal).pragma("wal_autocheckpoint", "200");
    let mut connection = options.connect().await?;
    if format_of(&mut connection).await? < MIGRATIONS.len() {
        // Changing the journal mode fails at once, without waiting, while another process does the same.
        let _turn = super::take_turn(&path.with_extension("lock"), BUSY_TIMEOUT).await?;
        let is_remote =
            rustix::fs::statfs(path).is_ok_and(|system| NETWORK_FILE_SYSTEMS.contains(&(system.f_type as u32)));
        if !is_remote {
            sqlx::query("PRAGMA journal_mode = WAL").execute(&mut connection).await?;
        }
        let mut transaction = connection.begin_with("BEGIN IMMEDIATE").await?;
        for migration in &MIGRATIONS[format_of(&mut transaction).await?..] {
            sqlx::query(*migration).execute(&mut *transaction).await?;
        }
        transaction.commit().await?;
    }
    Ok(connection)
}

pub async fn open_read_only(path: &Path) -> sqlx::Result<SqliteConnection> {
    let open = async |is_immutable| {
        let mut connection = options(path).read_only(true).immutable(is_immutable).connect().await?;
        format_of(&mut connection).await.map(|_| connection)
    };
    // SQLite needs both side files of a write-ahead log, and cannot create them here. It removes them
    // only once the database has all that they held.
    match open(false).await {
        Err(_) => open(true).await,
        opened => opened,
    }
}
