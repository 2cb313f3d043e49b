//! `towline rerun`, which is `run` with an earlier job as its source.

use crate::args::RunFlags;
use clap::Args;

#[derive(Debug, Args)]
#[group(skip)]
// The job comes from NAME, so the other sources of one are ruled out.
#[command(mut_arg("from", |flag| flag.hide(true).conflicts_with("source")))]
#[command(mut_arg("filename", |flag| flag.hide(true).conflicts_with("source")))]
pub struct Rerun {
    /// NAME, job/NAME or pod/NAME
    #[arg(value_name = "NAME")]
    source: String,
    #[command(flatten)]
    flags: RunFlags,
}

impl Rerun {
    pub fn into_run_flags(mut self) -> RunFlags {
        let spec = &mut self.flags.job.spec;
        spec.from = Some(self.source);
        // The job is to run as it did, and `--from` by itself would stop its sidecars.
        if spec.sidecars.is_none() {
            spec.sidecars = Some("wait".to_owned());
        }
        self.flags
    }
}
