//! Reads a job's journal from the service, and after any break goes on from the last whole message.

use super::api::{Retry, ServiceApi, cause_of};
use super::service::Remote;
use crate::connection::{Entries, FollowJobs};
use crate::error::{Error, ErrorKind, Result};
use crate::model::{FollowScope, Logs};
use crate::store::frame::{Entry, Note};
use crate::wire::{JournalQuery, ReceivedMessage};
use async_trait::async_trait;
use bytes::{Buf, BytesMut};
use futures::StreamExt;
use reqwest::{Method, Response};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use towline_core::status::Standstill;
use towline_core::tracker::JobRef;

/// The service fills a silence every five seconds.
const SHORTEST_SILENCE: Duration = Duration::from_secs(12);
const RECONNECT_PAUSE: Duration = Duration::from_millis(200);
/// How often in a row a stream that is not followed may break at the same place.
const MOST_BREAKS: u32 = 25;

struct Reader {
    api: Arc<ServiceApi>,
    job: String,
    /// What the next connection asks for.
    query: JournalQuery,
    has_ended: bool,
    /// How often the stream has broken since it last moved on.
    breaks: u32,
    reply: Option<Response>,
    unread: BytesMut,
    ready: VecDeque<Entry>,
}

#[async_trait]
impl FollowJobs for Remote {
    async fn entries(&self, job: &JobRef, scope: FollowScope) -> Result<Entries> {
        let reader = Reader {
            api: self.api()?.clone(),
            job: job.id().to_owned(),
            query: JournalQuery { follow: scope.to_end, position: 0, quiet: scope.logs != Logs::Deliver },
            has_ended: false,
            breaks: 0,
            reply: None,
            unread: BytesMut::new(),
            ready: VecDeque::new(),
        };
        let step = |mut reader: Reader| async {
            let entry = reader.next().await?;
            Ok(entry.map(|entry| (entry, reader)))
        };
        Ok(futures::stream::try_unfold(reader, step).fuse().boxed())
    }
}

impl Reader {
    async fn next(&mut self) -> Result<Option<Entry>> {
        while !self.has_ended && self.ready.is_empty() {
            if !self.unpack()? {
                self.receive().await?;
            }
        }
        Ok(self.ready.pop_front())
    }

    async fn receive(&mut self) -> Result<()> {
        let Some(reply) = &mut self.reply else {
            let retry = if self.query.follow { Retry::Forever } else { Retry::Briefly };
            let request = || self.api.request(Method::GET, &["jobs", &self.job, "journal"], &self.query);
            self.reply = Some(self.api.send(retry, request).await?);
            return Ok(());
        };
        let cause = match tokio::time::timeout(self.api.timeouts.idle.max(SHORTEST_SILENCE), reply.chunk()).await {
            Ok(Ok(Some(chunk))) => {
                self.unread.extend_from_slice(&chunk);
                return Ok(());
            }
            Ok(Err(error)) => cause_of(error),
            Ok(Ok(None)) | Err(_) => "the stream stopped".to_owned(),
        };
        self.breaks += 1;
        if !self.query.follow && self.breaks > MOST_BREAKS {
            let message = format!("the service cannot send the rest of the job's output: {cause}");
            return Err(Error::new(ErrorKind::Unreachable, message).with_hint("the service's log has the cause"));
        }
        self.api.warn_of_outage(&cause);
        self.reply = None;
        self.unread.clear();
        tokio::time::sleep(RECONNECT_PAUSE).await;
        Ok(())
    }

    /// Takes in the next message, if all of it has come.
    fn unpack(&mut self) -> Result<bool> {
        let damaged = |_| Error::new(ErrorKind::Store, "the service sent a damaged part of the job's output");
        let Some(message) = ReceivedMessage::decode(&self.unread).map_err(damaged)? else { return Ok(false) };
        self.unread.advance(message.length);
        match message.position {
            Some(position) if position == self.query.position => {}
            Some(position) => {
                self.query.position = position;
                self.breaks = 0;
            }
            None => self.has_ended = true,
        }
        for mut entry in message.frame.into_entries() {
            // The service removes a job that can never start, and then says so.
            if let Entry::Note(Note::Report(report)) = &mut entry
                && matches!(report.standstill, Some(Standstill::CannotStart(_)))
            {
                report.standstill = None;
            }
            self.ready.push_back(entry);
        }
        Ok(true)
    }
}
