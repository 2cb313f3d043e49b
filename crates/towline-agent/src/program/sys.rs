//! The system calls that rustix leaves to a C library, and small helpers around others.
#![allow(unsafe_code, reason = "these are raw system calls")]

use alloc::ffi::CString;
use alloc::string::String;
use alloc::vec::Vec;
use core::ffi::{CStr, c_char};
use core::time::Duration;
use rustix::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::process::{Pid, Signal};
use syscalls::{Sysno, syscall};

/// The size of each read and write of bulk data.
pub const CHUNK: usize = 64 << 10;
/// No descriptor of the agent's is higher, since its sessions are limited.
const HIGHEST_DESCRIPTOR: usize = 1023;

fn checked(result: core::result::Result<usize, syscalls::Errno>) -> Result<usize> {
    result.map_err(|error| Errno::from_raw_os_error(error.into_raw()))
}

pub fn exit(code: u8) -> ! {
    loop {
        // SAFETY: it takes no pointer. It does not return, so there is no error to handle.
        unsafe { syscall!(Sysno::exit_group, code) }.ok();
    }
}

/// Gives the child's id in the parent, and none in the child.
pub fn fork() -> Result<Option<Pid>> {
    // SAFETY: the program has one thread, so the child's copy of its memory is consistent.
    let id = checked(unsafe { syscall!(Sysno::clone, Signal::CHILD.as_raw(), 0, 0, 0, 0) })?;
    Ok(Pid::from_raw(id as i32))
}

/// Returns only if it fails.
pub fn execute(path: &CStr, arguments: &[CString], environment: &[CString]) -> Errno {
    let pointers = |list: &[CString]| -> Vec<*const c_char> {
        list.iter().map(|item| item.as_ptr()).chain([core::ptr::null()]).collect()
    };
    let arguments = pointers(arguments);
    let environment = pointers(environment);
    // SAFETY: both lists end with a null, and they and their strings outlive the call.
    let result = unsafe { syscall!(Sysno::execve, path.as_ptr(), arguments.as_ptr(), environment.as_ptr()) };
    checked(result).err().unwrap_or(Errno::NOEXEC)
}

/// Blocks all signals, or none.
pub fn block_signals(are_blocked: bool) {
    const SET_MASK: usize = 2;
    let mask = if are_blocked { u64::MAX } else { 0 };
    // SAFETY: the mask has the size that is passed. With valid arguments the call cannot fail.
    unsafe { syscall!(Sysno::rt_sigprocmask, SET_MASK, &raw const mask, 0, size_of::<u64>()) }.ok();
}

/// A descriptor from which [`next_signal`] reads the blocked signals.
pub fn signal_descriptor() -> Result<OwnedFd> {
    let mask = u64::MAX;
    let flags = (OFlags::CLOEXEC | OFlags::NONBLOCK).bits();
    // SAFETY: the mask has the size that is passed, and the new descriptor has no other owner.
    unsafe {
        let descriptor = checked(syscall!(Sysno::signalfd4, usize::MAX, &raw const mask, size_of::<u64>(), flags))?;
        Ok(OwnedFd::from_raw_fd(descriptor as i32))
    }
}

/// The next signal, and whether it has come from outside the container, where its sender has no process id.
pub fn next_signal(descriptor: &OwnedFd) -> Option<(Signal, bool)> {
    let mut record = [0; 128];
    rustix::io::read(descriptor, &mut record).ok()?;
    let &[number, _error, _code, sender, ..] = record.as_chunks().0 else { return None };
    Some((signal(i32::from_ne_bytes(number))?, sender == [0; 4]))
}

pub fn signal(number: i32) -> Option<Signal> {
    // SAFETY: no C library is here to reserve any of Linux's signals.
    (1..=64).contains(&number).then(|| unsafe { Signal::from_raw_unchecked(number) })
}

/// Closes the agent's own descriptors but one, and leaves those that a local job has inherited. Only a child may do
/// this, which then never drops their owners.
pub fn close_all_but(kept: &OwnedFd) {
    const GET_FLAGS: usize = 1;
    const CLOSE_ON_EXEC: usize = 1;
    for descriptor in (3..=HIGHEST_DESCRIPTOR).filter(|descriptor| *descriptor != kept.as_raw_fd() as usize) {
        // SAFETY: see above. Most of them are not open, which is the only error.
        unsafe {
            if syscall!(Sysno::fcntl, descriptor, GET_FLAGS) == Ok(CLOSE_ON_EXEC) {
                syscall!(Sysno::close, descriptor).ok();
            }
        }
    }
}

/// The time since some fixed moment.
pub fn now() -> Duration {
    const MONOTONIC: usize = 1;
    clock(MONOTONIC)
}

/// The time since 1970.
pub fn wall_time() -> Duration {
    const REAL: usize = 0;
    clock(REAL)
}

fn clock(id: usize) -> Duration {
    let mut time = [0u64; 2];
    // SAFETY: a timespec is two words. With a valid clock the call cannot fail.
    unsafe { syscall!(Sysno::clock_gettime, id, time.as_mut_ptr()) }.ok();
    Duration::new(time[0], time[1] as u32)
}

pub fn sleep(time: Duration) {
    // Waking early does no harm to any caller.
    rustix::event::poll(&mut [], time.try_into().ok().as_ref()).ok();
}

/// The CPU time of all the children that have been reaped, and the peak memory of the largest, in bytes.
pub fn usage_of_children() -> (Duration, u64) {
    const CHILDREN: usize = usize::MAX;
    let mut usage = [0u64; 18];
    // SAFETY: an rusage is 18 words. With valid arguments the call cannot fail.
    unsafe { syscall!(Sysno::getrusage, CHILDREN, usage.as_mut_ptr()) }.ok();
    let [user_seconds, user_micros, system_seconds, system_micros, peak_kibibytes, ..] = usage;
    let time = Duration::from_secs(user_seconds + system_seconds) + Duration::from_micros(user_micros + system_micros);
    (time, peak_kibibytes << 10)
}

/// The process at the other end of a Unix socket, which is 0 if it is in another namespace, and its user.
pub fn peer_of(socket: &OwnedFd) -> Result<(u32, u32)> {
    const SOCKET_LEVEL: usize = 1;
    const PEER_CREDENTIALS: usize = 17;
    let mut peer = [0u32; 3];
    let mut size = size_of_val(&peer) as u32;
    // SAFETY: a ucred is three numbers. rustix has this call, but assumes that the process is never 0.
    checked(unsafe {
        syscall!(
            Sysno::getsockopt,
            socket.as_raw_fd(),
            SOCKET_LEVEL,
            PEER_CREDENTIALS,
            peer.as_mut_ptr(),
            &raw mut size
        )
    })?;
    Ok((peer[0], peer[1]))
}

/// Stdin, stdout or stderr.
pub fn standard(descriptor: i32) -> BorrowedFd<'static> {
    // SAFETY: the agent only ever replaces these three, and never closes them.
    unsafe { BorrowedFd::borrow_raw(descriptor) }
}

pub fn open(path: impl rustix::path::Arg, flags: OFlags) -> Result<OwnedFd> {
    rustix::fs::open(path, flags | OFlags::CLOEXEC | OFlags::NOCTTY, Mode::from_raw_mode(0o666))
}

pub fn set_nonblocking(descriptor: impl AsFd) -> Result<()> {
    rustix::fs::fcntl_setfl(&descriptor, rustix::fs::fcntl_getfl(&descriptor)? | OFlags::NONBLOCK)
}

pub fn write_all(descriptor: impl AsFd, mut bytes: &[u8]) -> Result<()> {
    while !bytes.is_empty() {
        bytes = &bytes[rustix::io::write(&descriptor, bytes)?..];
    }
    Ok(())
}

/// Reads up to the end, an error, or about `most` bytes.
pub fn read_some(descriptor: impl AsFd, most: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut buffer = [0; 4096];
    while bytes.len() < most
        && let Ok(length @ 1..) = rustix::io::read(&descriptor, &mut buffer)
    {
        bytes.extend_from_slice(&buffer[..length]);
    }
    bytes
}

/// The start of a small file; none if it cannot be opened.
pub fn read_text(path: &str) -> Option<String> {
    let bytes = read_some(open(path, OFlags::RDONLY).ok()?, CHUNK);
    Some(String::from_utf8_lossy(&bytes).into())
}

/// An error in the words that a container runtime has for it.
pub fn describe(error: Errno) -> String {
    let words = match error {
        Errno::NOENT => "no such file or directory",
        Errno::ACCESS => "permission denied",
        Errno::PERM => "operation not permitted",
        Errno::NOEXEC => "exec format error",
        Errno::NOTDIR => "not a directory",
        Errno::ISDIR => "is a directory",
        Errno::ROFS => "read-only file system",
        Errno::NOSPC => "no space left on device",
        Errno::DQUOT => "disk quota exceeded",
        Errno::NOMEM => "cannot allocate memory",
        Errno::TOOBIG => "argument list too long",
        Errno::NAMETOOLONG => "file name too long",
        Errno::LOOP => "too many levels of symbolic links",
        Errno::BUSY => "device or resource busy",
        Errno::IO => "input/output error",
        _ => return alloc::format!("system error {}", error.raw_os_error()),
    };
    words.into()
}

pub fn complain(message: &str) {
    for part in ["towline-agent: ", message, "\n"] {
        // There is nowhere else to say it.
        write_all(standard(2), part.as_bytes()).ok();
    }
}
