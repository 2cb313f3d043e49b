//! `towline top`.

use crate::console::table::{Table, or_empty};
use crate::console::usage;
use crate::session::Session;
use crate::{exit, lookup};
use clap::Args;
use futures::StreamExt;
use towline::{Error, ListOptions, ResourceUse, State};

const JOBS_AT_ONCE: usize = 8;

#[derive(Debug, Args)]
pub struct Top {
    /// NAME, job/NAME, pod/NAME or cronjob/NAME. The default is all running jobs
    name: Option<String>,
}

impl Top {
    pub async fn execute(self, session: &Session) -> Result<i32, Error> {
        let console = &session.console;
        let client = session.client().await?;
        let jobs = match &self.name {
            Some(name) => vec![lookup::named(&client, name).await?],
            None => {
                let running = client.list(ListOptions::default().state(State::Running)).await?;
                running.iter().map(|status| client.handle(status)).collect()
            }
        };
        let mut answers = futures::stream::iter(&jobs).map(|job| job.resource_use()).buffered(JOBS_AT_ONCE);
        let mut pods = Vec::new();
        let mut code = exit::SUCCESS;
        while let Some(answer) = answers.next().await {
            match answer {
                Ok(more) => pods.extend(more),
                Err(error) => {
                    console.error(&error);
                    code = exit::of_command_error(&error);
                }
            }
        }
        if console.is_structured() {
            console.print_items(&pods);
        } else if !pods.is_empty() {
            console.print(table(&pods));
        } else if code == exit::SUCCESS {
            console.info("nothing is running");
        }
        if pods.iter().any(|pod| pod.memory_bytes.is_none()) {
            console.info("a pod that has no agent is not measured");
        }
        Ok(code)
    }
}

fn table(pods: &[ResourceUse]) -> String {
    let mut table = Table::with_heading(&["POD", "CPU", "REQUEST", "LIMIT", "MEMORY", "PEAK", "REQUEST", "LIMIT"]);
    for pod in pods {
        let cpus =
            [pod.cpus, pod.cpu_request, pod.cpu_limit].map(|cpus| or_empty(cpus.map(|cpus| format!("{cpus:.2}"))));
        let memory = [pod.memory_bytes, pod.peak_memory_bytes, pod.memory_request_bytes, pod.memory_limit_bytes];
        let memory = memory.map(|bytes| or_empty(bytes.map(usage::memory)));
        table.add_row(&[std::slice::from_ref(&pod.pod), &cpus, &memory].concat());
    }
    table.render()
}
