//! Narrows a job's output by its source, its age and `tail`.

use super::follow::Follow;
use crate::model::Update;
use jiff::Timestamp;
use std::collections::{HashMap, HashSet, VecDeque};
use towline_core::output::{Gap, Output, Records, Source};
use towline_core::status::Notice;

pub struct Filter<'a> {
    follow: &'a Follow,
    oldest: Option<Timestamp>,
    /// The last batches with their line counts, held until all that there is has come.
    tail: Option<VecDeque<(Output, usize)>>,
    held_lines: usize,
    /// The sources of which `tail` has dropped the start of a line that came in pieces.
    cut_in_mid_line: HashSet<Source>,
    /// For each source, the lines that have come, and how many of them are about to come again.
    counts: HashMap<Source, (usize, usize)>,
    gaps: Vec<Gap>,
    /// The last lines of failed pods, for a caller that wants all and may yet get it.
    excerpts: Vec<Output>,
    saw_wanted: bool,
}

fn keep(output: &Output, wanted: impl Fn(usize, Timestamp) -> bool) -> Option<Output> {
    let mut records = Records::default();
    for (_, line) in output.lines().enumerate().filter(|(position, line)| wanted(*position, line.time())) {
        records.push(line.time(), line.bytes);
    }
    (!records.0.is_empty()).then(|| Output::new(output.source().clone(), records))
}

/// Notes whether leaving out the first `count` lines of `output` leaves its source in mid-line.
fn note_cut(cut_in_mid_line: &mut HashSet<Source>, output: &Output, count: usize) {
    match output.lines().take(count).last() {
        Some(line) if line.bytes.ends_with(b"\n") => cut_in_mid_line.remove(output.source()),
        Some(_) => cut_in_mid_line.insert(output.source().clone()),
        None => false,
    };
}

impl<'a> Filter<'a> {
    pub fn new(follow: &'a Follow) -> Self {
        let oldest = follow.since.and_then(|age| Timestamp::now().checked_sub(age).ok());
        Self {
            follow,
            oldest,
            tail: follow.tail.map(|_| VecDeque::new()),
            held_lines: 0,
            cut_in_mid_line: HashSet::new(),
            counts: HashMap::new(),
            gaps: Vec::new(),
            excerpts: Vec::new(),
            saw_wanted: false,
        }
    }

    /// Prepares for the journal to come again from its start.
    pub fn start_over(&mut self) {
        for (seen, repeats) in self.counts.values_mut() {
            *repeats = *seen;
        }
    }

    pub fn wants_gap(&mut self, gap: &Gap) -> bool {
        if self.gaps.contains(gap) {
            return false;
        }
        self.gaps.push(gap.clone());
        (gap.container.is_empty() || self.follow.wants_container(&gap.container))
            && self.oldest.is_none_or(|oldest| gap.to >= oldest)
    }

    pub fn output(&mut self, mut output: Output) -> Option<Output> {
        if output.source().is_excerpt && self.follow.log_fraction.is_none() {
            if self.follow.wants(output.source()) {
                self.excerpts.push(output);
            }
            return None;
        }
        if !self.counts.contains_key(output.source()) {
            self.counts.insert(output.source().clone(), (0, 0));
        }
        let (seen, repeats) = self.counts.get_mut(output.source())?;
        let lines = output.lines().count();
        let repeated = lines.min(*repeats);
        *seen += lines - repeated;
        *repeats -= repeated;
        if repeated > 0 {
            output = keep(&output, |position, _| position >= repeated)?;
        }
        if !self.follow.wants(output.source()) {
            return None;
        }
        self.saw_wanted = true;
        let output = match self.oldest {
            Some(oldest) => keep(&output, |_, time| time >= oldest)?,
            None => output,
        };
        let (Some(held), Some(wanted)) = (&mut self.tail, self.follow.tail) else { return Some(output) };
        let lines = output.lines().count();
        self.held_lines += lines;
        held.push_back((output, lines));
        while let Some((dropped, lines)) = held.pop_front_if(|(_, lines)| self.held_lines - *lines >= wanted) {
            note_cut(&mut self.cut_in_mid_line, &dropped, lines);
            self.held_lines -= lines;
        }
        None
    }

    pub fn release_tail(&mut self) -> Vec<Update> {
        let mut surplus = self.held_lines.saturating_sub(self.follow.tail.unwrap_or_default());
        let mut updates = Vec::new();
        for (output, _) in self.tail.take().into_iter().flatten() {
            let skipped = std::mem::take(&mut surplus);
            note_cut(&mut self.cut_in_mid_line, &output, skipped);
            if self.cut_in_mid_line.remove(output.source()) {
                let message = "this starts in mid-line, since --tail counts each 2 MiB of a longer line as one line";
                updates.push(Update::Notice(Notice::warning(message)));
            }
            updates.extend(keep(&output, |position, _| position >= skipped).map(Update::Output));
        }
        updates
    }

    /// What is left to give once the journal has ended.
    pub fn close(mut self) -> Vec<Update> {
        self.excerpts.retain(|excerpt| {
            let mut whole = excerpt.source().clone();
            whole.is_excerpt = false;
            !self.counts.contains_key(&whole)
        });
        let is_suspect =
            self.follow.is_narrowed() && !self.counts.is_empty() && !self.saw_wanted && self.excerpts.is_empty();
        let notice =
            is_suspect.then(|| Notice::warning("the job has output, but none from that container, attempt or index"));
        self.excerpts.into_iter().map(Update::Output).chain(notice.map(Update::Notice)).collect()
    }
}
