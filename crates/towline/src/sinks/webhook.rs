//! A sink whose events wait in the service's database, and not in the store.

use super::destination::{DeliveryError, Destination};
use super::{LastPosted, pending_event};
use crate::error::Result;
use crate::settings::Settings;
use towline_core::event::Event;

/// A receiver of events.
pub struct Webhook {
    destination: Destination,
    last_posted: LastPosted,
}

impl Webhook {
    /// `secret` signs its events. Nothing is sent yet.
    pub fn open(url: &str, secret: &str, settings: &Settings) -> Result<Self> {
        let settings = settings.clone().with("webhook_secret", secret)?;
        let destination = Destination::parse(url, &settings);
        let destination = destination.map_err(|error| error.map_message(|message| message.replace("--sink", "url")))?;
        Ok(Self { destination, last_posted: LastPosted::default() })
    }

    /// As much of its address as may be shown.
    pub fn origin(&self) -> String {
        self.destination.address().1
    }

    /// One try. The error says why it did not take the event.
    pub async fn deliver(&mut self, event: &Event) -> Result<(), DeliveryError> {
        let before = self.last_posted.get(&event.source).cloned();
        let Some(pending) = pending_event(&self.destination, &mut self.last_posted, event) else { return Ok(()) };
        let delivered = self.destination.deliver(&pending).await;
        // The next try must follow the same event as this one did.
        if delivered.is_err() {
            match before {
                Some(id) => self.last_posted.insert(event.source.clone(), id),
                None => self.last_posted.remove(&event.source),
            };
        }
        delivered
    }
}
