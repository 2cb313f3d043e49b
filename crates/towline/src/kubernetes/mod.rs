//! The backend that runs jobs on a Kubernetes cluster.
//!
//! Each line imports only from the lines below it:
//!
//! ```text
//! backend.rs                                   puts the parts together
//! submit/  follow/  files/  inside/  query/    one purpose each
//! logs/  watch/                                streams that outlast outages
//! objects/                                     single reads and deletions, and the way to an agent
//! http/                                        requests, retries, kubeconfig, exec
//! ```

mod backend;
mod files;
mod follow;
mod http;
mod inside;
mod logs;
mod objects;
mod query;
mod submit;
mod watch;

pub use backend::Kubernetes;
pub use query::Load;
pub use submit::may_be_about_agent;
