//! `towline port-forward`, which lasts until the job has no container left.

use crate::console::job::describe_forward;
use crate::exit;
use crate::lookup;
use crate::session::Session;
use clap::Args;
use serde_json::json;
use std::time::Duration;
use towline::{Error, ErrorKind};
use towline_core::syntax::values::Port;

const CHECK_INTERVAL: Duration = Duration::from_secs(3);

#[derive(Debug, Args)]
pub struct PortForward {
    /// NAME, job/NAME, pod/NAME or cronjob/NAME
    name: String,
    /// The job's port, and the one on loopback if that differs. A LOCAL of 0 is any that is free
    #[arg(value_name = "[LOCAL:]PORT", required = true)]
    ports: Vec<String>,
    /// The task, in an array. The default is the lowest that runs
    #[arg(long, value_name = "N")]
    index: Option<u32>,
}

impl PortForward {
    pub async fn execute(self, session: &Session) -> Result<i32, Error> {
        let console = &session.console;
        let ports = self.ports.iter().map(|text| Port::parse(text)).collect::<Result<Vec<_>, _>>()?;
        let job = lookup::named(&session.client().await?, &self.name).await?;
        let mut forwards = Vec::new();
        for Port { local, remote } in ports {
            if job.cluster() == towline::internal::LOCAL && local == remote {
                console.info(format!("a local job's port {local} is this machine's own, and needs no forwarding"));
            } else {
                forwards.push(job.forward_port(local, remote, self.index).await?);
            }
        }
        for forward in &forwards {
            console.info(describe_forward(forward));
            if console.is_structured() {
                console.print_item(
                    &json!({"job": job.name(), "localPort": forward.local_port(), "port": forward.job_port()}),
                );
            }
        }
        // Any other error is of a job that is between two pods or has several, or of an outage.
        while !job.container(self.index).await.is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            tokio::time::sleep(CHECK_INTERVAL).await;
        }
        console.info(format!("job {} has ended", job.name()));
        Ok(exit::SUCCESS)
    }
}
