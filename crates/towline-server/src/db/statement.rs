//! What every statement is written with.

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

pub(super) use {rows, sql};

/// The time as the tables have it.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// That time, `age` ago.
pub fn ago(age: Duration) -> i64 {
    now().saturating_sub(age.as_millis() as i64)
}

pub fn from_json<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| sqlx::Error::Decode(error.into()))
}

pub fn to_json(value: &impl serde::Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|error| sqlx::Error::Encode(error.into()))
}

pub fn timestamp(milliseconds: i64) -> jiff::Timestamp {
    jiff::Timestamp::from_millisecond(milliseconds).unwrap_or_default()
}
