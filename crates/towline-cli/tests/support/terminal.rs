use super::{Signal, User, wait_until, words};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};
use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;
use std::sync::{Arc, Mutex};

/// Towline in a real pseudo-terminal, which is its controlling one.
pub struct Terminal {
    child: Child,
    keyboard: File,
    device: File,
    first_modes: String,
    screen: Arc<Mutex<Vec<u8>>>,
}

fn modes(device: &File) -> String {
    format!("{:?}", tcgetattr(device).unwrap())
}

fn set_size(device: &File, columns: u16, rows: u16) {
    tcsetwinsize(device, Winsize { ws_col: columns, ws_row: rows, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
}

impl Terminal {
    /// It has 100 columns and 30 rows.
    pub fn start(user: &User, line: &str) -> Self {
        let keyboard = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap());
        grantpt(&keyboard).and(unlockpt(&keyboard)).unwrap();
        let path = ptsname(&keyboard, Vec::new()).unwrap();
        let flags = rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
        let device = File::from(rustix::fs::open(path, flags, rustix::fs::Mode::empty()).unwrap());
        set_size(&device, 100, 30);
        let first_modes = modes(&device);

        let mut command = user.program("setsid");
        command.args(["--ctty", env!("CARGO_BIN_EXE_towline")]).args(words(line)).env("TERM", "xterm");
        let stream = || device.try_clone().unwrap();
        let child = command.stdin(stream()).stdout(stream()).stderr(stream()).spawn().unwrap();

        let screen = Arc::<Mutex<Vec<u8>>>::default();
        let (mut source, sink) = (keyboard.try_clone().unwrap(), screen.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = source.read(&mut buffer) {
                sink.lock().unwrap().extend_from_slice(&buffer[..length]);
            }
        });
        Self { child, keyboard, device, first_modes, screen }
    }

    pub fn screen(&self) -> String {
        String::from_utf8_lossy(&self.screen.lock().unwrap()).into_owned()
    }

    #[track_caller]
    pub fn await_text(&mut self, wanted: &str) -> &mut Self {
        wait_until(&format!("it shows {wanted:?}"), || self.screen().contains(wanted));
        self
    }

    /// Waits until Towline has taken the terminal over.
    #[track_caller]
    pub fn await_raw_mode(&mut self) -> &mut Self {
        wait_until("the terminal is raw", || {
            !tcgetattr(&self.device).unwrap().local_modes.contains(LocalModes::ICANON)
        });
        self
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn resize(&mut self, columns: u16, rows: u16) -> &mut Self {
        set_size(&self.device, columns, rows);
        self
    }

    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal).unwrap();
        self
    }

    /// Waits for this exit code, and checks that the terminal is as it was found.
    #[track_caller]
    pub fn exits(&mut self, code: i32) -> &mut Self {
        wait_until("it exits", || self.child.try_wait().unwrap().is_some());
        assert_eq!(self.child.wait().unwrap().code(), Some(code));
        assert_eq!(modes(&self.device), self.first_modes, "the terminal was not restored");
        self
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the screen\n{:?}", self.screen());
        }
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
