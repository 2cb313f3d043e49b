//! Answers that many submissions share.

use crate::task::lock;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::OnceCell;
use tokio::time::Instant;

/// How long the cluster is taken to stay as it was.
const MEMORY: Duration = Duration::from_secs(30);

type Answers<T> = HashMap<String, (Instant, Arc<OnceCell<T>>)>;

pub struct Recent<T>(Mutex<Answers<T>>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Recent<T> {
    fn cell(&self, key: String) -> Arc<OnceCell<T>> {
        let mut answers = lock(&self.0);
        answers.retain(|_, (since, _)| since.elapsed() < MEMORY);
        answers.entry(key).or_insert_with(|| (Instant::now(), Arc::default())).1.clone()
    }

    /// Asks, unless another caller has done so lately or is doing so. An error is not remembered.
    pub async fn get<E>(&self, key: String, ask: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        self.cell(key).get_or_try_init(|| ask).await.cloned()
    }

    pub fn set(&self, key: String, answer: T) {
        lock(&self.0).insert(key, (Instant::now(), Arc::new(OnceCell::from(answer))));
    }
}
