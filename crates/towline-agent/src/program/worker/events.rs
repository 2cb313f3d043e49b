//! A job's events, which are kept until its client has stored them.

use crate::sys::{self, CHUNK};
use alloc::collections::VecDeque;
use alloc::vec::Vec;
use towline_protocol::records;
use towline_protocol::work::{Backlog, Event, EventKind, Ticket};

#[derive(Default)]
pub struct EventLog {
    /// Each holds whole events, after the position of its first.
    blocks: VecDeque<(u64, Vec<u8>)>,
    /// Up to where they have been stored.
    start: u64,
    end: u64,
}

impl EventLog {
    pub fn add(&mut self, ticket: Ticket, kind: EventKind) {
        if self.blocks.back().is_none_or(|(_, block)| block.len() >= CHUNK) {
            self.blocks.push_back((self.end, Vec::new()));
        }
        let Some((start, block)) = self.blocks.back_mut() else { return };
        records::encode(&Event { ticket, time: sys::wall_time().as_nanos() as u64, kind }, block);
        self.end = *start + block.len() as u64;
        if block.len() >= CHUNK {
            block.shrink_to_fit();
        }
    }

    pub fn size(&self) -> u64 {
        self.end - self.start
    }

    /// What there is for a client that has stored up to `position`.
    pub fn backlog(&self, position: u64) -> Backlog {
        Backlog { start: position.clamp(self.start, self.end), end: self.end }
    }

    /// The next bytes from `position` on.
    pub fn at(&self, position: u64) -> &[u8] {
        let after = self.blocks.partition_point(|(start, _)| *start <= position);
        let block = after.checked_sub(1).and_then(|last| self.blocks.get(last));
        block.and_then(|(start, block)| block.get((position - start) as usize..)).unwrap_or_default()
    }

    pub fn forget(&mut self, position: u64) {
        self.start = position.clamp(self.start, self.end);
        while self.blocks.front().is_some_and(|(start, block)| start + block.len() as u64 <= self.start) {
            self.blocks.pop_front();
        }
    }
}
