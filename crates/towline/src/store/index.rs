//! The connection to the index. One that turns out to be damaged is set aside and rebuilt.

use super::connections::{self, Open, Slot};
use super::lock::lock_file;
use super::rebuild::DAMAGED_INDEX;
use super::{schema, space};
use crate::files::plain;
use crate::notices::Notices;
use sqlx::query::QueryAs;
use sqlx::sqlite::{SqliteArguments, SqliteRow};
use sqlx::{FromRow, Sqlite};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Where a damaged index stays, until the next one takes its place.
const REPLACED_INDEX: &str = "index.db.old";

pub type Query<'q, Row> = QueryAs<'q, Sqlite, Row, SqliteArguments>;

pub struct Index {
    folder: PathBuf,
    is_writable: bool,
    open: Arc<Slot>,
    notices: Notices,
}

pub fn describe(error: &sqlx::Error) -> String {
    match error {
        sqlx::Error::Io(error) => plain(error),
        sqlx::Error::Database(error) => error.message().to_owned(),
        other => other.to_string(),
    }
}

fn primary_code(error: &sqlx::Error) -> Option<u32> {
    Some(error.as_database_error()?.code()?.parse::<u32>().ok()? & 0xff)
}

fn is_damage(error: &sqlx::Error) -> bool {
    // The statements are fixed, so a plain error means that the schema is not the one that was written.
    const ERROR: u32 = 1;
    const CORRUPT: u32 = 11;
    const NOT_A_DATABASE: u32 = 26;
    matches!(error, sqlx::Error::ColumnDecode { .. })
        || matches!(primary_code(error), Some(ERROR | CORRUPT | NOT_A_DATABASE))
}

pub fn is_lack_of_room(error: &sqlx::Error) -> bool {
    // SQLite calls it an I/O error if its shared memory cannot grow, or a quota is used up.
    const IO_ERROR: u32 = 10;
    const FULL: u32 = 13;
    match error {
        sqlx::Error::Io(error) => matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded),
        _ => matches!(primary_code(error), Some(IO_ERROR | FULL)),
    }
}

fn path_in(folder: &Path) -> PathBuf {
    folder.join("index.db")
}

fn inode_in(folder: &Path) -> Option<u64> {
    path_in(folder).metadata().ok().map(|file| file.ino())
}

/// Moves a database with its side files. It goes last, so that a new one never meets them.
fn rename_database(folder: &Path, from: &str, to: &str) -> io::Result<()> {
    for suffix in ["-wal", "-shm", "-journal", ""] {
        match std::fs::rename(folder.join(format!("{from}{suffix}")), folder.join(format!("{to}{suffix}"))) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            renamed => renamed?,
        }
    }
    Ok(())
}

impl Open {
    async fn new(folder: &Path) -> sqlx::Result<Self> {
        let connection = match schema::open(&path_in(folder)).await {
            Err(error) if is_lack_of_room(&error) && space::release(folder) => schema::open(&path_in(folder)).await?,
            opened => opened?,
        };
        Ok(Self { connection, inode: inode_in(folder) })
    }

    async fn repaired(folder: &Path, notices: &Notices) -> sqlx::Result<Self> {
        let inode = inode_in(folder);
        match Self::new(folder).await {
            Err(error) if is_damage(&error) => Self::replacing(folder, inode, &describe(&error), notices).await,
            opened => opened,
        }
    }

    async fn read_only(folder: &Path) -> sqlx::Result<Self> {
        Ok(Self { connection: schema::open_read_only(&path_in(folder)).await?, inode: None })
    }

    /// Sets the file with this inode aside, unless another process has, and opens its successor.
    async fn replacing(folder: &Path, inode: Option<u64>, cause: &str, notices: &Notices) -> sqlx::Result<Self> {
        let _turn = lock_file(&folder.join("rebuild.lock"), schema::BUSY_TIMEOUT).await?;
        if inode_in(folder) != inode {
            return Self::new(folder).await;
        }
        rename_database(folder, "index.db", DAMAGED_INDEX)?;
        let open = Self::new(folder).await?;
        rename_database(folder, DAMAGED_INDEX, REPLACED_INDEX)?;
        notices.warn(format!(
            "the store's index was damaged ({cause}), so it has been rebuilt from the journals; the old one is {}",
            folder.join(REPLACED_INDEX).display()
        ));
        Ok(open)
    }
}

impl Index {
    pub async fn open(folder: &Path, notices: &Notices) -> sqlx::Result<Self> {
        let _permit = connections::permit().await;
        let open = connections::register(Open::repaired(folder, notices).await?);
        space::reserve(folder);
        Ok(Self { folder: folder.to_owned(), is_writable: true, open, notices: notices.clone() })
    }

    pub async fn open_read_only(folder: &Path, notices: &Notices) -> sqlx::Result<Self> {
        let _permit = connections::permit().await;
        let open = connections::register(Open::read_only(folder).await?);
        Ok(Self { folder: folder.to_owned(), is_writable: false, open, notices: notices.clone() })
    }

    /// Opens it again if it was closed, or if another file has taken its place.
    async fn current<'a>(&self, slot: &'a mut Option<Open>) -> sqlx::Result<&'a mut Open> {
        let is_replaced = |open: &Open| inode_in(&self.folder).is_some_and(|inode| Some(inode) != open.inode);
        let open = match slot.take() {
            Some(open) if !(self.is_writable && is_replaced(&open)) => open,
            _ if self.is_writable => Box::pin(Open::repaired(&self.folder, &self.notices)).await?,
            _ => Box::pin(Open::read_only(&self.folder)).await?,
        };
        Ok(slot.insert(open))
    }

    /// Runs a statement, and once more if it failed for damage or for lack of room that could be made.
    pub async fn fetch<'q, Row>(&self, query: impl Fn() -> Query<'q, Row>) -> sqlx::Result<Vec<Row>>
    where
        Row: for<'row> FromRow<'row, SqliteRow> + Send + Unpin,
    {
        let _permit = connections::permit().await;
        let mut slot = self.open.lock().await;
        let open = self.current(&mut slot).await?;
        let error = match query().fetch_all(&mut open.connection).await {
            Err(error) if self.is_writable => error,
            answer => return answer,
        };
        if is_damage(&error) {
            *open = Box::pin(Open::replacing(&self.folder, open.inode, &describe(&error), &self.notices)).await?;
        } else if !(is_lack_of_room(&error) && space::release(&self.folder)) {
            return Err(error);
        }
        query().fetch_all(&mut open.connection).await
    }

    /// Looks for damage that hides rows and causes no error. Says whether it has rebuilt the index.
    pub async fn repair(&self) -> bool {
        if !self.is_writable {
            return false;
        }
        let _permit = connections::permit().await;
        let mut slot = self.open.lock().await;
        let Ok(open) = self.current(&mut slot).await else { return false };
        match sqlx::query_scalar::<_, String>("PRAGMA integrity_check(1)").fetch_one(&mut open.connection).await {
            Ok(finding) if finding != "ok" => {}
            Err(error) if is_damage(&error) => {}
            _ => return false,
        }
        let replacing = Open::replacing(&self.folder, open.inode, "it fails its integrity check", &self.notices);
        Box::pin(replacing).await.map(|successor| *open = successor).is_ok()
    }
}
