//! What a service keeps of a plan, to add the agent once it knows the job's cluster.

use super::Plan;
use crate::error::Result;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use towline_core::JobSpec;
use towline_core::job_files::{ArchiveInfo, TaskTable};
use towline_core::option::Property;
use towline_core::render::WarmPod;
use towline_core::spec::{overlay, select};

/// The names of its fields are stored.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentRequest {
    options: JobSpec,
    shows_terminal: bool,
    sent: Option<ArchiveInfo>,
    /// Whether the job's Secret has those files, and whether it has a table of tasks.
    has_inline_files: bool,
    has_table: bool,
    pub warm: Option<WarmPod>,
}

impl Plan {
    pub fn agent_request(&self) -> AgentRequest {
        let files = &self.context.files;
        AgentRequest {
            options: select(&self.spec, |option| option.has(Property::ShapesAgent)),
            shows_terminal: self.call.shows_terminal,
            sent: files.sent.clone(),
            has_inline_files: !files.is_streamed(),
            has_table: files.table.is_some(),
            warm: self.context.warm.clone(),
        }
    }

    /// Makes this plan add the agent as the one that the request is from would have. It renders nothing after that.
    pub fn take_agent_request(&mut self, request: AgentRequest) -> Result<()> {
        self.edit_spec(|spec| *spec = overlay(spec.clone(), request.options))?;
        self.call.shows_terminal = request.shows_terminal;
        self.context.warm = request.warm;
        // The agent is told only which keys the Secret has, so their contents are not needed.
        let in_secret = || Arc::from([]);
        let inline = request.has_inline_files.then(in_secret);
        self.context.files.sent = request.sent.map(|sent| ArchiveInfo { inline, ..sent });
        let table = TaskTable { packed: Some(in_secret()), ..TaskTable::default() };
        self.context.files.table = request.has_table.then_some(table);
        Ok(())
    }
}
