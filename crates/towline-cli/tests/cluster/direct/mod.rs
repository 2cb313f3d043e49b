//! The command working on a cluster itself, with no service.

mod access;
mod admission;
mod agent;
mod agent_delivery;
mod agent_faults;
mod arrays;
mod cloudwatch;
mod commands;
mod connection;
mod doctor;
mod files;
mod history;
mod injected;
mod kubeconfigs;
mod kubectl_parity;
mod manifests;
mod options;
mod other_cluster;
mod outcomes;
mod output;
mod ownership;
mod recovery;
mod waiting;
mod warm;
mod worker_faults;
mod workers;
