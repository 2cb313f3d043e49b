//! The pods that outlast their jobs. Each takes one place under the caps: its job's while that is active, and else
//! one of its own.

use super::database::Database;
use super::statement::{Result, now, rows, sql};
use crate::model::KeptPod;

/// The condition for a row whose job is not active.
pub(super) const IS_IDLE: &str =
    "NOT EXISTS (SELECT 1 FROM jobs AS own WHERE own.id = kept_pods.job AND own.phase = 'active')";
const SELECT: &str = "SELECT uid, name, cluster, namespace, submitter, digest, job FROM kept_pods";

type Row = (String, String, String, String, String, String, String);

fn kept_pods(rows: Vec<Row>) -> Vec<KeptPod> {
    let pod = |(uid, name, cluster, namespace, submitter, digest, job)| KeptPod {
        uid,
        name,
        cluster,
        namespace,
        submitter,
        digest,
        job,
    };
    rows.into_iter().map(pod).collect()
}

/// A table with the cluster and the namespace of each place that is taken.
pub(super) fn places_taken() -> String {
    format!(
        "(SELECT cluster, namespace FROM jobs WHERE phase = 'active'
          UNION ALL SELECT cluster, namespace FROM kept_pods WHERE {IS_IDLE}) AS places"
    )
}

impl Database {
    pub async fn add_kept_pod(&self, pod: &KeptPod) -> Result<()> {
        let KeptPod { uid, name, cluster, namespace, submitter, digest, job } = pod;
        let text = "INSERT INTO kept_pods VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING";
        sql!(text, uid, name, cluster, namespace, submitter, digest, job, now()).execute(&self.writer).await?;
        Ok(())
    }

    pub async fn forget_kept_pod(&self, uid: &str) -> Result<()> {
        sql!("DELETE FROM kept_pods WHERE uid = $1", uid).execute(&self.writer).await?;
        Ok(())
    }

    /// The one that this job was given on a cluster.
    pub async fn kept_pod_of(&self, job: &str, cluster: &str) -> Result<Option<KeptPod>> {
        let query = rows!(format!("{SELECT} WHERE job = $1 AND cluster = $2 ORDER BY used"), job, cluster);
        Ok(kept_pods(query.fetch_all(&self.reader).await?).pop())
    }

    /// A submitter's warm pods in a namespace.
    pub async fn warm_pods(&self, submitter: &str, namespace: &str) -> Result<Vec<KeptPod>> {
        let query =
            rows!(format!("{SELECT} WHERE submitter = $1 AND namespace = $2 AND digest <> ''"), submitter, namespace);
        Ok(kept_pods(query.fetch_all(&self.reader).await?))
    }

    /// Those of a cluster that no active job has, by namespace.
    pub async fn idle_pods(&self, cluster: &str) -> Result<Vec<KeptPod>> {
        let query = rows!(format!("{SELECT} WHERE cluster = $1 AND {IS_IDLE} ORDER BY namespace"), cluster);
        Ok(kept_pods(query.fetch_all(&self.reader).await?))
    }
}
