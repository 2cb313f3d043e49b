//! `--timeout` while the jobs to follow are still being looked for.

use std::time::Duration;
use towline::{Error, ErrorKind};
use towline_core::syntax::duration;

/// Long enough to give up on a cluster that refuses connections, and find the job in the store.
const SHORTEST_SEARCH: Duration = Duration::from_secs(10);

/// Gives up on the search once the timeout has run out.
pub async fn limit_search<T>(
    timeout: Option<Duration>,
    search: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let Some(timeout) = timeout else { return search.await };
    let limit = timeout.max(SHORTEST_SEARCH);
    match tokio::time::timeout(limit, search).await {
        Ok(found) => found,
        Err(_elapsed) => {
            let message = format!("no answer about the job came within {}", duration::brief(limit));
            Err(Error::new(ErrorKind::TimedOut, message))
        }
    }
}
