//! Launches a job and awaits its result.

use towline::{Client, JobSpec};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let client = Client::connect().await?;
    let spec = JobSpec::new(["echo", "hello"]).image("busybox:1.35");
    let outcome = client.run(spec).await?;
    println!("{}", outcome.last_lines.join("\n"));
    outcome.check()?;
    Ok(())
}
