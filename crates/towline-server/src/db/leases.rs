//! Which replica holds which job.
//!
//! A replica renews one row, which keeps all its leases. Each change of holder raises the job's epoch, and
//! every write for the job names the epoch that it was made under, so a former holder can change nothing.

use super::database::Database;
use super::kept_pods::{IS_IDLE, places_taken};
use super::statement::{Result, now, rows, sql};
use sqlx::AnyConnection;
use std::time::Duration;

/// Taking over a few at a time spreads a dead replica's jobs over the others.
const TAKEN_AT_ONCE: i64 = 25;

#[derive(Debug, Clone, PartialEq)]
pub struct Lease {
    pub job: String,
    pub epoch: i64,
    pub namespace: String,
}

/// A job that a replica holds.
pub struct LeasedJob {
    pub lease: Lease,
    pub cluster: String,
    pub is_created: bool,
    pub is_stopping: bool,
}

/// What a cluster may be given.
pub struct Capacity<'a> {
    pub cluster: &'a str,
    /// The targets that it answers to.
    pub targets: Vec<&'a str>,
    pub cap: i64,
    pub namespace_cap: &'a (dyn Fn(&str) -> i64 + Sync),
}

/// The number of the job that is next for a cluster. It reads only the first job of each of the
/// cluster's own queues, so the length of the queue does not matter.
async fn next_for(connection: &mut AnyConnection, capacity: &Capacity<'_>) -> Result<Option<i64>> {
    let counts = format!("SELECT namespace, count(*) FROM {} WHERE cluster = $1 GROUP BY 1", places_taken());
    let active: Vec<(String, i64)> = rows!(counts, capacity.cluster).fetch_all(&mut *connection).await?;
    if active.iter().map(|(_, count)| count).sum::<i64>() >= capacity.cap {
        return Ok(None);
    }
    let first_of_next_queue = "SELECT namespace, rank, seq FROM jobs WHERE phase = 'queued' AND target = $1
                              AND namespace > $2 ORDER BY namespace, rank, seq LIMIT 1";
    let mut firsts: Vec<(i64, i64)> = Vec::new();
    for target in &capacity.targets {
        let mut previous = String::new();
        while let Some::<(String, i64, i64)>((namespace, rank, seq)) =
            rows!(first_of_next_queue, *target, &previous).fetch_optional(&mut *connection).await?
        {
            let used = active.iter().find(|(other, _)| *other == namespace).map_or(0, |(_, count)| *count);
            if used < (capacity.namespace_cap)(&namespace) {
                firsts.push((rank, seq));
            }
            previous = namespace;
        }
    }
    Ok(firsts.into_iter().min().map(|(_, seq)| seq))
}

/// The number of a warm run that one of the cluster's idle pods can take, and that pod's UID. It takes the pod's
/// place, so the caps do not hold it back. Of several pods, the one that was used last has the latest files.
async fn next_warm_run(connection: &mut AnyConnection, capacity: &Capacity<'_>) -> Result<Option<(i64, String)>> {
    let targets: Vec<_> = (0..capacity.targets.len()).map(|position| format!("${}", position + 2)).collect();
    let text = format!(
        "SELECT jobs.seq, kept_pods.uid FROM kept_pods CROSS JOIN jobs
         WHERE kept_pods.cluster = $1 AND {IS_IDLE} AND jobs.phase = 'queued' AND jobs.warm <> ''
         AND jobs.warm = kept_pods.digest AND jobs.target || '' IN ({})
         ORDER BY jobs.rank, jobs.seq, kept_pods.used DESC LIMIT 1",
        targets.join(", ")
    );
    let query = capacity.targets.iter().fold(rows!(text, capacity.cluster), |query, target| query.bind(*target));
    query.fetch_optional(connection).await
}

/// The number of the job to take, and the UID of the warm pod that it gets, if any.
async fn next_claim(connection: &mut AnyConnection, capacity: &Capacity<'_>) -> Result<Option<(i64, Option<String>)>> {
    if let Some((seq, pod)) = next_warm_run(connection, capacity).await? {
        return Ok(Some((seq, Some(pod))));
    }
    Ok(next_for(connection, capacity).await?.map(|seq| (seq, None)))
}

impl Database {
    pub async fn renew_leases(&self, replica: &str, term: Duration) -> Result<()> {
        let text = format!(
            "INSERT INTO replicas VALUES ($1, {} + $2) ON CONFLICT (id) DO UPDATE SET expires = excluded.expires",
            self.clock()
        );
        sql!(text, replica, term.as_millis() as i64).execute(&self.writer).await?;
        Ok(())
    }

    /// Gives up a replica's leases; with none named, those of all.
    pub async fn release_leases(&self, replica: Option<&str>) -> Result<()> {
        let text = format!("DELETE FROM replicas WHERE $1 IN ('', id) OR expires < {}", self.clock());
        sql!(text, replica.unwrap_or_default()).execute(&self.writer).await?;
        Ok(())
    }

    /// The condition for a row whose holder is gone, while the replica `$1` is not.
    pub(super) fn is_abandoned(&self) -> String {
        let living = format!("(SELECT id FROM replicas WHERE expires > {})", self.clock());
        format!("holder NOT IN {living} AND $1 IN {living}")
    }

    /// Takes the next job that the caps allow.
    pub async fn claim(&self, replica: &str, capacity: &Capacity<'_>) -> Result<Option<Lease>> {
        // Most rounds find nothing, and need no lock for that.
        if next_claim(&mut *self.reader.begin().await?, capacity).await?.is_none() {
            return Ok(None);
        }
        let mut transaction = self.begin_exclusive().await?;
        let Some((seq, pod)) = next_claim(&mut transaction, capacity).await? else { return Ok(None) };
        let text = "UPDATE jobs SET phase = 'active', cluster = $2, holder = $3, epoch = epoch + 1
                    WHERE seq = $1 AND phase = 'queued' RETURNING id, epoch, namespace";
        let claimed: Option<(String, i64, String)> =
            rows!(text, seq, capacity.cluster, replica).fetch_all(&mut *transaction).await?.pop();
        if let (Some((job, ..)), Some(pod)) = (&claimed, pod) {
            let giving = sql!("UPDATE kept_pods SET job = $2, used = $3 WHERE uid = $1", pod, job, now());
            giving.execute(&mut *transaction).await?;
        }
        transaction.commit().await?;
        Ok(claimed.map(|(job, epoch, namespace)| Lease { job, epoch, namespace }))
    }

    /// Takes over some of a cluster's jobs whose holder is gone, and counts them.
    pub async fn take_over(&self, replica: &str, cluster: &str) -> Result<u64> {
        let abandoned = format!("phase = 'active' AND cluster = $2 AND {}", self.is_abandoned());
        let some = format!("SELECT seq FROM jobs WHERE {abandoned} LIMIT {TAKEN_AT_ONCE}");
        if sql!(some.clone(), replica, cluster).fetch_all(&self.reader).await?.is_empty() {
            return Ok(0);
        }
        let mut transaction = self.begin_exclusive().await?;
        let text = format!("UPDATE jobs SET holder = $1, epoch = epoch + 1 WHERE seq IN ({some}) AND {abandoned}");
        let taken = sql!(text, replica, cluster).execute(&mut *transaction).await?.rows_affected();
        transaction.commit().await?;
        Ok(taken)
    }

    pub async fn held_by(&self, replica: &str) -> Result<Vec<LeasedJob>> {
        let text = "SELECT id, epoch, namespace, cluster, uid, is_stopping FROM jobs
            WHERE phase = 'active' AND holder = $1";
        let rows: Vec<(String, i64, String, String, String, i64)> =
            rows!(text, replica).fetch_all(&self.reader).await?;
        let held = |(job, epoch, namespace, cluster, uid, is_stopping): (_, _, _, _, String, i64)| LeasedJob {
            lease: Lease { job, epoch, namespace },
            cluster,
            is_created: !uid.is_empty(),
            is_stopping: is_stopping != 0,
        };
        Ok(rows.into_iter().map(held).collect())
    }
}
