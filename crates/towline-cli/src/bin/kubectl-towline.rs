//! What kubectl looks for when it is given `kubectl towline`. It becomes the `towline` beside it.

use std::os::unix::process::CommandExt;

fn main() {
    let beside = std::env::current_exe().map(|own| own.with_file_name("towline")).ok().filter(|path| path.exists());
    let mut towline = std::process::Command::new(beside.unwrap_or_else(|| "towline".into()));
    let error = towline.arg0("kubectl-towline").args(std::env::args_os().skip(1)).exec();
    eprintln!("error: cannot run towline: {error}");
    std::process::exit(125);
}
