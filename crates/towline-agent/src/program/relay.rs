//! What a client starts through exec: it passes bytes between its own streams and the agent's socket.

use crate::socket;
use crate::sys::{self, CHUNK};
use alloc::format;
use core::mem::MaybeUninit;
use core::time::Duration;
use rustix::event::{PollFd, PollFlags};
use rustix::fd::{AsFd, BorrowedFd, OwnedFd};
use rustix::io::{Errno, Result};
use towline_protocol::launch::NO_AGENT_CODE;

/// A container counts as running a moment before its agent listens.
const TRIES: u32 = 50;
const PAUSE: Duration = Duration::from_millis(10);

pub fn connect(name: Option<&str>) -> Result<OwnedFd> {
    for _ in 1..TRIES {
        match socket::connect(name) {
            Err(Errno::CONNREFUSED) => sys::sleep(PAUSE),
            connected => return connected,
        }
    }
    socket::connect(name)
}

/// Gives the exit code.
pub fn complain(error: Errno) -> u8 {
    sys::complain(&format!("the container's agent does not answer: {}", sys::describe(error)));
    1
}

/// `name` is the socket of one of a worker's attempts.
pub fn run(name: Option<&str>) -> u8 {
    sys::block_signals(true);
    let socket = match connect(name) {
        Ok(socket) => socket,
        Err(Errno::CONNREFUSED) if name.is_some() => return NO_AGENT_CODE,
        Err(error) => return complain(error),
    };
    let mut buffer = [const { MaybeUninit::uninit() }; CHUNK];
    // Both sides always take what comes, so a write never blocks for long.
    let mut copy = |from: BorrowedFd<'_>, to: BorrowedFd<'_>| match rustix::io::read(from, &mut buffer)? {
        ([], _) => Ok(false),
        (bytes, _) => sys::write_all(to, bytes).map(|()| true),
    };
    loop {
        let mut ready = [sys::standard(0), socket.as_fd()].map(|from| PollFd::from_borrowed_fd(from, PollFlags::IN));
        if rustix::event::poll(&mut ready, None).is_err_and(|error| error != Errno::INTR) {
            return 1;
        }
        let [from_client, from_agent] = ready.map(|descriptor| !descriptor.revents().is_empty());
        // An agent that takes no more may have said something last, which is still to be passed on.
        if from_client && !matches!(copy(sys::standard(0), socket.as_fd()), Ok(true) | Err(Errno::PIPE)) {
            return 0;
        }
        if from_agent && copy(socket.as_fd(), sys::standard(1)) != Ok(true) {
            return 0;
        }
    }
}
