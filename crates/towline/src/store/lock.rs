//! Locks that make processes take turns.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

/// Waits for the lock on a file, which lasts until the file is dropped.
pub async fn lock_file(path: &Path, patience: Duration) -> io::Result<File> {
    let file = std::fs::OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(path)?;
    let locking = async {
        while let Err(std::fs::TryLockError::WouldBlock) = file.try_lock() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(patience, locking).await.map_err(|_| io::Error::other("another process keeps it locked"))?;
    Ok(file)
}
