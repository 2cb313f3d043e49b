//! The `towline` command.

fn main() {
    std::process::exit(towline_cli::main(std::env::args_os().collect(), std::env::current_exe().into_iter().collect()));
}
