//! Each case runs on SQLite, and with the feature `postgres-tests` also on PostgreSQL.

mod cases;
#[cfg(feature = "postgres-tests")]
mod postgres;
mod sqlite;
