//! The `towline` command.

fn main() {
    let arguments = std::env::args_os().collect();
    // Only local jobs need the program's own path, so everything else works without it.
    let self_command = std::env::current_exe().map(|path| vec![path]).unwrap_or_default();
    std::process::exit(towline_cli::main(arguments, self_command));
}
