//! Which outputs and uploads the log store has.

use super::{Database, Result, decoded, encoded, rows, sql};
use towline::hosting::Parked;

impl Database {
    /// An archive is never replaced by the failure to fetch it again.
    pub async fn park(&self, job: &str, parked: &Parked) -> Result<()> {
        let conflict = if parked.problem.is_none() { "UPDATE SET parked = excluded.parked" } else { "NOTHING" };
        let text = format!("INSERT INTO outputs VALUES ($1, $2, $3, $4) ON CONFLICT (job, pod, number) DO {conflict}");
        sql!(text, job, &parked.pod, i64::from(parked.number), encoded(parked)?).execute(&self.writer).await.map(drop)
    }

    pub async fn parked(&self, job: &str) -> Result<Vec<Parked>> {
        let query = rows!("SELECT parked FROM outputs WHERE job = $1 ORDER BY pod, number", job);
        query.fetch_all(&self.reader).await?.into_iter().map(|(parked,): (String,)| decoded(&parked)).collect()
    }

    pub async fn is_upload_used(&self, name: &str) -> Result<bool> {
        let query = sql!("SELECT 1 FROM jobs WHERE upload <> '' AND upload = $1 LIMIT 1", name);
        Ok(query.fetch_optional(&self.reader).await?.is_some())
    }
}
