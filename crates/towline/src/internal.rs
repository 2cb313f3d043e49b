//! The parts of the library that the `towline` command, the service and the Python package are built from.
//!
//! They have no stable interface, and change with any release.

// What a client and a service send each other.
pub use crate::wire::*;

// For the command.
pub use crate::container::START_SHELL;
pub use crate::model::LOCAL;
pub use crate::net::choose_tls_provider;
pub use crate::remote::{Tokens, enqueue};

// For the Python package.
pub use crate::per_process::PerProcess;
pub use crate::plan::NO_FILE;
pub use crate::store::{ClosedIndexes, close_indexes};

// For the service to plan and start jobs.
pub use crate::backend::{InspectJobs, ObserveJobs, StartJobs, Started, StopJobs};
pub use crate::direct::{Direct, connection as direct_connection};
pub use crate::kubernetes::{Kubernetes, may_be_about_agent};
pub use crate::model::JobName;
pub use crate::plan::{AgentRequest, CallOptions, Plan, WarmHost, hide_secrets, runner};
pub use crate::settings::{Cluster as ClusterSettings, ServiceSettings};

// For the service to deal tasks, and to keep warm pods.
pub use crate::agent::SentFiles as WarmFiles;
pub use crate::backend::Dealer;
pub use crate::model::WARM_UID_PREFIX;
pub use crate::workers::{
    Claim, Commission, Confirmation, DealtConfig, Durability, ask_for_attempts, claim_host, describe_host, gone_notice,
    kept_notice, stopped_verdict,
};

// For the service to let its callers into jobs.
pub use crate::agent::{Channel, SessionError, status as agent_status};
pub use crate::container::{EnterJobs, RunningContainer, measure_all, start_process};

// For the service to store journals and files.
pub use crate::files::{SMALL_FILE, plain as describe_io_error, read_text};
pub use crate::follow::WriterState;
pub use crate::store::Origin;
pub use crate::store::frame::{Frame, Note};
pub use crate::store::scan::{Piece, piece_at, split as split_segment};
pub use crate::transfer::{InputArchive, OutputRequest, OutputStore, StoredOutput, TransferPlan};

// For the service's SQS queues and webhooks.
pub use crate::remote::{SqsMessage, SqsQueue};
pub use crate::sinks::Webhook;
