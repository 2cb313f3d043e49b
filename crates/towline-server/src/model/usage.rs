//! What a job asked for, and what it was seen to use.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use towline::ResourceUse;
use utoipa::ToSchema;

/// Those of its main container.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Resources {
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu_request: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu_limit: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    memory_request_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    memory_limit_bytes: Option<u64>,
}

impl From<ResourceUse> for Resources {
    fn from(asked: ResourceUse) -> Self {
        let ResourceUse { cpu_request, cpu_limit, memory_request_bytes, memory_limit_bytes, .. } = asked;
        Self { cpu_request, cpu_limit, memory_request_bytes, memory_limit_bytes }
    }
}

/// In a job with several pods, each figure is the largest among those that were asked.
#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Sample {
    #[schema(value_type = String)]
    pub time: Timestamp,
    pub cpus: f64,
    pub memory_bytes: u64,
}
