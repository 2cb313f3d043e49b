//! Runs many separate jobs at once: `fan_out COUNT print|store|skip COMMAND...`.
//!
//! The second argument says what becomes of their output. The image and all else come from the settings.

use futures::{StreamExt, TryStreamExt, stream::FuturesUnordered};
use towline::{Client, Error, Follow, JobHandle, JobSpec};

async fn print_lines(job: &JobHandle) -> Result<(), Error> {
    let mut lines = job.lines();
    while let Some(line) = lines.try_next().await? {
        println!("{} {}", job.name(), line.text());
    }
    Ok(())
}

async fn finish(submitting: impl Future<Output = Result<JobHandle, Error>>, output: &str) -> Result<(), Error> {
    let job = submitting.await?;
    let waiting = match output {
        "print" => return Box::pin(print_lines(&job)).await,
        "skip" => Follow::default().without_logs(),
        _ => Follow::default(),
    };
    let outcome = job.wait_with(waiting, |_| {}).await?;
    outcome.last_lines.last().into_iter().for_each(|line| println!("{line}"));
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [count, output, command @ ..] = &arguments[..] else { return Err("too few arguments".into()) };
    let client = Client::connect().await?;
    let run = |number: u32| finish(client.submit(JobSpec::new(command).prefix(format!("job-{number}"))), output);
    let mut jobs: FuturesUnordered<_> = (0..count.parse()?).map(run).collect();
    while let Some(ended) = jobs.next().await {
        ended?;
    }
    eprintln!("{:?}", client.counters());
    Ok(())
}
