//! The agent's loop, from the container's start to its end.

use crate::job::Job;
use crate::server::Server;
use crate::sys;
use crate::variables::Environment;
use crate::wakeup::Wakeup;
use alloc::ffi::CString;
use alloc::format;
use alloc::vec::Vec;
use core::time::Duration;
use rustix::fd::{AsFd, OwnedFd};
use rustix::process::{self, Signal, WaitOptions};
use towline_protocol::launch::Launch;

const NO_CODE: u8 = 125;

/// Gives the container's exit code.
pub fn run(launch: Launch, command: Vec<CString>, environment: Vec<CString>) -> u8 {
    sys::block_signals(true);
    let signals = match sys::signal_descriptor() {
        Ok(signals) => signals,
        Err(error) => {
            sys::complain(&format!("cannot take signals: {}", sys::describe(error)));
            return NO_CODE;
        }
    };
    // Where a pod shares its processes the agent is not the first. Without this, the first one reaps the orphans.
    process::set_child_subreaper(Some(process::getpid())).ok();
    let mut server = Server::new(launch.local.as_deref());
    let mut job = Job::start(launch, command, Environment::new(environment), sys::now());
    let mut has_left_supervisor = false;
    loop {
        let now = sys::now();
        take_signals(&signals, &mut job, &mut server, now);
        job.advance_worker(|id| server.has_process(id), now);
        job.advance(now);
        server.pump(&mut job, now);

        let mut wakeup = Wakeup::default();
        if let Some(ended_at) = job.ended_at().filter(|_| !server.is_attached()) {
            let until = job.stay.until(&job.launch, &job.report, ended_at);
            if now >= until {
                job.report.held_seconds = (now - ended_at).as_secs();
                if job.report.held_seconds > 0 && !has_left_supervisor {
                    job.leave_report();
                }
                return job.report.code;
            }
            if job.launch.local.is_some() && !has_left_supervisor {
                leave_supervisor(job.report.code);
                has_left_supervisor = true;
            }
            wakeup.at(until);
        }
        wakeup.when_readable(signals.as_fd());
        job.wake(now, &mut wakeup);
        server.wake(&job, &mut wakeup);
        wakeup.wait(now);
    }
}

fn take_signals(signals: &OwnedFd, job: &mut Job, server: &mut Server, now: Duration) {
    while let Some((signal, is_from_outside)) = sys::next_signal(signals) {
        match signal {
            Signal::CHILD => {
                while let Ok(Some((id, status))) = process::wait(WaitOptions::NOHANG) {
                    job.reaped(id, status, now);
                    server.reaped(id, status, job, now);
                }
            }
            // That one comes of the agent's own writes.
            Signal::PIPE => {}
            signal => job.signal(signal, is_from_outside, now),
        }
    }
}

/// A local job ends with the process that its supervisor started. So that one exits, and a copy stays in its place.
fn leave_supervisor(code: u8) {
    let Ok((reader, writer)) = rustix::pipe::pipe() else { sys::exit(code) };
    if sys::fork() == Ok(None) && process::setsid().is_ok() {
        return;
    }
    // The supervisor is going to kill this group, which the copy has left once it has closed the pipe.
    drop(writer);
    sys::read_some(reader, 1);
    sys::exit(code)
}
