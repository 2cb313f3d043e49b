//! Finding, reading, stopping and removing jobs.

use serde::{Deserialize, Serialize};
use towline_core::status::{JobStatus, Verdict};

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(default, rename_all = "camelCase")]
pub struct FilterQuery {
    /// Without it, all that the token may see.
    pub namespace: Option<String>,
    /// A cluster or a region.
    pub cluster: Option<String>,
    /// States, with commas between.
    pub state: Option<String>,
    /// Labels, as `kubectl -l` reads them.
    pub selector: Option<String>,
    pub name: Option<String>,
    /// Any part of a name, in any letter case.
    pub search: Option<String>,
    /// Job or Pod.
    pub kind: Option<String>,
    pub submitter: Option<String>,
    /// Only jobs that were submitted at least this long ago, such as 3d.
    pub older_than: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(default)]
pub struct PageQuery {
    /// Add the jobs that were deleted.
    pub history: bool,
    #[cfg_attr(feature = "openapi", param(minimum = 1, maximum = 1000))]
    pub limit: Option<u32>,
    /// The `next` of the page before.
    pub cursor: Option<i64>,
}

impl PageQuery {
    pub const MAX_LIMIT: u32 = 1000;
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Page))]
pub struct JobPage {
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<super::schema::JobSchema>))]
    pub jobs: Vec<JobStatus>,
    /// The ids of those that have been deleted from their cluster.
    pub deleted: Vec<String>,
    /// The cursor of the next page, if there may be one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<i64>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JobDetail {
    #[serde(flatten)]
    pub status: JobStatus,
    /// How the main container ended, while another holds the job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub main_result: Option<Verdict>,
}

#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(default, deny_unknown_fields)]
pub struct JournalQuery {
    /// Go on until the job ends.
    pub follow: bool,
    /// The position of the last message that was read.
    pub position: u64,
    /// Leave the output out.
    pub quiet: bool,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct CancelQuery {
    /// Whether to wait some seconds for the job's end; the default is true.
    pub wait: Option<bool>,
}

#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(default, rename_all = "camelCase")]
pub struct DeleteQuery {
    /// Also remove the record and the output.
    pub purge: bool,
    /// Change nothing.
    pub dry_run: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Pruning))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct PruneRequest {
    /// Forget the jobs that ended this long ago, such as 3d. The default is `keep-for`.
    pub older_than: Option<String>,
    /// Then forget the oldest until the output of the rest fits.
    pub max_bytes: Option<u64>,
    pub dry_run: bool,
}
