//! What Towline and its agent in the pod say to each other.
//!
//! Nothing here does I/O or reads a clock, and nothing needs the standard library. Use the `towline` crate: this
//! one has no stable interface.

#![cfg_attr(not(test), no_std)]

extern crate alloc;

pub mod archive;
mod endpoint;
mod frame;
pub mod launch;
mod message;
pub mod records;
mod report;
mod stream;
pub mod tasks;
pub mod work;

pub use endpoint::{Endpoint, HEARTBEAT_INTERVAL, Side};
pub use frame::{Decoder, Frame, LARGEST_REQUEST, ProtocolError, Stream};
pub use message::{Exit, Message, Refusal, Request, TerminalSize, UsageNow};
pub use report::{Problem, ProblemKind, Report};
