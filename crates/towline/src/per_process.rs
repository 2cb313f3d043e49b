//! Globals that a forked child must not take over from its parent.

use std::ops::Deref;
use std::sync::OnceLock;

/// Like a `LazyLock`, except that a forked child makes a value of its own. The parent's is never touched there,
/// since threads that the child does not have may have left it locked.
pub struct PerProcess<T> {
    make: fn() -> T,
    first: OnceLock<Box<Generation<T>>>,
}

struct Generation<T> {
    process_id: u32,
    value: OnceLock<T>,
    child: OnceLock<Box<Generation<T>>>,
}

impl<T> PerProcess<T> {
    /// `make` is called at the first use in each process.
    pub const fn new(make: fn() -> T) -> Self {
        Self { make, first: OnceLock::new() }
    }

    /// The value, if this process has used it.
    pub fn get(&self) -> Option<&T> {
        self.own().value.get()
    }

    fn own(&self) -> &Generation<T> {
        let process_id = std::process::id();
        let new = || Box::new(Generation { process_id, value: OnceLock::new(), child: OnceLock::new() });
        let mut latest = self.first.get_or_init(new);
        while latest.child.get().is_some() || latest.process_id != process_id {
            latest = latest.child.get_or_init(new);
        }
        latest
    }
}

impl<T> Deref for PerProcess<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.own().value.get_or_init(self.make)
    }
}
