//! What the agent's loop waits for next.

use alloc::vec::Vec;
use core::time::Duration;
use rustix::event::{PollFd, PollFlags};
use rustix::fd::BorrowedFd;

#[derive(Default)]
pub struct Wakeup<'a> {
    descriptors: Vec<PollFd<'a>>,
    time: Option<Duration>,
}

impl<'a> Wakeup<'a> {
    pub fn when_readable(&mut self, descriptor: BorrowedFd<'a>) {
        self.descriptors.push(PollFd::from_borrowed_fd(descriptor, PollFlags::IN));
    }

    pub fn when_writable(&mut self, descriptor: BorrowedFd<'a>) {
        self.descriptors.push(PollFd::from_borrowed_fd(descriptor, PollFlags::OUT));
    }

    pub fn at(&mut self, time: Duration) {
        self.time = Some(self.time.map_or(time, |earliest| earliest.min(time)));
    }

    pub fn at_once(&mut self) {
        self.at(Duration::ZERO);
    }

    pub fn wait(mut self, now: Duration) {
        let timeout = self.time.and_then(|time| time.saturating_sub(now).try_into().ok());
        // The loop tries everything again in any case.
        rustix::event::poll(&mut self.descriptors, timeout.as_ref()).ok();
    }
}
