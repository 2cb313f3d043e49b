//! The way from a journal's writer, or its watcher, to one consumer.

use crate::store::frame::Frame;
use tokio::sync::{mpsc, watch};

/// Frames that wait for a consumer when there is no journal. Then a slow one does hold up reading.
const UNSTORED_FRAMES: usize = 24;

/// How far a consumer may read in the journal.
#[derive(Debug, Clone, Copy, Default)]
pub struct Progress {
    pub stored: u64,
    /// Where the frames end that were there when following began.
    pub replay_ends: u64,
    pub caught_up_at: Option<u64>,
}

/// Tells a consumer how far the journal goes, and after that sends it the frames that the journal lacks.
#[derive(Clone)]
pub struct FrameSender {
    progress: watch::Sender<Progress>,
    unstored: mpsc::Sender<Frame>,
}

/// The consumer's end.
pub struct FrameReceiver {
    pub progress: watch::Receiver<Progress>,
    pub unstored: mpsc::Receiver<Frame>,
}

pub fn channel() -> (FrameSender, FrameReceiver) {
    let progress = watch::channel(Progress::default());
    let unstored = mpsc::channel(UNSTORED_FRAMES);
    let sender = FrameSender { progress: progress.0, unstored: unstored.0 };
    (sender, FrameReceiver { progress: progress.1, unstored: unstored.1 })
}

impl FrameSender {
    /// The journal has whole frames up to `length`.
    pub fn stored(&self, length: u64) {
        self.progress.send_modify(|progress| progress.stored = length);
    }

    /// The same for frames that were written before following began.
    pub fn replay(&self, length: u64) {
        self.progress.send_modify(|progress| {
            progress.stored = length;
            progress.replay_ends = length;
        });
    }

    /// All that existed when following began is in the journal, up to `length`.
    pub fn caught_up_at(&self, length: u64) {
        self.progress.send_modify(|progress| progress.caught_up_at = Some(length));
    }

    pub async fn send_unstored(&self, frame: Frame) {
        // Nobody may be listening, and the job goes on all the same.
        self.unstored.send(frame).await.ok();
    }
}
