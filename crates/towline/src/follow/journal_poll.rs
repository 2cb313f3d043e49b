//! Watches a journal that someone else may be writing.

use super::recorder::WriterState;
use super::sender::FrameSender;
use crate::store::journal::Journal;
use std::io;
use std::time::Duration;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const PAUSE_WHILE_GROWING: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

pub struct JournalPoll<'a> {
    pub journal: &'a mut Journal,
    sender: &'a FrameSender,
    /// Whether the frames that the next poll finds are from before following began.
    is_replay: bool,
    marks_caught_up: bool,
    pause: Duration,
}

/// What one poll found.
pub struct Polled {
    /// Whether the journal had no writer, so that its lock is now ours.
    pub has_lock: bool,
    pub writer: Option<WriterState>,
}

impl<'a> JournalPoll<'a> {
    pub fn new(journal: &'a mut Journal, sender: &'a FrameSender, is_replay: bool, marks_caught_up: bool) -> Self {
        Self { journal, sender, is_replay, marks_caught_up, pause: FIRST_PAUSE }
    }

    /// Tries the lock, and lets the consumer read the frames that have become whole.
    pub fn poll(&mut self) -> io::Result<Polled> {
        // The lock comes first, so that a writer which has just left has no frame that goes unread.
        let has_lock = self.journal.try_lock()?;
        let known = self.journal.length;
        if has_lock {
            self.journal.catch_up_locked()?;
        } else {
            self.journal.catch_up()?;
        }
        if self.journal.length > known {
            self.pause = self.pause.min(PAUSE_WHILE_GROWING);
        }
        if std::mem::take(&mut self.is_replay) {
            self.sender.replay(self.journal.length);
        } else {
            self.sender.stored(self.journal.length);
        }
        Ok(Polled { has_lock, writer: WriterState::of(&self.journal.saved) })
    }

    /// Waits for the writer to get on: briefly while the journal grows, and longer while it does not.
    pub async fn pause(&mut self) {
        if std::mem::take(&mut self.marks_caught_up) {
            self.sender.caught_up_at(self.journal.length);
        }
        tokio::time::sleep(self.pause).await;
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
    }
}
