//! The service, as its users and its operators meet it.

mod admission;
mod api;
mod commands;
mod damage;
mod databases;
mod files;
mod fixture;
mod limits;
mod other_cluster;
mod queue;
mod replicas;
mod security;
mod sqs;
mod stored_formats;
