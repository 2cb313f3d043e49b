//! The service, as its users and its operators meet it.

mod admission;
mod api;
mod commands;
mod damage;
mod databases;
mod debugging;
mod entering;
mod everyday;
mod files;
mod fixture;
mod inside;
mod limits;
mod other_cluster;
mod queue;
mod replicas;
mod security;
mod sqs;
mod stored_formats;
mod warm;
mod workers;
