//! Embeds `towline-agent`, the static program that Towline runs as a container's first process. Its source is in
//! `src/program`. Use the `towline` crate: this one has no stable interface.

#![no_std]

/// The agent for one architecture.
pub struct Program {
    /// As the label `kubernetes.io/arch` has it.
    pub architecture: &'static str,
    /// The executable, for Linux.
    pub bytes: &'static [u8],
}

/// One for each architecture that Rust had a Linux target for when this was built.
pub static PROGRAMS: &[Program] = include!(concat!(env!("OUT_DIR"), "/programs.rs"));
