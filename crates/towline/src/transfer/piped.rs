//! Moves a tar through a process in a job, which packs or unpacks it.

use crate::error::Result;
use crate::files::root_cause;
use crate::notices::Meter;
use crate::process::{PIPE_SIZE, Process};
use crate::task::blocking;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::Path;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio_util::io::SyncIoBridge;

/// Room for the fingerprints of a million files.
const LONGEST_STDERR: u64 = 8 << 20;
const LONGEST_COMPLAINT: usize = 1000;
/// A tar ends with two empty blocks, of which a reader takes one, and is padded to a whole record.
const BLOCK: u64 = 512;
const RECORD: u64 = 10240;
const LONGEST_PADDING: u64 = 1 << 20;

/// Why one path did not come.
pub struct DownloadError {
    /// Whether the command did not write the path, so that another try would do no better.
    pub is_missing: bool,
    pub message: String,
}

/// What both sides made of a transfer.
pub struct Piped<T> {
    pub code: i32,
    stderr: Vec<u8>,
    here: io::Result<T>,
    /// Whether the process closed its stream first, so that a failure here only follows from its own.
    was_cut: bool,
}

impl<T> Piped<T> {
    /// This side's result with the process's stderr, or the failure that came first.
    pub fn into_result(self) -> Result<(T, Vec<u8>), String> {
        match self.here {
            Ok(value) if self.code == 0 => Ok((value, self.stderr)),
            Err(error) if self.code == 0 || !self.was_cut => Err(root_cause(&error)),
            _ => {
                let complaint = String::from_utf8_lossy(&self.stderr[..self.stderr.len().min(LONGEST_COMPLAINT)]);
                Err(complaint.lines().next().map_or(format!("it exited with {}", self.code), str::to_owned))
            }
        }
    }
}

struct Metered<Stream> {
    stream: Stream,
    meter: Meter,
    length: u64,
    is_closed: bool,
}

impl<Stream> Metered<Stream> {
    fn new(stream: Stream, meter: Meter) -> Self {
        Self { stream, meter, length: 0, is_closed: false }
    }

    fn count(&mut self, moved: io::Result<usize>) -> io::Result<usize> {
        self.is_closed |= !matches!(moved, Ok(1..));
        self.length += *moved.as_ref().unwrap_or(&0) as u64;
        self.meter.reach(self.length);
        moved
    }
}

impl<Stream: Read> Read for Metered<Stream> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.stream.read(buffer);
        self.count(read)
    }
}

impl<Stream: Write> Write for Metered<Stream> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.stream.write(bytes);
        self.count(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}

/// All that a process may say. One that goes on beyond that has no end, and is hung up on.
async fn read_stderr(stderr: impl AsyncRead + Unpin, hang_up: impl FnOnce()) -> Vec<u8> {
    let mut bytes = Vec::new();
    // A pipe in memory cannot fail.
    stderr.take(LONGEST_STDERR + 1).read_to_end(&mut bytes).await.ok();
    if bytes.len() as u64 > LONGEST_STDERR {
        hang_up();
    }
    bytes
}

/// Gives the process `input`, and has `read` take the tar that it writes. That may block.
pub async fn receive_archive<T: Send + 'static>(
    process: Process,
    input: Vec<u8>,
    meter: Meter,
    read: impl FnOnce(&mut dyn Read) -> io::Result<T> + Send + 'static,
) -> Result<Piped<T>> {
    let read_whole = move |archive: &mut dyn Read| {
        let value = read(archive)?;
        match io::copy(&mut archive.take(LONGEST_PADDING), &mut io::sink())? {
            0..BLOCK => Err(io::Error::other("the archive was cut short")),
            LONGEST_PADDING => Err(io::Error::other("the archive goes on after its end")),
            _ => Ok(value),
        }
    };
    receive_output(process, input, meter, read_whole).await
}

/// The same for a `read` that takes all of the output, and does not look into it.
pub async fn receive_output<T: Send + 'static>(
    process: Process,
    input: Vec<u8>,
    meter: Meter,
    read: impl FnOnce(&mut dyn Read) -> io::Result<T> + Send + 'static,
) -> Result<Piped<T>> {
    let Process { control, mut stdin, stdout, stderr } = process;
    let mut archive = BufReader::with_capacity(PIPE_SIZE, Metered::new(SyncIoBridge::new(stdout), meter));
    let reading = async {
        let (value, was_cut) = blocking(move || (read(&mut archive), archive.get_ref().is_closed)).await;
        if !was_cut {
            control.hang_up();
        }
        (value, was_cut)
    };
    // A process that does not take it all says why.
    let feeding = async move { stdin.write_all(&input).await.ok() };
    let ((here, was_cut), stderr, _) = tokio::join!(reading, read_stderr(stderr, || control.hang_up()), feeding);
    let code = control.wait().await;
    Ok(Piped { code: if was_cut { code? } else { 0 }, stderr, here, was_cut })
}

/// Has `write` give the process a tar. That may block.
pub async fn send_archive(
    process: Process,
    meter: Meter,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
) -> Result<Piped<()>> {
    let Process { control, stdin, stdout, stderr } = process;
    let mut archive = BufWriter::with_capacity(PIPE_SIZE, Metered::new(SyncIoBridge::new(stdin), meter));
    let writing = blocking(move || {
        let written = write(&mut archive).and_then(|()| archive.flush());
        (written, archive.get_ref().is_closed)
    });
    let outputs = stdout.take(LONGEST_PADDING);
    let hang_up = || control.hang_up();
    let ((here, was_cut), stderr, _) =
        tokio::join!(writing, read_stderr(stderr, hang_up), read_stderr(outputs, hang_up));
    Ok(Piped { code: control.wait().await?, stderr, here, was_cut })
}

/// Writes a tar that has `source` as its one top entry.
pub fn write_archive(source: &Path, name: &Path, sink: &mut dyn Write) -> io::Result<()> {
    let mut archive = tar::Builder::new(sink);
    archive.follow_symlinks(false);
    archive.sparse(false);
    if source.is_dir() {
        archive.append_dir_all(name, source)?
    } else {
        archive.append_path_with_name(source, name)?
    }
    // Some programs read a whole record before they look for the end.
    io::copy(&mut io::repeat(0).take(RECORD), archive.into_inner()?).map(drop)
}
