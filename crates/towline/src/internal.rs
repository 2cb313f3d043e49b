//! The parts of the library that the `towline` command, the service and the Python package are built from.
//!
//! They have no stable interface, and change with any release.

// What a client and a service send each other.
pub use crate::wire::*;

// For the command.
pub use crate::model::LOCAL;
pub use crate::net::choose_tls_provider;
pub use crate::remote::{Tokens, enqueue};

// For the Python package.
pub use crate::per_process::PerProcess;
pub use crate::plan::NO_FILE;
pub use crate::store::{ClosedIndexes, close_indexes};

// For the service to plan and start jobs.
pub use crate::backend::{InspectJobs, StartJobs, Started};
pub use crate::direct::{Direct, connection as direct_connection};
pub use crate::kubernetes::Kubernetes;
pub use crate::model::JobName;
pub use crate::plan::{CallOptions, Plan, hide_secrets, runner};
pub use crate::settings::{Cluster as ClusterSettings, ServiceSettings};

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
