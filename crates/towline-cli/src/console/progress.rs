//! Progress bars, and the closing summary of an array.

use super::Console;
use std::collections::BTreeMap;
use towline::{JobStatus, Stage, TaskCounts, Transfer};
use towline_core::status::last_attempts;
use towline_core::syntax::indexes;

const BAR_WIDTH: u64 = 16;
const MOST_GROUPS: usize = 10;
const LONGEST_LIST: usize = 200;

/// A bar with a stretch for each mark, as long as its share of `total`.
fn bar(parts: &[(char, u64)], total: u64) -> String {
    let (mut text, mut reached) = (String::new(), 0);
    for (mark, amount) in parts {
        reached += amount;
        let length = (reached * BAR_WIDTH / total.max(1)).min(BAR_WIDTH) as usize;
        text.extend(std::iter::repeat_n(mark, length - text.len()));
    }
    format!("[{text:<width$}]", width = BAR_WIDTH as usize)
}

pub fn tasks(counts: TaskCounts) -> String {
    let TaskCounts { waiting, running, succeeded, failed, .. } = counts;
    let parts = [('#', succeeded.into()), ('x', failed.into()), ('-', running.into())];
    let bar = bar(&parts, (waiting + running + succeeded + failed).into());
    format!("{bar} {waiting} waiting, {running} running, {succeeded} succeeded, {failed} failed")
}

fn shortened(indexes: &str) -> String {
    match indexes.get(..LONGEST_LIST).and_then(|start| start.rsplit_once(',')) {
        Some((start, _)) => format!("{start},…"),
        None => indexes.to_owned(),
    }
}

/// A line for each way that tasks failed, with their indexes.
pub fn failures(status: &JobStatus) -> Vec<String> {
    let last = last_attempts(status);
    let mut groups: BTreeMap<String, Vec<u32>> = BTreeMap::new();
    for index in &status.failed_indexes {
        let cause = match last.get(&Some(*index)).map(|attempt| (attempt.reason, attempt.exit_code)) {
            Some((Some(reason), Some(code))) => format!("{reason}, exit code {code}"),
            Some((Some(reason), None)) => reason.to_string(),
            _ => "pod gone".to_owned(),
        };
        groups.entry(cause).or_default().push(*index);
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(_, tasks)| tasks[0]);
    let mut rest: Vec<_> = groups.iter().skip(MOST_GROUPS).flat_map(|(_, tasks)| tasks).copied().collect();
    rest.sort_unstable();
    groups.truncate(MOST_GROUPS);
    groups.extend((!rest.is_empty()).then(|| ("other reasons".to_owned(), rest)));
    let line = |(cause, tasks): (String, Vec<u32>)| {
        format!("{} failed ({cause}): {}", tasks.len(), shortened(&indexes::write(&tasks)))
    };
    let unfinished = indexes::parse(&status.unfinished_indexes).ok();
    let unfinished =
        unfinished.map(|tasks| format!("{} did not finish: {}", tasks.len(), shortened(&status.unfinished_indexes)));
    groups.into_iter().map(line).chain(unfinished).collect()
}

impl Console {
    /// Shows a transfer in the status line until it is done.
    pub fn transfer(&self, transfer: &Transfer) {
        let verb = match transfer.stage {
            Stage::Packing => "packing",
            Stage::Sending => "sending",
            _ => "fetching",
        };
        let (done, mebibytes) = (transfer.done, |bytes: u64| bytes >> 20);
        self.send(super::Message::Transfer(match transfer.total {
            Some(total) if total == done => None,
            Some(total) => {
                Some(format!("{verb} {} {} of {} MiB", bar(&[('#', done)], total), mebibytes(done), mebibytes(total)))
            }
            None => Some(format!("{verb} {} MiB", mebibytes(done))),
        }));
    }
}
