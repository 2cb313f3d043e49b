//! Opens what a replica keeps its data in, and checks that the parts belong together.

use crate::crypto::{self, Crypto};
use crate::db::Database;
use crate::log_store::LogStore;
use crate::private_files::{create_private_folder, open_private_file};
use std::fs::File;
use std::io::Write;
use std::path::Path;
use towline::{Error, ErrorKind};

pub fn unusable(what: impl std::fmt::Display, cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Store, format!("{what} cannot be used: {cause}"))
}

pub fn database_error(cause: sqlx::Error) -> Error {
    let error = unusable("the database", &cause);
    if cause.to_string().contains("extra_float_digits") {
        return error.with_hint("add `ignore_startup_parameters = extra_float_digits` to pgbouncer.ini");
    }
    error
}

pub fn lock_folder(folder: &Path) -> Result<File, Error> {
    let lock = create_private_folder(folder).and_then(|()| open_private_file(&folder.join("lock")));
    let lock = lock.map_err(|error| unusable(folder.display(), error))?;
    lock.try_lock().map_err(|_| {
        unusable(folder.display(), "another service has it").with_hint("give each replica a --data-dir of its own")
    })?;
    Ok(lock)
}

pub async fn open_database(url: Option<&str>, folder: &Path) -> Result<Database, Error> {
    match url {
        Some(url) if url.starts_with("postgres://") || url.starts_with("postgresql://") => {
            Database::postgres(url).await.map_err(database_error)
        }
        // The text is not repeated, since it may hold a password.
        Some(_) => Err(Error::new(ErrorKind::Invalid, "--database takes a URL that starts with postgres://")
            .with_hint("leave it out for SQLite in --data-dir")),
        None => {
            let file = folder.join("service.db");
            open_private_file(&file).map_err(|error| unusable(file.display(), error))?;
            let database = Database::sqlite(&file).await.map_err(database_error)?;
            // The folder's lock shows that no other replica lives, so its leases need not run out first.
            database.release_leases(None).await.map_err(database_error)?;
            Ok(database)
        }
    }
}

fn read_or_create_key(file: &Path) -> std::io::Result<String> {
    let mut made = open_private_file(file)?;
    if made.metadata()?.len() == 0 {
        made.write_all(crypto::new_key().as_bytes())?;
        made.sync_all()?;
    }
    std::fs::read_to_string(file)
}

pub async fn open_crypto(given: Option<String>, folder: &Path, database: &Database) -> Result<Crypto, Error> {
    let file = folder.join("key");
    let key = given.map_or_else(|| read_or_create_key(&file), Ok).map_err(|error| unusable(file.display(), error))?;
    let crypto = Crypto::new(&key).ok_or_else(|| {
        Error::new(ErrorKind::Invalid, "the encryption key is not 32 bytes in base64")
            .with_hint("make one with: openssl rand -base64 32")
    })?;
    let fingerprint = crypto.digest("fingerprint");
    if database.metadata_or_insert("key", &fingerprint).await.map_err(database_error)? != fingerprint {
        return Err(unusable("the database", "it was set up with another encryption key")
            .with_hint("set TOWLINE_ENCRYPTION_KEY to that key; without it, the first replica made the file `key`"));
    }
    Ok(crypto)
}

pub async fn open_log_store(location: &str, service_id: &str, database: &Database) -> Result<LogStore, Error> {
    let failed = |cause: String| unusable(format_args!("the log store {location}"), cause);
    let log_store = LogStore::open(location).await.map_err(failed)?;
    // Replicas with log stores of their own would each lack the output that the others stored.
    let had_one = database.metadata("log-store").await.map_err(database_error)?.is_some();
    if had_one && !log_store.is_marked(service_id).await.map_err(|error| failed(error.to_string()))? {
        return Err(failed("this database's output is in another one".to_owned()).with_hint(format!(
            "give all replicas the same --log-store, or copy that one here; if it is lost, create services/{service_id} here"
        )));
    }
    log_store.mark(service_id).await.map_err(|error| failed(error.to_string()))?;
    database.metadata_or_insert("log-store", "marked").await.map_err(database_error)?;
    Ok(log_store)
}
