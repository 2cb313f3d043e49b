//! Progress bars.

use towline::{Stage, TaskCounts, Transfer};

const BAR_WIDTH: u64 = 16;
const MEBIBYTE: u64 = 1 << 20;

pub fn of_tasks(counts: TaskCounts) -> String {
    let TaskCounts { waiting, running, succeeded, failed, .. } = counts;
    let total = waiting + running + succeeded + failed;
    let segments = [('#', succeeded.into()), ('x', failed.into()), ('-', running.into())];
    let bar = bar(&segments, total.into());
    format!("{bar} {waiting} waiting, {running} running, {succeeded} succeeded, {failed} failed")
}

/// A transfer that is done has nothing to show.
pub fn of_transfer(transfer: &Transfer) -> Option<String> {
    let verb = match transfer.stage {
        Stage::Packing => "packing",
        Stage::Sending => "sending",
        _ => "fetching",
    };
    let done = transfer.done;
    match transfer.total {
        Some(total) if total == done => None,
        Some(total) => {
            let bar = bar(&[('#', done)], total);
            Some(format!("{verb} {bar} {} of {} MiB", done / MEBIBYTE, total / MEBIBYTE))
        }
        None => Some(format!("{verb} {} MiB", done / MEBIBYTE)),
    }
}

/// Draws each segment with its own character, as long as its share of `total`.
fn bar(segments: &[(char, u64)], total: u64) -> String {
    let mut text = String::new();
    let mut sum = 0;
    for (character, amount) in segments {
        sum += amount;
        let end = (sum * BAR_WIDTH / total.max(1)).min(BAR_WIDTH) as usize;
        text.extend(std::iter::repeat_n(character, end - text.len()));
    }
    format!("[{text:<width$}]", width = BAR_WIDTH as usize)
}
