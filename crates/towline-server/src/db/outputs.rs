//! Which outputs and uploads the log store has.

use super::database::Database;
use super::statement::{Result, from_json, rows, sql, to_json};
use towline::internal::StoredOutput;

impl Database {
    /// An archive is never replaced by the failure to fetch it again.
    pub async fn put_output(&self, job: &str, output: &StoredOutput) -> Result<()> {
        let conflict = if output.problem.is_none() { "UPDATE SET parked = excluded.parked" } else { "NOTHING" };
        let text = format!("INSERT INTO outputs VALUES ($1, $2, $3, $4) ON CONFLICT (job, pod, number) DO {conflict}");
        sql!(text, job, &output.pod, i64::from(output.number), to_json(output)?).execute(&self.writer).await?;
        Ok(())
    }

    pub async fn outputs(&self, job: &str) -> Result<Vec<StoredOutput>> {
        let query = rows!("SELECT pod, number, parked FROM outputs WHERE job = $1 ORDER BY pod, number", job);
        let decode = |(pod, number, json): (String, i64, String)| {
            let problem = Some("the service's record of it is damaged".to_owned());
            from_json(&json).unwrap_or(StoredOutput { pod, index: None, number: number as u32, problem, sha256: None })
        };
        Ok(query.fetch_all(&self.reader).await?.into_iter().map(decode).collect())
    }

    pub async fn is_upload_used(&self, name: &str) -> Result<bool> {
        let query = sql!("SELECT 1 FROM jobs WHERE upload <> '' AND upload = $1 LIMIT 1", name);
        Ok(query.fetch_optional(&self.reader).await?.is_some())
    }
}
