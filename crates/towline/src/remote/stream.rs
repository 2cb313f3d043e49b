//! Reads a job's journal from the service, and after any break goes on from the last whole message.

use super::link::{Link, Patience, cause_of};
use crate::client::{Follow, Item, Items, Logs};
use crate::error::{Error, ErrorKind, Result};
use crate::hosting::frames;
use crate::hosting::piece::{CURRENT, END, POSITION};
use crate::store::frame::{Frame, Note};
use bytes::{Buf, BytesMut};
use futures::StreamExt;
use reqwest::{Method, Response};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use towline_core::status::Standstill;

/// The service fills a silence every five seconds.
const SHORTEST_SILENCE: Duration = Duration::from_secs(12);

struct Reader {
    link: Arc<Link>,
    job: String,
    follows: bool,
    with_output: bool,
    position: u64,
    reply: Option<Response>,
    unread: BytesMut,
    ready: VecDeque<Item>,
}

pub fn open(link: Arc<Link>, job: String, follow: &Follow) -> Items {
    let (follows, with_output) = (!follow.present_only, follow.logs == Logs::Deliver);
    let (unread, ready) = Default::default();
    let reader = Reader { link, job, follows, with_output, position: 0, reply: None, unread, ready };
    let step = |mut reader: Reader| async {
        let item = reader.next().await.inspect_err(|_| reader.position = END);
        Some((item.transpose()?, reader))
    };
    futures::stream::unfold(reader, step).fuse().boxed()
}

impl Reader {
    async fn next(&mut self) -> Result<Option<Item>> {
        loop {
            if self.position == END || !self.ready.is_empty() {
                return Ok(self.ready.pop_front());
            }
            if !self.unpack()? {
                self.receive().await?;
            }
        }
    }

    async fn receive(&mut self) -> Result<()> {
        let Some(reply) = &mut self.reply else {
            let values = [self.position.to_string(), self.follows.to_string(), (!self.with_output).to_string()];
            let query: Vec<_> = ["position", "follow", "quiet"].into_iter().zip(values).collect();
            let request = || self.link.request(Method::GET, &["jobs", &self.job, "journal"], &query);
            self.reply =
                Some(self.link.send(if self.follows { Patience::Endless } else { Patience::Brief }, request).await?);
            return Ok(());
        };
        let cause = match tokio::time::timeout(self.link.timeouts.idle.max(SHORTEST_SILENCE), reply.chunk()).await {
            Ok(Ok(Some(chunk))) => {
                self.unread.extend_from_slice(&chunk);
                return Ok(());
            }
            Ok(Err(error)) => cause_of(error),
            Ok(Ok(None)) | Err(_) => "the stream stopped".to_owned(),
        };
        self.link.lost(&cause);
        self.reply = None;
        self.unread.clear();
        tokio::time::sleep(Duration::from_millis(200)).await;
        Ok(())
    }

    /// Takes in the next message, if all of it has come.
    fn unpack(&mut self) -> Result<bool> {
        let Some(bytes) = self.unread.get(POSITION..).and_then(|rest| frames(rest).next()) else { return Ok(false) };
        let damaged = |_| Error::new(ErrorKind::Store, "the service sent a damaged part of the job's output");
        let (length, Frame { output, notes, .. }) = (bytes.len(), Frame::decode(bytes, true).map_err(damaged)?);
        let has_report = notes.iter().any(|note| matches!(note, Note::Report(_)));
        let is_current = has_report && Frame::decode_saved(bytes).map_err(damaged)?.contains_key(CURRENT);
        self.position = self.unread.get_u64_le();
        self.unread.advance(length);
        let (gaps, notes): (Vec<_>, Vec<_>) = notes.into_iter().partition(|note| matches!(note, Note::Gap(_)));
        self.ready.extend(gaps.into_iter().map(Item::Note).chain(output.into_iter().map(Item::Output)));
        for mut note in notes {
            if let Note::Report(report) = &mut note {
                if !is_current {
                    continue;
                }
                // The service removes a job that can never start, and then says so.
                report.standstill.take_if(|standstill| matches!(standstill, Standstill::CannotStart(_)));
            }
            self.ready.push_back(Item::Note(note));
        }
        Ok(true)
    }
}
