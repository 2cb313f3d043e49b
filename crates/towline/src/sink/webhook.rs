//! A sink whose events wait in the service's database, and not in the store.

use super::destination::Destination;
use super::{LastPosted, letter};
use crate::error::{Error, Result};
use crate::settings::Settings;
use serde::{Deserialize, Serialize};
use towline_core::event::Event;

/// Where a webhook is, and the key that signs its events.
#[derive(Serialize, Deserialize)]
pub struct Address {
    /// An HTTP URL, or `prefect+` and a Prefect API's URL.
    pub url: String,
    /// `whsec_` and base64.
    pub secret: String,
}

/// A receiver of events.
pub struct Webhook {
    destination: Destination,
    last_posted: LastPosted,
}

impl Webhook {
    pub(crate) fn open(address: &Address, settings: &Settings) -> Result<Self> {
        // A file would be one of the service's machine.
        if !["http://", "https://", "prefect+http://", "prefect+https://"]
            .iter()
            .any(|start| address.url.starts_with(start))
        {
            return Err(Error::invalid("a webhook's URL starts with http://, https:// or prefect+http"));
        }
        let settings = settings.clone().with("webhook_secret", &address.secret)?;
        let destination = Destination::parse(&address.url, &settings);
        let destination = destination.map_err(|error| error.map_message(|message| message.replace("--sink", "url")))?;
        Ok(Self { destination, last_posted: LastPosted::default() })
    }

    /// As much of its address as may be shown.
    pub fn origin(&self) -> String {
        self.destination.address().1
    }

    /// One try. The error says why it did not take the event.
    pub async fn deliver(&mut self, event: &Event) -> Result<(), String> {
        let before = self.last_posted.get(&event.source).cloned();
        let Some(letter) = letter(&self.destination, &mut self.last_posted, event) else { return Ok(()) };
        self.destination.deliver(&letter).await.inspect_err(|_| {
            self.last_posted.remove(&event.source);
            self.last_posted.extend(before.map(|id| (event.source.clone(), id)));
        })
    }
}
