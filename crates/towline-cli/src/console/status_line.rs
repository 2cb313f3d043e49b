//! The last line of the terminal, which is drawn over and over to show what Towline waits for.

use std::io::{self, Write};
use std::time::{Duration, Instant};
use towline_core::syntax::duration;

/// The line is drawn no more often than this, so that it does not flicker in busy output.
pub const REDRAW_INTERVAL: Duration = Duration::from_millis(200);
const ERASE_LINE: &str = "\r\x1b[K";
const DEFAULT_WIDTH: usize = 80;

pub struct StatusLine {
    pub status: Option<String>,
    /// Takes the place of the status while it lasts.
    pub transfer: Option<String>,
    is_enabled: bool,
    is_drawn: bool,
    last_redraw: Instant,
    started: Instant,
}

impl StatusLine {
    pub fn new(is_enabled: bool) -> Self {
        let now = Instant::now();
        Self { status: None, transfer: None, is_enabled, is_drawn: false, last_redraw: now, started: now }
    }

    /// Whether it has something to show, and so a clock to keep up to date.
    pub fn is_active(&self) -> bool {
        self.is_enabled && self.text().is_some()
    }

    /// Nothing is drawn while the cursor is in the middle of a line, since that would erase the job's text.
    pub fn redraw_if_due(&mut self, is_mid_line: bool) {
        if !self.is_enabled || self.last_redraw.elapsed() < REDRAW_INTERVAL {
            return;
        }
        self.last_redraw = Instant::now();
        if is_mid_line {
            return;
        }
        let Some(text) = self.text() else { return };
        let elapsed = duration::brief(Duration::from_secs(self.started.elapsed().as_secs()));
        // A line that wraps could not be erased again.
        let longest = terminal_width().saturating_sub(1);
        let line: String = format!("[{elapsed}] {text}").chars().take(longest).collect();
        replace_line(&line);
        self.is_drawn = true;
    }

    pub fn erase(&mut self) {
        if self.is_drawn {
            replace_line("");
            self.is_drawn = false;
        }
    }

    fn text(&self) -> Option<&str> {
        self.transfer.as_deref().or(self.status.as_deref())
    }
}

fn terminal_width() -> usize {
    match terminal_size::terminal_size_of(io::stderr()) {
        Some((width, _)) => usize::from(width.0),
        None => DEFAULT_WIDTH,
    }
}

fn replace_line(text: &str) {
    let line = format!("{ERASE_LINE}{text}");
    // Nothing depends on the status line being seen.
    io::stderr().write_all(line.as_bytes()).ok();
}
