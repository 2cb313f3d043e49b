use super::{Signal, Value, wait_until};
use std::io::Read;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

type Collected = Arc<Mutex<Vec<u8>>>;

/// A command that runs while the test goes on. It is killed when dropped.
pub struct Running {
    child: Child,
    stdout: Collected,
    stderr: Collected,
    is_paused: Arc<AtomicBool>,
    readers: Vec<JoinHandle<()>>,
}

fn collect(mut source: impl Read + Send + 'static, is_paused: Arc<AtomicBool>) -> (Collected, JoinHandle<()>) {
    let collected = Collected::default();
    let sink = collected.clone();
    let reader = std::thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = source.read(&mut buffer) {
            sink.lock().unwrap().extend_from_slice(&buffer[..length]);
            while is_paused.load(Ordering::Relaxed) {
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
        }
    });
    (collected, reader)
}

fn text(collected: &Collected) -> String {
    String::from_utf8_lossy(&collected.lock().unwrap()).into_owned()
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let is_paused = Arc::new(AtomicBool::new(false));
        let (stdout, first) = collect(child.stdout.take().unwrap(), is_paused.clone());
        let (stderr, second) = collect(child.stderr.take().unwrap(), Arc::default());
        Self { child, stdout, stderr, is_paused, readers: vec![first, second] }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn take_stdin(&mut self) -> ChildStdin {
        self.child.stdin.take().unwrap()
    }

    pub fn stdout(&self) -> String {
        text(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        text(&self.stderr)
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Stops or resumes reading its stdout.
    pub fn pause_reading(&self, is_paused: bool) {
        self.is_paused.store(is_paused, Ordering::Relaxed);
    }

    #[track_caller]
    fn await_text(&mut self, collected: Collected, wanted: &str) -> &mut Self {
        let mut has_ended = false;
        wait_until(&format!("it writes {wanted:?}"), || {
            has_ended = !self.is_running() && self.readers.iter().all(JoinHandle::is_finished);
            has_ended || text(&collected).contains(wanted)
        });
        assert!(text(&collected).contains(wanted), "it ended without writing {wanted:?}:\n{}", self.stderr());
        self
    }

    #[track_caller]
    pub fn await_stdout(&mut self, wanted: &str) -> &mut Self {
        self.await_text(self.stdout.clone(), wanted)
    }

    #[track_caller]
    pub fn await_stderr(&mut self, wanted: &str) -> &mut Self {
        self.await_text(self.stderr.clone(), wanted)
    }

    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal).unwrap();
        self
    }

    #[track_caller]
    pub fn finish(&mut self) -> Ended {
        self.pause_reading(false);
        wait_until("it exits", || !self.is_running());
        self.readers.drain(..).for_each(|reader| reader.join().unwrap());
        let code = self.child.wait().unwrap().code();
        let bytes = self.stdout.lock().unwrap().clone();
        Ended { code, bytes, stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if std::thread::panicking() && !self.readers.is_empty() {
            eprintln!("--- stderr of a command that had not ended:\n{}", self.stderr());
        }
        self.pause_reading(false);
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

pub struct Ended {
    pub code: Option<i32>,
    pub bytes: Vec<u8>,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    fn report(&self) -> String {
        format!("exit {:?}\n--- stdout\n{:.2000}\n--- stderr\n{}", self.code, self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == Some(code), "expected exit {code}, got {}", self.report());
        self
    }

    #[track_caller]
    pub fn prints(self, expected: &str) -> Self {
        let difference = self.stdout.lines().zip(expected.lines()).enumerate().find(|(_, (got, wanted))| got != wanted);
        let counts = (self.stdout.lines().count(), expected.lines().count());
        assert!(
            self.stdout == expected,
            "stdout differs (lines: {counts:?}; first difference: {difference:?})\n{}",
            self.report()
        );
        self
    }

    /// The same for lines that may come in any order.
    #[track_caller]
    pub fn prints_lines(self, expected: &[&str]) -> Self {
        let (mut lines, mut expected): (Vec<_>, _) = (self.stdout.lines().collect(), expected.to_vec());
        lines.sort_unstable();
        expected.sort_unstable();
        assert!(lines == expected, "stdout is not {:.2000}\n{}", format!("{expected:?}"), self.report());
        self
    }

    #[track_caller]
    pub fn prints_part(self, part: &str) -> Self {
        assert!(self.stdout.contains(part), "stdout lacks {part:?}\n{}", self.report());
        self
    }

    #[track_caller]
    pub fn says(self, part: &str) -> Self {
        assert!(self.stderr.contains(part), "stderr lacks {part:?}\n{}", self.report());
        self
    }

    #[track_caller]
    pub fn never_says(self, part: &str) -> Self {
        assert!(!self.stderr.contains(part), "stderr has {part:?}\n{}", self.report());
        self
    }

    /// The last command that it suggested on stderr, of those that start like this.
    #[track_caller]
    pub fn suggestion(&self, start: &str) -> String {
        let quoted = self.stderr.split('`').skip(1).step_by(2);
        let command = quoted.filter(|command| command.starts_with(start)).last();
        command.unwrap_or_else(|| panic!("it does not suggest {start:?}\n{}", self.report())).to_owned()
    }

    #[track_caller]
    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON Lines: {}", self.report())))
            .collect()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON: {}", self.report()))
    }

    /// The job in the last line of a stream.
    #[track_caller]
    pub fn result(&self) -> Value {
        let last = self.json_lines().pop().unwrap_or_default();
        assert!(last["type"] == "result", "the last line is no result: {}", self.report());
        last["job"].clone()
    }
}
