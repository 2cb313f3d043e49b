//! The agent's Unix socket. Its address is abstract, so the container needs no writable folder.
//!
//! Any process on the pod's network can reach such an address, which with `hostNetwork` is the whole node. So each
//! side checks that the other is the same user in the same container.

use crate::sys;
use alloc::ffi::CString;
use alloc::format;
use rustix::fd::OwnedFd;
use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

const BACKLOG: i32 = 64;

/// What tells a process's container from others.
fn mount_namespace(process: &str) -> Option<CString> {
    rustix::fs::readlink(format!("/proc/{process}/ns/mnt"), []).ok()
}

fn address(name: Option<&str>) -> Result<SocketAddrUnix> {
    let of_container = [b"towline-agent/", mount_namespace("self").unwrap_or_default().as_bytes()].concat();
    SocketAddrUnix::new_abstract_name(name.map_or(&of_container, str::as_bytes))
}

fn is_trusted(socket: &OwnedFd) -> bool {
    sys::peer_of(socket).is_ok_and(|(process, user)| {
        user == rustix::process::geteuid().as_raw() && mount_namespace(&format!("{process}")) == mount_namespace("self")
    })
}

/// `name` is that of a job that is no container, or of one of a worker's attempts.
pub fn listen(name: Option<&str>) -> Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    net::bind(&socket, &address(name)?)?;
    net::listen(&socket, BACKLOG)?;
    Ok(socket)
}

/// The next connection that may be served, if one is waiting.
pub fn accept(listener: &OwnedFd) -> Option<OwnedFd> {
    net::accept_with(listener, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK).ok().filter(is_trusted)
}

pub fn connect(name: Option<&str>) -> Result<OwnedFd> {
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    net::connect(&socket, &address(name)?)?;
    if is_trusted(&socket) { Ok(socket) } else { Err(Errno::ACCESS) }
}
