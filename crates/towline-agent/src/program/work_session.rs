//! The streams of a session for `Request::Work`: a job's orders to the worker, and its events back.

use crate::worker::Worker;
use core::time::Duration;
use towline_protocol::work::Order;
use towline_protocol::{Endpoint, Message, Stream, records};

pub struct WorkStreams {
    session: u128,
    orders: records::Reader,
    /// How far the events have been given to the session.
    position: u64,
}

impl WorkStreams {
    pub fn new(session: u128, position: u64) -> Self {
        Self { session, orders: records::Reader::default(), position }
    }

    pub fn pump(&mut self, endpoint: &mut Endpoint, worker: &mut Worker, now: Duration) {
        while let bytes @ [_, ..] = endpoint.peek(Stream::Stdin) {
            self.orders.feed(bytes);
            endpoint.consume(Stream::Stdin, bytes.len());
            while let Ok(Some(order)) = self.orders.next_record::<Order>() {
                worker.obey(self.session, order, now);
            }
        }
        endpoint.say(Message::Worker(worker.state(now)));
        let Some(events) = worker.events_for(self.session) else { return endpoint.finish(Stream::Stdout) };
        while let length @ 1.. = endpoint.write(Stream::Stdout, events.at(self.position)) {
            self.position += length as u64;
        }
    }
}
