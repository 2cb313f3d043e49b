//! What running jobs were seen to use.

use super::database::Database;
use super::statement::{Result, now, rows, sql, timestamp};
use crate::model::Sample;

impl Database {
    /// One for a job that has ended meanwhile is left out, so that none outlasts a purge.
    pub async fn add_sample(&self, job: &str, millicpus: u64, memory_bytes: u64) -> Result<()> {
        let text = "INSERT INTO samples SELECT id, $2, $3, $4 FROM jobs WHERE id = $1 AND phase = 'active'
                    ON CONFLICT DO NOTHING";
        let [millicpus, memory] = [millicpus, memory_bytes].map(|number| i64::try_from(number).unwrap_or(i64::MAX));
        sql!(text, job, now(), millicpus, memory).execute(&self.writer).await?;
        Ok(())
    }

    /// Oldest first.
    pub async fn samples(&self, job: &str) -> Result<Vec<Sample>> {
        let query = rows!("SELECT created, millicpus, memory FROM samples WHERE job = $1 ORDER BY created", job);
        let sample = |(created, millicpus, memory): (i64, i64, i64)| Sample {
            time: timestamp(created),
            cpus: millicpus as f64 / 1000.0,
            memory_bytes: memory as u64,
        };
        Ok(query.fetch_all(&self.reader).await?.into_iter().map(sample).collect())
    }
}
