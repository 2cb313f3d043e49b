//! The files that jobs are sent, and the outputs that they leave.

use crate::transfer::StoredOutput;
use serde::{Deserialize, Serialize};
use towline_core::syntax::paths::JobPath;

/// What `--send` packed.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SentFiles {
    /// Where each `--send` goes.
    pub paths: Vec<JobPath>,
    /// A digest of the names, modes and contents.
    pub digest: String,
    /// The archive in base64, if it is small enough for a Secret.
    pub archive: Option<String>,
    /// Otherwise, the id that its upload was given.
    pub upload: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct UploadQuery {
    /// Keep nothing, and only say whether an upload of this many bytes would be taken.
    pub check: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Uploaded))]
pub struct UploadReply {
    /// What the same token's submission names it by, as `files.upload`.
    pub upload: String,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Outputs))]
pub struct OutputList {
    /// The job's `fetch` options.
    pub fetch: Vec<String>,
    /// The seconds of its `sync` option.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sync: Option<u64>,
    /// For each `pod` and each `number` among those, an archive or a `problem`.
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<Object>))]
    pub outputs: Vec<StoredOutput>,
}
