//! One module for each command. None imports another.

pub mod attach;
pub mod cancel;
pub mod completions;
pub mod config;
pub mod cp;
pub mod delete;
pub mod doctor;
pub mod events;
pub mod exec;
pub mod fetch;
pub mod list;
pub mod logs;
pub mod man;
pub mod port_forward;
pub mod prune;
pub mod reference;
pub mod rerun;
pub mod run;
pub mod serve;
pub mod shell;
pub mod show;
pub mod submit;
pub mod supervise;
pub mod token;
pub mod top;
pub mod wait;
