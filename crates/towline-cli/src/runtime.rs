//! The async runtime, tuned for a process that mostly waits on a few streams.
//!
//! The kubelet sends each line by itself, and waking for each costs several times more than reading
//! it. So while lines pour in, the runtime naps whenever it runs dry, and finds many when it wakes.

use std::cell::Cell;
use std::time::{Duration, Instant};
use towline::Output;

const NAP: Duration = Duration::from_millis(100);
/// This many fresh lines in the time of a nap mean that they pour in, and are good for this many naps.
const POURING_LINES: usize = 100;
const NAPS_FOR_A_BATCH: u8 = 3;
/// With this much work between naps there is no time to spare, and napping would cap the throughput.
const SATURATED: Duration = Duration::from_millis(25);

thread_local! {
    static NAPS_LEFT: Cell<u8> = const { Cell::new(0) };
    static RECENT_LINES: Cell<Option<(Instant, usize)>> = const { Cell::new(None) };
    static LAST_WAKE: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Notes output that has arrived. Old lines are a replay, which is best done at full speed.
pub fn pace_by(output: &Output) {
    let Some((last, line)) = output.lines().enumerate().last() else { return };
    let (since, lines) = RECENT_LINES.get().filter(|(since, _)| since.elapsed() < NAP).unwrap_or((Instant::now(), 0));
    RECENT_LINES.set(Some((since, lines + last + 1)));
    if lines + last >= POURING_LINES {
        let is_fresh = jiff::Timestamp::now().duration_since(line.time()).as_millis().abs() < 2500;
        NAPS_LEFT.set(if is_fresh { NAPS_FOR_A_BATCH } else { 0 });
    }
}

fn nap_if_lines_pour_in() {
    let has_time = LAST_WAKE.get().is_some_and(|wake| wake.elapsed() < SATURATED);
    match NAPS_LEFT.get() {
        naps @ 1.. if has_time => {
            NAPS_LEFT.set(naps - 1);
            std::thread::sleep(NAP);
        }
        _ => NAPS_LEFT.set(0),
    }
}

/// Runs `work` on one thread. Tasks and blocking calls that remain are not waited for.
pub fn run<T>(work: impl Future<Output = T>) -> std::io::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .on_thread_park(nap_if_lines_pour_in)
        .on_thread_unpark(|| LAST_WAKE.set(Some(Instant::now())))
        .build()?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    Ok(result)
}
