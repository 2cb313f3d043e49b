//! `towline attach`.

use super::stream::{self, LineFlags, Show, SinkFlags, WaitFlags};
use crate::session::Session;
use clap::Args;

#[derive(Debug, Args)]
pub struct Attach {
    /// NAME, job/NAME, pod/NAME or cronjob/NAME
    name: String,
    /// With `stop`, exit as the main container did without waiting for the others, which are left running
    #[arg(long, value_name = "ACTION", value_parser = ["wait", "stop"])]
    sidecars: Option<String>,
    #[command(flatten)]
    lines: LineFlags,
    #[command(flatten)]
    wait: WaitFlags,
    #[command(flatten)]
    sinks: SinkFlags,
}

impl Attach {
    pub async fn execute(self, session: &Session) -> i32 {
        let finding = async {
            let client = session.client().await?;
            Ok((self.sinks.follow(&client)?, [session.find(&client, &self.name).await?]))
        };
        let begun = self.wait.begin(session, Some(&self.name), Show::Everything, finding).await;
        let ((follow, jobs), result_file) = match begun {
            Ok(begun) => begun,
            Err(code) => return code,
        };
        let followed = stream::follow(
            session,
            &jobs,
            &self.wait.follow(follow.until_main_ends(self.sidecars.as_deref() == Some("stop"))),
            self.lines,
            Show::Everything,
        )
        .await;
        stream::conclude(session, &jobs, followed, Show::Everything, result_file)
    }
}
