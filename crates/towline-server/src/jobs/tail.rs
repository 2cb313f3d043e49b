//! Reads the end of a job's output, at a cost that does not grow with its length.

use crate::app::App;
use crate::error::Result;
use towline::Update;
use towline::internal::{StreamMessage, split_segment};

/// The last output and gaps, in their order. They have at least this many lines, if the last segments do.
pub async fn last_output(app: &App, job: &str, lines: usize) -> Result<Vec<Update>> {
    let mut updates = Vec::new();
    let mut count = 0;
    'reading: for row in app.database.last_segments(job).await? {
        let stored = app.log_store.segment(job, row).await?;
        let frames: Vec<_> = split_segment(&stored, row.length as u64).filter_map(|(frame, _)| frame).collect();
        for frame in frames.into_iter().rev() {
            // The stream of the whole output tells of a frame that is damaged.
            for update in StreamMessage::Frame(frame).updates(true).unwrap_or_default().into_iter().rev() {
                match &update {
                    Update::Output(output) => count += output.lines().count(),
                    Update::Gap(_) => count += 1,
                    _ => continue,
                }
                updates.push(update);
            }
            if count >= lines {
                break 'reading;
            }
        }
    }
    updates.reverse();
    Ok(updates)
}
