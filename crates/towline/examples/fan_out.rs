//! Runs many separate jobs at once: `fan_out COUNT print|store|skip COMMAND...`.
//!
//! The second argument says what becomes of their output. The image and all else come from the settings.

use futures::{StreamExt, TryStreamExt, stream::FuturesUnordered};
use towline::{Client, Error, Follow, JobHandle, JobSpec};

async fn print_lines(job: &JobHandle) -> Result<(), Error> {
    job.lines()
        .try_for_each(async |line| {
            println!("{} {}", job.name(), line.text());
            Ok(())
        })
        .await
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [count, output, command @ ..] = &arguments[..] else { return Err("too few arguments".into()) };
    let client = Client::connect().await?;
    let run = async |number: u32| {
        let job = client.submit(JobSpec::new(command).prefix(format!("job-{number}"))).await?;
        match output.as_str() {
            "print" => Box::pin(print_lines(&job)).await,
            "skip" => job.wait_with(Follow::default().without_logs(), |_| {}).await.map(drop),
            _ => job
                .wait()
                .await
                .map(|outcome| outcome.last_lines.last().into_iter().for_each(|line| println!("{line}"))),
        }
    };
    let mut jobs: FuturesUnordered<_> = (0..count.parse()?).map(run).collect();
    while let Some(ended) = jobs.next().await {
        ended?;
    }
    eprintln!("{:?}", client.counters());
    Ok(())
}
