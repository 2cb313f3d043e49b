//! The container's log: the agent's own stdout or stderr.

use crate::sys;
use crate::wakeup::Wakeup;
use alloc::vec::Vec;
use core::time::Duration;
use rustix::fd::BorrowedFd;
use rustix::io::Errno;

/// After a silence of this long, the node has caught up with the lines before it.
const SILENCE: Duration = Duration::from_millis(250);

pub struct Log {
    descriptor: BorrowedFd<'static>,
    unwritten: Vec<u8>,
    /// How many newlines it has had.
    pub lines: u64,
    /// How many of those came before the last silence.
    lines_before_burst: u64,
    last_write: Duration,
}

impl Log {
    pub fn new(number: i32) -> Self {
        let descriptor = sys::standard(number);
        // If it goes on blocking, a node that is slow to read only delays signals.
        sys::set_nonblocking(descriptor).ok();
        Self { descriptor, unwritten: Vec::new(), lines: 0, lines_before_burst: 0, last_write: Duration::ZERO }
    }

    /// Whether it has taken all that it was given.
    pub fn is_ready(&self) -> bool {
        self.unwritten.is_empty()
    }

    pub fn write(&mut self, bytes: &[u8], now: Duration) {
        if now > self.last_write + SILENCE {
            self.lines_before_burst = self.lines;
        }
        self.lines += bytes.iter().filter(|byte| **byte == b'\n').count() as u64;
        self.unwritten.extend_from_slice(bytes);
        self.flush(now);
    }

    pub fn flush(&mut self, now: Duration) {
        if self.is_ready() {
            return;
        }
        self.last_write = now;
        match rustix::io::write(self.descriptor, &self.unwritten) {
            Ok(length) => drop(self.unwritten.drain(..length)),
            Err(Errno::AGAIN) => {}
            // The command must not be held up by a log that is gone. The count of lines shows the loss.
            Err(_) => self.unwritten.clear(),
        }
    }

    /// How many lines the node may still be working on.
    pub fn recent_lines(&self, now: Duration) -> u64 {
        if now > self.last_write + SILENCE { 0 } else { self.lines - self.lines_before_burst }
    }

    /// Whether the node has taken everything out of the pipe.
    pub fn has_been_read(&self) -> bool {
        rustix::io::ioctl_fionread(self.descriptor).unwrap_or(0) == 0
    }

    pub fn wake<'a>(&'a self, wakeup: &mut Wakeup<'a>) {
        if !self.is_ready() {
            wakeup.when_writable(self.descriptor);
        }
    }
}
