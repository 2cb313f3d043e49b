//! What a client and a service send each other. Both sides use these very types.
//!
//! A request refuses fields that it does not know, and a reply ignores them, so that a client can use a later
//! service. With the feature `openapi`, the doc comments here are the text of the service's OpenAPI document.
#![expect(missing_docs, reason = "a doc comment would change the OpenAPI document")]

mod clusters;
mod files;
mod identity;
mod inside;
mod jobs;
mod options;
mod problem;
#[cfg(feature = "openapi")]
mod schema;
mod stream;
mod submit;
mod tasks;
#[cfg(test)]
mod tests;

pub use clusters::ClusterStatus;
pub use files::{OutputList, SentFiles, UploadQuery, UploadReply};
pub use identity::{Identity, NewToken, Principal, Role, TokenRecord, TokenRequest};
pub use inside::{
    AgentQuery, ContainerInfo, ContainersQuery, LARGEST_SOCKET_MESSAGE, PortQuery, SOCKET_CHUNK, STDERR, STDOUT,
    SocketEnding, SocketOrder, WarmPodQuery, socket_config,
};
pub use jobs::{CancelQuery, DeleteQuery, FilterQuery, JobDetail, JobPage, JournalQuery, PageQuery, PruneRequest};

pub use problem::ProblemDocument;
#[cfg(feature = "openapi")]
pub use schema::JobSchema;
pub(crate) use stream::ReceivedMessage;
pub use stream::StreamMessage;
pub use submit::{DryRunMode, DryRunReply, SqsSubmission, SubmitQuery, SubmitReply, SubmitRequest, SubmitSummary};
pub use tasks::{TaskPage, TaskQuery};
