//! A job's output from whichever source has it: the cluster, the store, or the cluster's archive.

use super::filter::Filter;
use super::service::{Archived, Found};
use super::{Client, Follow, JobHandle, Update, Updates};
use crate::error::{Error, ErrorKind, Result};
use futures::StreamExt;
use tokio::sync::mpsc::Sender;
use towline_core::status::Notice;

impl Client {
    /// Like [`JobHandle::updates`] for the job with this name. If neither the cluster nor the store has
    /// its output, that is read from CloudWatch Logs, where the cluster's settings name a log group.
    pub fn logs(&self, name: &str, follow: Follow) -> Updates {
        let (client, name) = (self.clone(), name.to_owned());
        Updates::from_pump(|sender| async move {
            if let Err(error) = client.pump_logs(&name, &follow, &sender).await {
                sender.send(Err(error)).await.ok();
            }
        })
    }

    async fn pump_logs(&self, name: &str, follow: &Follow, sender: &Sender<Result<Update>>) -> Result<()> {
        let (mut held, mut job) = (Vec::new(), None);
        let failure = match self.service.find(name).await {
            Err(error) if error.kind() == ErrorKind::Invalid => return Err(error),
            Err(error) => Some(error),
            Ok(found) => {
                job = Some(found.job.clone());
                let relayed = self.relay(found, follow, sender, &mut held).await;
                if held.is_empty() && relayed.is_ok() {
                    return Ok(());
                }
                relayed.err()
            }
        };
        let Some(Archived { source, output }) = self.service.archived(name, job.as_ref(), follow).await else {
            send_all(sender, held).await;
            return failure.map_or(Ok(()), Err);
        };
        let cause = match output {
            Ok(output) if output.is_empty() => "it has no lines of the job in the time searched".to_owned(),
            Err(cause) => cause,
            Ok(output) => {
                let mut filter = Filter::new(follow);
                let mut updates =
                    vec![Update::Notice(Notice::info(format!("the job's pods are gone, so this is from {source}")))];
                updates.extend(output.into_iter().filter_map(|output| filter.output(output)).map(Update::Output));
                updates.extend(filter.release_tail());
                send_all(sender, updates).await;
                return Ok(());
            }
        };
        let cluster = failure.map_or("the job's pods are gone".to_owned(), |error| {
            error.to_string().replace(", and none in the store", "")
        });
        let message = format!(
            "no source has the output of {name}\n  the cluster: {cluster}\n  the store: nothing here has read it\n  {source}: {cause}"
        );
        Err(Error::new(ErrorKind::NotFound, message)
            .with_hint("CloudWatch can lag by minutes, and is searched 24 hours back unless --since says otherwise"))
    }

    /// Passes the job's updates on. If gaps are all that it has, they end up in `held`.
    async fn relay(
        &self,
        found: Found,
        follow: &Follow,
        sender: &Sender<Result<Update>>,
        held: &mut Vec<Update>,
    ) -> Result<()> {
        let origin = match found.is_history {
            true => Some(format!("job {} has been deleted, so this is from the store", found.job.name)),
            false => self.service.source_of_output(&found.job).map(|source| format!("this is from {source}")),
        };
        let mut source = origin.map(|message| Update::Notice(Notice::info(message)));
        let mut updates = JobHandle::found(self, found).updates(follow.clone());
        // With a `tail` of 0 no line is expected, so none is missed.
        let mut has_output = follow.tail == Some(0);
        while let Some(update) = updates.next().await.transpose()? {
            has_output |= matches!(update, Update::Output(_));
            if !has_output
                && (matches!(update, Update::Gap(_)) || (!held.is_empty() && matches!(update, Update::Finished(_))))
            {
                held.extend(source.take().into_iter().chain([update]));
            } else {
                let before =
                    if has_output { source.take().into_iter().chain(held.drain(..)).collect() } else { Vec::new() };
                send_all(sender, before.into_iter().chain([update])).await;
            }
        }
        send_all(sender, source).await;
        Ok(())
    }
}

async fn send_all(sender: &Sender<Result<Update>>, updates: impl IntoIterator<Item = Update>) {
    for update in updates {
        sender.send(Ok(update)).await.ok();
    }
}
