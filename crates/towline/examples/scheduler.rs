//! A scheduler that can be killed at any moment: `scheduler STATE_FILE SCRIPT…` runs each script once.

use futures::StreamExt;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use towline::{Client, Executor, ExecutorOptions, JobSpec, KnownTask, Launcher};

#[derive(Default, Serialize, Deserialize)]
struct Ledger {
    tasks: BTreeMap<usize, KnownTask>,
    ended: Vec<usize>,
}

impl Ledger {
    fn save(&self, path: &str) -> std::io::Result<()> {
        std::fs::write(format!("{path}.new"), serde_json::to_vec(self)?)?;
        std::fs::rename(format!("{path}.new"), path)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().nth(1).ok_or("usage: scheduler STATE_FILE SCRIPT…")?;
    let mut ledger: Ledger =
        std::fs::read(&path).map_or(Ok(Ledger::default()), |text| serde_json::from_slice(&text))?;
    let launcher = Launcher::new(&Client::connect().await?, JobSpec::new(["sh", "-c"]).image("busybox:1.35"));
    let (executor, mut events) =
        Executor::start(launcher, ExecutorOptions::default().known(ledger.tasks.values().cloned()))?;
    for (number, script) in std::env::args().skip(2).enumerate() {
        if let Some(task) = ledger.tasks.get(&number) {
            executor.reconcile(task.clone()).await?;
        } else if !ledger.ended.contains(&number) {
            // With a key, a crash before the id is saved starts no second job.
            let spec = JobSpec::new([script]).key(format!("{path} {number}")).name(format!("step-{number}"));
            let id = executor.run(spec, number.into()).await?;
            ledger.tasks.insert(number, KnownTask::new(id, number.into()));
            ledger.save(&path)?;
        }
    }
    while !ledger.tasks.is_empty() {
        let event = events.next().await.ok_or("the events ended")?;
        let number = usize::deserialize(&event.metadata)?;
        if event.is_final {
            ledger.tasks.remove(&number);
            ledger.ended.push(number);
        } else {
            ledger.tasks.entry(number).and_modify(|task| task.phase = Some(event.phase));
        }
        ledger.save(&path)?;
        println!("{number} {}", format!("{:?}", event.phase).to_lowercase());
    }
    executor.stop().await;
    Ok(())
}
