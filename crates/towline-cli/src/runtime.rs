//! The async runtime of a process that mostly waits on a few streams.

/// Runs `work` on this thread. Tasks and blocking calls that remain are not waited for.
pub fn block_on<T>(work: impl Future<Output = T>) -> std::io::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    Ok(result)
}
