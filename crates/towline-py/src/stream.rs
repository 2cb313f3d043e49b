//! A stream that Python reads in batches, so that it need not take the GIL for each item.

use crate::fork::ProcessBound;
use crate::runtime::{PyFuture, RUNTIME, spawn};
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use pyo3::prelude::*;
use std::sync::Arc;
use tokio::sync::{Mutex, watch};
use towline::Error;

const MAX_BATCH_SIZE: usize = 1000;

type Batches = BoxStream<'static, Vec<Result<String, Error>>>;

/// A stream of JSON texts, read in batches. Closing or dropping it stops the following, never the job.
#[pyclass(frozen, name = "Stream")]
pub struct JsonStream(ProcessBound<Source>);

struct Source {
    batches: Arc<Mutex<Batches>>,
    is_closed: watch::Sender<bool>,
}

impl JsonStream {
    pub fn new(items: impl Stream<Item = Result<String, Error>> + Send + 'static) -> Self {
        let batches = items.fuse().ready_chunks(MAX_BATCH_SIZE).boxed();
        Self(Source { batches: Arc::new(Mutex::new(batches)), is_closed: watch::Sender::new(false) }.into())
    }
}

#[pymethods]
impl JsonStream {
    /// The next items; none at the end.
    fn next(&self, py: Python<'_>) -> PyResult<PyFuture> {
        let source = self.0.get()?;
        let batches = source.batches.clone();
        let is_closed = source.is_closed.subscribe();
        spawn(py, async move {
            let mut batches = batches.lock().await;
            next_batch(&mut batches, is_closed).await
        })
    }

    fn close(&self) {
        let Some(source) = self.0.if_own() else { return };
        source.is_closed.send_replace(true);
        let batches = source.batches.clone();
        RUNTIME.spawn(async move {
            let mut batches = batches.lock().await;
            *batches = stream::empty().boxed();
        });
    }
}

/// An error ends the stream. The items that came with it are given first, and the error by the next call.
async fn next_batch(batches: &mut Batches, mut is_closed: watch::Receiver<bool>) -> Result<Vec<String>, Error> {
    let batch = tokio::select! {
        batch = batches.next() => batch.unwrap_or_default(),
        // This fails if the stream was dropped, which closes it too.
        _ = is_closed.wait_for(|is_closed| *is_closed) => Vec::new(),
    };
    let mut items = Vec::new();
    let mut first_error = None;
    for result in batch {
        match result {
            Ok(item) => items.push(item),
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    if items.is_empty() {
        *batches = stream::empty().boxed();
        if let Some(error) = first_error {
            return Err(error);
        }
    } else if let Some(error) = first_error {
        *batches = stream::iter([vec![Err(error)]]).boxed();
    }
    Ok(items)
}
