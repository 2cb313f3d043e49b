//! `towline rerun`.

use super::run::Run;
use clap::Args;

#[derive(Debug, Args)]
#[group(skip)]
#[command(mut_arg("from", |flag| flag.hide(true).conflicts_with("source")), mut_arg("filename", |flag| flag.hide(true).conflicts_with("source")))]
pub struct Rerun {
    /// NAME, job/NAME or pod/NAME
    #[arg(value_name = "NAME")]
    source: String,
    #[command(flatten)]
    run: Run,
}

impl Rerun {
    pub fn into_run(mut self) -> Run {
        let spec = &mut self.run.job.0;
        spec.from = Some(self.source);
        // The job is to run as it did, and `--from` by itself would stop its sidecars.
        spec.sidecars.get_or_insert_with(|| "wait".to_owned());
        self.run
    }
}
