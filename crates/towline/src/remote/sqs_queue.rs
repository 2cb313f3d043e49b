//! An SQS queue, to send to or to read.

use crate::error::{Error, Result};
use crate::settings::Settings;
use reqwest::Url;

/// One message that has been received, and is hidden from others for a while.
pub struct SqsMessage {
    /// The id that SQS gave it.
    pub id: String,
    /// Its text.
    pub body: String,
    /// In a FIFO queue, the group within which it must keep its place.
    pub group: Option<String>,
    #[cfg_attr(not(feature = "aws"), expect(dead_code))]
    receipt: String,
}

/// An SQS queue.
pub struct SqsQueue {
    #[cfg(feature = "aws")]
    client: aws_sdk_sqs::Client,
    url: String,
}

fn parse(url: &str) -> Result<Url> {
    let parsed = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()) && url.path().len() > 1);
    Ok(parsed.ok_or_else(|| towline_core::InputError::expected(url, "the URL of an SQS queue"))?)
}

/// The region in the host name of a queue at AWS: an ordinary one, or that of a FIPS or VPC endpoint.
#[cfg(feature = "aws")]
fn region_in(host: &str) -> Option<&str> {
    let labels: Vec<_> = host.split('.').collect();
    match labels[..] {
        ["queue", "amazonaws", ..] => Some("us-east-1"),
        [region, "queue", "amazonaws", ..]
        | ["sqs" | "sqs-fips", region, "amazonaws" | "api", ..]
        | [_, "sqs" | "sqs-fips", region, "vpce", "amazonaws", ..] => Some(region),
        _ => None,
    }
}

#[cfg(feature = "aws")]
impl SqsQueue {
    /// Checks a queue's URL.
    pub fn check(url: &str) -> Result<()> {
        parse(url).map(drop)
    }

    /// Nothing is sent yet. `region` counts only for a URL that names none.
    pub async fn open(url: &str, region: Option<&str>, settings: &Settings) -> Self {
        // A URL that was not checked first fails at its first use.
        let parsed = parse(url).ok();
        let host = parsed.as_ref().and_then(Url::host_str).unwrap_or_default();
        let shared = crate::aws::loader(region_in(host).or(region), settings.timeouts).load().await;
        let mut config = aws_sdk_sqs::config::Builder::from(&shared);
        // The SDK sends to its region's endpoint, whatever the queue's URL says.
        let is_ordinary = region_in(host).is_some_and(|region| host.starts_with(&format!("sqs.{region}.amazonaws.")));
        if let Some(url) = parsed.as_ref().filter(|_| !is_ordinary) {
            config = config.endpoint_url(url.origin().ascii_serialization()).use_fips(false).use_dual_stack(false);
        }
        Self { client: aws_sdk_sqs::Client::from_conf(config.build()), url: url.to_owned() }
    }

    fn failed(&self, action: &str, cause: String) -> Error {
        Error::new(crate::ErrorKind::Unreachable, format!("cannot {action} the queue {}: {cause}", self.url))
    }

    /// Sends a job's message, and gives the id that SQS gave it. A FIFO queue keeps each namespace's in order.
    pub(crate) async fn send(&self, body: String, job_id: &str, namespace: &str, priority: u32) -> Result<String> {
        let mut request = self.client.send_message().queue_url(&self.url).message_body(body);
        for (name, kind, value) in [("Priority", "Number", priority.to_string()), ("JobId", "String", job_id.into())] {
            let attribute = aws_sdk_sqs::types::MessageAttributeValue::builder().data_type(kind).string_value(value);
            let attribute = attribute.build().map_err(|error| Error::invalid(error.to_string()))?;
            request = request.message_attributes(name, attribute);
        }
        if self.url.ends_with(".fifo") {
            request = request.message_group_id(namespace).message_deduplication_id(job_id);
        }
        let sent = request.send().await.map_err(|error| self.failed("send to", crate::aws::reason(error)))?;
        Ok(sent.message_id.unwrap_or_default())
    }

    /// Waits some seconds for messages.
    pub async fn receive(&self) -> Result<Vec<SqsMessage>> {
        let request = self.client.receive_message().queue_url(&self.url).max_number_of_messages(10);
        let group = aws_sdk_sqs::types::MessageSystemAttributeName::MessageGroupId;
        let reply = request.message_system_attribute_names(group.clone()).wait_time_seconds(10).send().await;
        let messages = reply.map_err(|error| self.failed("read", crate::aws::reason(error)))?.messages;
        let message = |message: aws_sdk_sqs::types::Message| {
            Some(SqsMessage {
                id: message.message_id?,
                body: message.body.unwrap_or_default(),
                group: message.attributes.and_then(|mut attributes| attributes.remove(&group)),
                receipt: message.receipt_handle?,
            })
        };
        Ok(messages.into_iter().flatten().filter_map(message).collect())
    }

    /// Takes a message out of the queue for good.
    pub async fn delete(&self, message: &SqsMessage) -> Result<()> {
        let request = self.client.delete_message().queue_url(&self.url).receipt_handle(&message.receipt);
        request.send().await.map(drop).map_err(|error| self.failed("delete from", crate::aws::reason(error)))
    }
}

/// Without the feature, each call says so.
#[cfg(not(feature = "aws"))]
#[expect(missing_docs)]
impl SqsQueue {
    pub fn check(url: &str) -> Result<()> {
        parse(url).and(Err(Self::lacking(url)))
    }

    fn lacking(url: &str) -> Error {
        Error::invalid(format!("cannot use the queue {url}: this build of Towline lacks the feature aws"))
    }

    pub async fn open(url: &str, _: Option<&str>, _: &Settings) -> Self {
        Self { url: url.to_owned() }
    }

    pub(crate) async fn send(&self, _: String, _: &str, _: &str, _: u32) -> Result<String> {
        Err(Self::lacking(&self.url))
    }

    pub async fn receive(&self) -> Result<Vec<SqsMessage>> {
        Err(Self::lacking(&self.url))
    }

    pub async fn delete(&self, _: &SqsMessage) -> Result<()> {
        Err(Self::lacking(&self.url))
    }
}

#[cfg(all(test, feature = "aws"))]
mod tests {
    use super::region_in;

    #[test]
    fn each_form_of_address_gives_its_region() {
        for (host, region) in [
            ("sqs.eu-west-1.amazonaws.com", Some("eu-west-1")),
            ("sqs.cn-north-1.amazonaws.com.cn", Some("cn-north-1")),
            ("sqs-fips.us-east-2.amazonaws.com", Some("us-east-2")),
            ("sqs.us-west-2.api.aws", Some("us-west-2")),
            ("vpce-0a1b-c2d3.sqs.eu-central-1.vpce.amazonaws.com", Some("eu-central-1")),
            ("eu-west-3.queue.amazonaws.com", Some("eu-west-3")),
            ("queue.amazonaws.com", Some("us-east-1")),
            ("sqs.internal.example.com", None),
        ] {
            assert_eq!(region_in(host), region, "{host}");
        }
    }
}
