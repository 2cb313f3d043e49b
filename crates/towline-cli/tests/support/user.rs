use super::{Ended, Running};
use std::path::{Path, PathBuf};
use std::process::{ChildStdin, Command, Stdio};

/// Someone with an empty home folder and a clean environment, so no test sees the ambient kubeconfig.
pub struct User {
    home: tempfile::TempDir,
    variables: Vec<(String, String)>,
}

/// Splits flags at spaces. What follows ` -- ` is a script for `sh -c`.
pub fn words(line: &str) -> Vec<String> {
    let (flags, script) = line.split_once(" -- ").map_or((line, None), |(flags, script)| (flags, Some(script)));
    let command = script.into_iter().flat_map(|script| ["--", "sh", "-c", script]);
    flags.split_whitespace().chain(command).map(str::to_owned).collect()
}

impl User {
    pub fn new() -> Self {
        Self { home: tempfile::tempdir().unwrap(), variables: Vec::new() }
    }

    pub fn local() -> Self {
        let mut user = Self::new();
        user.set("TOWLINE_LOCAL", "true");
        user
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<Path>) -> &mut Self {
        self.variables.push((name.to_owned(), value.as_ref().display().to_string()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn store(&self) -> PathBuf {
        self.path(".local/state/towline")
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// Writes random bytes, and gives them.
    pub fn write_noise(&self, name: &str, size: usize) -> Vec<u8> {
        let mut bytes = vec![0; size];
        fastrand::fill(&mut bytes);
        self.write(name, &bytes);
        bytes
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// The library's example of this name, which Cargo builds beside the binary.
    pub fn example(&self, name: &str) -> Command {
        self.program(Path::new(env!("CARGO_BIN_EXE_towline")).with_file_name("examples").join(name).to_str().unwrap())
    }

    pub fn configure(&self, settings: &str) {
        self.write(".config/towline/config.toml", settings);
    }

    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        let binary = Path::new(env!("CARGO_BIN_EXE_towline"));
        let path = format!("{}:{}", binary.parent().unwrap().display(), std::env::var("PATH").unwrap());
        command
            .env_clear()
            .env("PATH", path)
            .env("HOME", self.home.path())
            .env("USER", "Ana.B")
            .envs(self.variables.iter().cloned());
        command.current_dir(self.home.path()).stdin(Stdio::null());
        command
    }

    /// `towline` with the [`words`] of `line`, to add to.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_towline"));
        command.args(words(line));
        command
    }

    pub fn start(&self, line: &str) -> Running {
        Running::start(&mut self.command(line))
    }

    /// With a pipe to its stdin.
    pub fn start_with_stdin(&self, line: &str) -> (Running, ChildStdin) {
        let mut running = Running::start(self.command(line).stdin(Stdio::piped()));
        let stdin = running.take_stdin();
        (running, stdin)
    }

    #[track_caller]
    pub fn towline(&self, line: &str) -> Ended {
        self.start(line).finish()
    }

    /// With further arguments, passed as they are.
    #[track_caller]
    pub fn towline_with(&self, line: &str, arguments: &[&str]) -> Ended {
        Running::start(self.command(line).args(arguments)).finish()
    }

    #[track_caller]
    pub fn shell(&self, script: &str) -> Ended {
        Running::start(self.program("bash").args(["-c", script])).finish()
    }

    #[track_caller]
    pub fn show(&self, name: &str) -> serde_json::Value {
        self.towline(&format!("show {name} -o json")).exits(0).json()
    }

    /// Whether any file of the store holds `text` as it is.
    pub fn store_holds(&self, text: &str) -> bool {
        Command::new("grep").args(["-rqaF", text]).arg(self.store()).status().unwrap().success()
    }
}
