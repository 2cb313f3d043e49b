//! The `towline` command: flags in, text and an exit code out. All else is the `towline` library.
//!
//! Use it as a program; this crate has no stable interface.

// Each group of modules imports only from the groups below it.
mod app;

mod commands;

mod follow;
mod launch;
mod session;
mod streams;
mod targets;

mod args;
mod console;

mod exit;
mod format;
mod logging;
mod lookup;
mod runtime;
mod signals;
mod terminal;

pub use app::main;
