//! The user's terminal, while a job has it.

use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

static IS_RAW: AtomicBool = AtomicBool::new(false);

/// Whether a newline of Towline's own needs a carriage return.
pub fn is_raw() -> bool {
    IS_RAW.load(Ordering::Relaxed)
}

/// Its columns and rows, or the usual ones if there is no terminal.
pub fn size() -> (u16, u16) {
    let found =
        tcgetwinsize(io::stdout()).or_else(|_| tcgetwinsize(io::stdin())).or_else(|_| tcgetwinsize(io::stderr()));
    found.ok().filter(|size| size.ws_col > 0).map_or((80, 24), |size| (size.ws_col, size.ws_row))
}

/// Passes every key on as it is, Ctrl-C too, until this is dropped.
pub struct RawMode(Termios);

impl RawMode {
    /// None if stdin is no terminal.
    pub fn enter() -> Option<Self> {
        let before = tcgetattr(io::stdin()).ok()?;
        let mut raw = before.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Now, &raw).ok()?;
        IS_RAW.store(true, Ordering::Relaxed);
        Some(Self(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // It fails only if the terminal has gone.
        tcsetattr(io::stdin(), OptionalActions::Now, &self.0).ok();
        IS_RAW.store(false, Ordering::Relaxed);
    }
}
