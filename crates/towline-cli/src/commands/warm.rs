//! `towline warm`.

use crate::console::Console;
use crate::console::table::{Table, or_empty};
use crate::console::time::age;
use crate::exit;
use crate::session::Session;
use clap::{Args, Subcommand};
use futures::future::join_all;
use std::time::Duration;
use towline::{Client, Error, WarmPod};
use towline_core::syntax::duration;

#[derive(Debug, Args)]
pub struct Warm {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// List your warm pods in the namespace
    List,
    /// End warm pods, with any runs that are in them
    Stop {
        /// As `warm list` shows them. The default is all of yours in the namespace
        #[arg(value_name = "NAME")]
        names: Vec<String>,
    },
}

impl Warm {
    pub async fn execute(self, session: &Session) -> Result<i32, Error> {
        let console = &session.console;
        let client = session.client().await?;
        let pods = match &self.action {
            Action::List => client.warm_pods().await?,
            Action::Stop { names } => client.named_warm_pods(names).await?,
        };
        match self.action {
            Action::Stop { .. } if !pods.is_empty() => return Ok(stop(&client, console, &pods).await),
            _ if console.is_structured() => console.print_items(&pods),
            _ if pods.is_empty() => console.info("you have no warm pods in this namespace"),
            _ => console.print(table(&pods)),
        }
        Ok(exit::SUCCESS)
    }
}

async fn stop(client: &Client, console: &Console, pods: &[WarmPod]) -> i32 {
    let mut code = exit::SUCCESS;
    let mut stopped = Vec::new();
    for (pod, result) in pods.iter().zip(join_all(pods.iter().map(|pod| client.stop_warm_pod(pod))).await) {
        match result {
            Ok(()) => {
                console.info(format!("stopped warm pod {}", pod.name));
                stopped.push(pod);
            }
            Err(error) => {
                console.error(&error);
                code = exit::of_command_error(&error);
            }
        }
    }
    if console.is_structured() {
        console.print_items(&stopped);
    }
    code
}

fn table(pods: &[WarmPod]) -> String {
    let mut table = Table::with_heading(&["NAME", "STATE", "JOB", "AGE", "ENDS-IN", "IMAGE"]);
    for pod in pods {
        let ends_in = pod.ends_in_seconds.map(|seconds| duration::brief(Duration::from_secs(seconds)));
        let [job, ends_in] = [pod.job.clone(), ends_in].map(or_empty);
        table.add_row(&[&pod.name, &pod.state, &job, &age(Some(pod.created_at)), &ends_in, &pod.image]);
    }
    table.render()
}
