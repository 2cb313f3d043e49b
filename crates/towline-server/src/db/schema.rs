//! The tables, and the steps from each format to the next.

use super::statement::{Result, rows, sql};
use sqlx::{Any, Transaction};

/// Entry N takes a database from format N to N + 1. Released entries never change.
const MIGRATIONS: [&str; 2] = [FORMAT_1, FORMAT_2];

const FORMAT_1: &str = "
    CREATE TABLE jobs (
        seq {serial},
        id TEXT NOT NULL UNIQUE,
        phase TEXT NOT NULL DEFAULT 'queued',
        target TEXT NOT NULL,
        cluster TEXT NOT NULL DEFAULT '',
        namespace TEXT NOT NULL,
        kind TEXT NOT NULL,
        name TEXT NOT NULL,
        has_fixed_name BIGINT NOT NULL,
        rank BIGINT NOT NULL,
        submitter TEXT NOT NULL,
        state TEXT NOT NULL DEFAULT 'queued',
        uid TEXT NOT NULL DEFAULT '',
        holder TEXT NOT NULL DEFAULT '',
        epoch BIGINT NOT NULL DEFAULT 0,
        is_stopping BIGINT NOT NULL DEFAULT 0,
        removal TEXT NOT NULL DEFAULT '',
        is_deleted BIGINT NOT NULL DEFAULT 0,
        stored BIGINT NOT NULL DEFAULT 0,
        created BIGINT NOT NULL,
        start_by BIGINT NOT NULL,
        ended BIGINT NOT NULL DEFAULT 0,
        upload TEXT NOT NULL,
        report TEXT NOT NULL,
        terms TEXT NOT NULL,
        payload {bytes}
    );
    CREATE INDEX jobs_queued ON jobs (target, namespace, rank, seq) WHERE phase = 'queued';
    CREATE INDEX jobs_active ON jobs (cluster, namespace) WHERE phase = 'active';
    CREATE INDEX jobs_ended ON jobs (ended) WHERE phase = 'ended';
    CREATE INDEX jobs_impatient ON jobs (start_by) WHERE phase = 'queued' AND start_by > 0;
    CREATE INDEX jobs_to_remove ON jobs (cluster) WHERE removal <> '';
    CREATE INDEX jobs_by_upload ON jobs (upload) WHERE upload <> '';
    CREATE INDEX jobs_by_name ON jobs (name, namespace);
    CREATE UNIQUE INDEX names_in_use ON jobs (name, namespace, kind, target)
        WHERE has_fixed_name = 1 AND phase <> 'ended';
    CREATE TABLE segments (
        job TEXT NOT NULL,
        start BIGINT NOT NULL,
        length BIGINT NOT NULL,
        epoch BIGINT NOT NULL,
        has_notes BIGINT NOT NULL,
        PRIMARY KEY (job, start)
    );
    CREATE TABLE outputs (
        job TEXT NOT NULL,
        pod TEXT NOT NULL,
        number BIGINT NOT NULL,
        parked TEXT NOT NULL,
        PRIMARY KEY (job, pod, number)
    );
    CREATE TABLE receipts (name TEXT PRIMARY KEY, digest TEXT NOT NULL, reply TEXT NOT NULL, created BIGINT NOT NULL);
    CREATE INDEX receipts_by_age ON receipts (created);
    CREATE TABLE replicas (id TEXT PRIMARY KEY, expires BIGINT NOT NULL);
    CREATE TABLE tokens (
        name TEXT PRIMARY KEY,
        hash TEXT NOT NULL UNIQUE,
        role TEXT NOT NULL,
        namespaces TEXT NOT NULL,
        created BIGINT NOT NULL,
        revoked BIGINT NOT NULL DEFAULT 0
    );
    CREATE TABLE templates (name TEXT PRIMARY KEY, body TEXT NOT NULL);
    CREATE TABLE webhooks (
        id TEXT PRIMARY KEY,
        namespace TEXT NOT NULL,
        holder TEXT NOT NULL DEFAULT '',
        sealed {bytes} NOT NULL
    );
    CREATE TABLE deliveries (seq {serial}, webhook TEXT NOT NULL, job TEXT NOT NULL, event TEXT NOT NULL);
    CREATE INDEX deliveries_by_webhook ON deliveries (webhook, seq);
";

const FORMAT_2: &str = "
    ALTER TABLE jobs ADD COLUMN warm TEXT NOT NULL DEFAULT '';
    CREATE INDEX jobs_for_warm_pods ON jobs (warm, rank, seq) WHERE phase = 'queued' AND warm <> '';
    CREATE TABLE kept_pods (
        uid TEXT PRIMARY KEY,
        name TEXT NOT NULL,
        cluster TEXT NOT NULL,
        namespace TEXT NOT NULL,
        submitter TEXT NOT NULL,
        digest TEXT NOT NULL,
        job TEXT NOT NULL,
        used BIGINT NOT NULL
    );
    CREATE TABLE entries (
        seq {serial},
        job TEXT NOT NULL,
        namespace TEXT NOT NULL,
        pod TEXT NOT NULL,
        caller TEXT NOT NULL,
        action TEXT NOT NULL,
        created BIGINT NOT NULL
    );
    CREATE INDEX entries_by_job ON entries (job, created);
    CREATE TABLE samples (
        job TEXT NOT NULL,
        created BIGINT NOT NULL,
        millicpus BIGINT NOT NULL,
        memory BIGINT NOT NULL,
        PRIMARY KEY (job, created)
    );
";

/// Brings the tables to the current format. `transaction` must keep other replicas from doing the same.
pub async fn migrate(mut transaction: Transaction<'_, Any>, is_postgres: bool) -> Result<()> {
    let (serial, bytes) = match is_postgres {
        true => ("BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY", "BYTEA"),
        false => ("INTEGER PRIMARY KEY AUTOINCREMENT", "BLOB"),
    };
    // `facts` holds the database's metadata.
    sql!("CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT NOT NULL)")
        .execute(&mut *transaction)
        .await?;
    sql!("INSERT INTO facts VALUES ('format', '0') ON CONFLICT DO NOTHING").execute(&mut *transaction).await?;
    let (format,): (String,) =
        rows!("SELECT value FROM facts WHERE name = 'format'").fetch_one(&mut *transaction).await?;
    let later = || std::io::Error::other(format!("it has format {format}, from a later version of Towline"));
    let applied: usize = format.parse().map_err(|_| later())?;
    for migration in MIGRATIONS.get(applied..).ok_or_else(later)? {
        let statements = migration.replace("{serial}", serial).replace("{bytes}", bytes);
        sqlx::raw_sql(sqlx::AssertSqlSafe(statements)).execute(&mut *transaction).await?;
    }
    sql!("UPDATE facts SET value = $1 WHERE name = 'format'", MIGRATIONS.len().to_string())
        .execute(&mut *transaction)
        .await?;
    transaction.commit().await
}
