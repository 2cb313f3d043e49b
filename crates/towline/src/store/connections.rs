//! Keeps track of this process's connections to indexes, so that it can fork with none open.
//!
//! SQLite remembers for each file which locks the process holds. A child would inherit that memory without the
//! locks, and so damage the index even through a new connection.

use crate::per_process::PerProcess;
use crate::task::lock;
use sqlx::{Connection, SqliteConnection};
use std::sync::{Arc, Weak};
use tokio::sync::{Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};

pub struct Open {
    pub connection: SqliteConnection,
    /// Tells the file from one that another process has put in its place.
    pub inode: Option<u64>,
}

/// It is empty after [`close_indexes`], until it is next used.
pub type Slot = Mutex<Option<Open>>;

static SLOTS: PerProcess<std::sync::Mutex<Vec<Weak<Slot>>>> = PerProcess::new(Default::default);
static USE: PerProcess<RwLock<()>> = PerProcess::new(Default::default);

/// What must be held to open or use a connection.
pub async fn permit() -> RwLockReadGuard<'static, ()> {
    USE.read().await
}

pub fn register(open: Open) -> Arc<Slot> {
    let slot = Arc::new(Mutex::new(Some(open)));
    let mut slots = lock(&SLOTS);
    slots.retain(|slot| slot.strong_count() > 0);
    slots.push(Arc::downgrade(&slot));
    slot
}

/// While it lives, whatever needs an index waits.
pub struct ClosedIndexes {
    _exclusive: RwLockWriteGuard<'static, ()>,
}

/// Closes every index that this process has open.
pub async fn close_indexes() -> ClosedIndexes {
    let exclusive = USE.write().await;
    let slots: Vec<_> = lock(&SLOTS).iter().filter_map(Weak::upgrade).collect();
    for slot in slots {
        if let Some(open) = slot.lock().await.take() {
            // This fails only if its thread has ended, which has closed it too.
            open.connection.close().await.ok();
        }
    }
    ClosedIndexes { _exclusive: exclusive }
}
