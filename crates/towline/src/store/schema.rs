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
pub const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

/// Whether only this machine writes to the file system, as a write-ahead log requires. New network file systems
/// keep appearing, so it is the local ones that are listed.
#[cfg(target_os = "linux")]
fn is_local(system: &rustix::fs::StatFs) -> bool {
    const EXT: u32 = 0xef53;
    const XFS: u32 = 0x5846_5342;
    const BTRFS: u32 = 0x9123_683e;
    const ZFS: u32 = 0x2fc1_2fc1;
    const F2FS: u32 = 0xf2f5_2010;
    const TMPFS: u32 = 0x0102_1994;
    const OVERLAY: u32 = 0x794c_7630;
    [EXT, XFS, BTRFS, ZFS, F2FS, TMPFS, OVERLAY].contains(&(system.f_type as u32))
}

/// macOS and the BSDs tell a file system by its name.
#[cfg(not(target_os = "linux"))]
fn is_local(system: &rustix::fs::StatFs) -> bool {
    let name: Vec<u8> = system.f_fstypename.iter().map(|letter| *letter as u8).take_while(|byte| *byte != 0).collect();
    matches!(name.as_slice(), b"apfs" | b"hfs" | b"ufs" | b"zfs" | b"tmpfs")
}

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
    let folder = path.parent().unwrap_or(path);
    open_with(path, rustix::fs::statfs(folder).is_ok_and(|system| is_local(&system))).await
}

async fn open_with(path: &Path, allows_write_ahead_log: bool) -> sqlx::Result<SqliteConnection> {
    // SQLite gives its side files the mode of this one. Closing a file drops all of a process's locks
    // on it, so one that exists is left alone.
    match std::fs::OpenOptions::new().write(true).create_new(true).mode(0o600).open(path) {
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => return Err(error.into()),
        created => drop(created),
    }
    rustix::fs::access(path, rustix::fs::Access::WRITE_OK).map_err(std::io::Error::from)?;
    let options = options(path).synchronous(SqliteSynchronous::Normal).pragma("wal_autocheckpoint", "200");
    let mut connection = options.connect().await?;
    // A store may have been moved here with its log. While another process has it open, the change must wait.
    if !allows_write_ahead_log
        && let Err(error) = sqlx::query("PRAGMA journal_mode = DELETE").execute(&mut connection).await
    {
        tracing::debug!("the index keeps its write-ahead log for now: {error}");
    }
    if format_of(&mut connection).await? < MIGRATIONS.len() {
        // Changing the journal mode fails at once, without waiting, while another process does the same.
        let _turn = super::lock::lock_file(&path.with_extension("lock"), BUSY_TIMEOUT).await?;
        if allows_write_ahead_log {
            sqlx::query("PRAGMA journal_mode = WAL").execute(&mut connection).await?;
        }
        let mut transaction = connection.begin_with("BEGIN IMMEDIATE").await?;
        let format = format_of(&mut transaction).await?;
        for migration in &MIGRATIONS[format..] {
            sqlx::query(*migration).execute(&mut *transaction).await?;
        }
        // In the same transaction, so that a rebuild which is cut short is done again.
        if format == 0 {
            Box::pin(super::rebuild::fill(&mut transaction, path.parent().unwrap_or(path))).await?;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_index_loses_its_write_ahead_log_where_none_is_allowed() {
        let folder = tempfile::tempdir().unwrap();
        for (name, is_allowed, expected) in
            [("new", false, "delete"), ("moved", true, "wal"), ("moved", false, "delete")]
        {
            let mut connection = open_with(&folder.path().join(name), is_allowed).await.unwrap();
            let mode: String = sqlx::query_scalar("PRAGMA journal_mode").fetch_one(&mut connection).await.unwrap();
            assert_eq!(mode, expected);
            connection.close().await.unwrap();
        }
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn only_known_file_systems_count_as_local() {
        let mut system = rustix::fs::statfs(".").unwrap();
        // ext4, then NFS, Lustre, BeeGFS, FUSE and 9p.
        for magic in [0xef53, 0x6969, 0x0bd0_0bd0, 0x1983_0326, 0x6573_5546, 0x0102_1997] {
            system.f_type = magic;
            assert_eq!(is_local(&system), magic == 0xef53);
        }
    }
}
