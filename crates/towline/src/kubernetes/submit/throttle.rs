//! Limits how many objects are being created at once, and allows fewer while the server says 429.

use crate::task::lock;
use std::sync::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

pub struct Throttle {
    slots: Semaphore,
    most: usize,
    state: Mutex<State>,
}

struct State {
    /// The slots that there should be, and those that there are, free or taken.
    wanted: usize,
    existing: usize,
    successes: usize,
}

pub struct Slot<'a> {
    throttle: &'a Throttle,
    permit: Option<SemaphorePermit<'a>>,
}

impl Throttle {
    pub fn new(most: usize) -> Self {
        Self {
            slots: Semaphore::new(most),
            most,
            state: Mutex::new(State { wanted: most, existing: most, successes: 0 }),
        }
    }

    pub async fn enter(&self) -> Slot<'_> {
        // The semaphore is never closed.
        Slot { throttle: self, permit: self.slots.acquire().await.ok() }
    }

    /// Halves the limit.
    pub fn slow_down(&self) {
        let mut state = lock(&self.state);
        state.wanted = (state.wanted / 2).max(1);
        state.successes = 0;
        state.existing -= self.slots.forget_permits(state.existing - state.wanted);
    }

    /// Raises the limit by one for each round of successes.
    pub fn succeeded(&self) {
        let mut state = lock(&self.state);
        state.successes += 1;
        if state.successes >= state.wanted && state.wanted < self.most {
            state.wanted += 1;
            state.successes = 0;
            if state.existing < state.wanted {
                state.existing += 1;
                self.slots.add_permits(1);
            }
        }
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.throttle.state);
        if let Some(permit) = self.permit.take_if(|_| state.existing > state.wanted) {
            state.existing -= 1;
            permit.forget();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::FutureExt;

    fn fill(throttle: &Throttle) -> Vec<Slot<'_>> {
        std::iter::from_fn(|| throttle.enter().now_or_never()).collect()
    }

    #[test]
    fn refusals_halve_the_limit_and_successes_restore_it() {
        let throttle = Throttle::new(20);
        let slots = fill(&throttle);
        assert_eq!(slots.len(), 20);
        throttle.slow_down();
        throttle.slow_down();
        drop(slots);
        assert_eq!(fill(&throttle).len(), 5);
        for _ in 0..9 {
            throttle.slow_down();
        }
        assert_eq!(fill(&throttle).len(), 1);
        for _ in 0..1000 {
            throttle.succeeded();
        }
        assert_eq!(fill(&throttle).len(), 20);
    }
}
