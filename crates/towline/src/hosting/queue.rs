//! An SQS queue, to send to or to read.

use crate::error::{Error, Result};
use crate::settings::Timeouts;
use reqwest::Url;

/// One message that has been received, and is hidden from others for a while.
pub struct Message {
    /// The id that SQS gave it.
    pub id: String,
    /// Its text.
    pub body: String,
    #[cfg_attr(not(feature = "aws"), expect(dead_code))]
    receipt: String,
}

/// An SQS queue.
pub struct Queue {
    #[cfg(feature = "aws")]
    client: aws_sdk_sqs::Client,
    url: String,
}

fn parse(url: &str) -> Result<Url> {
    let parsed = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()) && url.path().len() > 1);
    Ok(parsed.ok_or_else(|| towline_core::InputError::expected(url, "the URL of an SQS queue"))?)
}

#[cfg(feature = "aws")]
impl Queue {
    /// Checks a queue's URL.
    pub fn check(url: &str) -> Result<()> {
        parse(url).map(drop)
    }

    pub(crate) async fn open(url: &str, region: Option<&str>, timeouts: Timeouts) -> Self {
        let parsed = parse(url).ok();
        let host: Vec<_> = parsed.iter().flat_map(|url| url.host_str()).flat_map(|host| host.split('.')).collect();
        // The SDK sends to its region's endpoint, whatever the queue's URL says.
        let loader = match (&host[..], &parsed) {
            (["sqs", own, "amazonaws", ..], _) => crate::aws::loader(Some(own), timeouts),
            (_, Some(url)) => crate::aws::loader(region, timeouts).endpoint_url(url.origin().ascii_serialization()),
            (_, None) => crate::aws::loader(region, timeouts),
        };
        Self { client: aws_sdk_sqs::Client::new(&loader.load().await), url: url.to_owned() }
    }

    fn failed(&self, action: &str, cause: String) -> Error {
        Error::new(crate::ErrorKind::Unreachable, format!("cannot {action} the queue {}: {cause}", self.url))
    }

    /// Sends a job's message, and gives the id that SQS gave it.
    pub(crate) async fn send(&self, body: String, job_id: &str, priority: u32) -> Result<String> {
        let mut request = self.client.send_message().queue_url(&self.url).message_body(body);
        for (name, kind, value) in [("Priority", "Number", priority.to_string()), ("JobId", "String", job_id.into())] {
            let attribute = aws_sdk_sqs::types::MessageAttributeValue::builder().data_type(kind).string_value(value);
            let attribute = attribute.build().map_err(|error| Error::invalid(error.to_string()))?;
            request = request.message_attributes(name, attribute);
        }
        if self.url.ends_with(".fifo") {
            request = request.message_group_id(job_id).message_deduplication_id(job_id);
        }
        let sent = request.send().await.map_err(|error| self.failed("send to", crate::aws::reason(error)))?;
        Ok(sent.message_id.unwrap_or_default())
    }

    /// Waits some seconds for messages.
    pub async fn receive(&self) -> Result<Vec<Message>> {
        let request = self.client.receive_message().queue_url(&self.url).max_number_of_messages(10);
        let reply = request.wait_time_seconds(10).send().await;
        let messages = reply.map_err(|error| self.failed("read", crate::aws::reason(error)))?.messages;
        let message = |message: aws_sdk_sqs::types::Message| {
            Some(Message {
                id: message.message_id?,
                body: message.body.unwrap_or_default(),
                receipt: message.receipt_handle?,
            })
        };
        Ok(messages.into_iter().flatten().filter_map(message).collect())
    }

    /// Takes a message out of the queue for good.
    pub async fn delete(&self, message: &Message) -> Result<()> {
        let request = self.client.delete_message().queue_url(&self.url).receipt_handle(&message.receipt);
        request.send().await.map(drop).map_err(|error| self.failed("delete from", crate::aws::reason(error)))
    }
}

/// Without the feature, each call says so.
#[cfg(not(feature = "aws"))]
#[expect(missing_docs)]
impl Queue {
    pub fn check(url: &str) -> Result<()> {
        parse(url).and(Err(Self::lacking(url)))
    }

    fn lacking(url: &str) -> Error {
        Error::invalid(format!("cannot use the queue {url}: this build of Towline lacks the feature aws"))
    }

    pub(crate) async fn open(url: &str, _: Option<&str>, _: Timeouts) -> Self {
        Self { url: url.to_owned() }
    }

    pub(crate) async fn send(&self, _: String, _: &str, _: u32) -> Result<String> {
        Err(Self::lacking(&self.url))
    }

    pub async fn receive(&self) -> Result<Vec<Message>> {
        Err(Self::lacking(&self.url))
    }

    pub async fn delete(&self, _: &Message) -> Result<()> {
        Err(Self::lacking(&self.url))
    }
}
