//! What kubectl looks for when it is given `kubectl towline`. It becomes the `towline` beside it.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

/// What `towline` itself exits with when it could not start a job.
const CANNOT_RUN: i32 = 125;

/// The `towline` in this program's folder, or else the one on the `PATH`.
fn towline_path() -> PathBuf {
    if let Ok(own_path) = std::env::current_exe() {
        let sibling = own_path.with_file_name("towline");
        if sibling.exists() {
            return sibling;
        }
    }
    PathBuf::from("towline")
}

fn main() {
    let arguments = std::env::args_os().skip(1);
    let error = Command::new(towline_path()).arg0("kubectl-towline").args(arguments).exec();
    eprintln!("error: cannot run towline: {error}");
    std::process::exit(CANNOT_RUN);
}
