//! Shows jobs as they run and reports how they ended, for `run`, `attach`, `wait` and `logs`.

mod display;
mod failed_tasks;
mod final_report;
mod outcome;
mod result_file;
mod search;
mod view;
mod wait_reasons;

pub use display::{Followed, show_jobs, show_updates};
pub use final_report::FinalReport;
pub use result_file::ResultFile;
pub use search::limit_search;
pub use view::View;
