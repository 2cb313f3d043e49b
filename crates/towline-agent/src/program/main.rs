//! The first process of a job's container. It starts the command, passes on its signals and its output, and
//! serves the sessions of clients, who reach it through exec and a Unix socket.
//!
//! It has one thread, which never blocks. Whatever may block, such as reading files, is a child process.

#![no_std]
#![no_main]

extern crate alloc;

mod agent;
mod files;
mod job;
mod log;
mod multiplex;
mod pipes;
mod process;
mod relay;
mod runtime;
mod server;
mod session;
mod socket;
mod stay;
mod sys;
mod usage;
mod variables;
mod wakeup;
mod work_session;
mod worker;

use alloc::ffi::CString;
use alloc::vec::Vec;
use towline_protocol::launch::{self, Launch};

const USAGE_CODE: u8 = 125;

runtime::entry_point!(main);

fn main(mut arguments: Vec<CString>, environment: Vec<CString>) -> u8 {
    let mut words = arguments.iter().skip(1).map(|word| word.to_str().unwrap_or_default());
    match words.clone().next() {
        Some(launch::RELAY) => relay::run(words.nth(1)),
        Some(launch::MULTIPLEX) => multiplex::run(),
        Some(launch::TOUCH) => files::create_placeholders(words.skip(1)),
        _ => match Launch::parse(&mut words).map(|launch| (launch, words.count())) {
            Some((launch, length @ 1..)) => {
                let command = arguments.split_off(arguments.len() - length);
                agent::run(launch, command, environment)
            }
            _ => {
                sys::complain("this program is started by Towline");
                USAGE_CODE
            }
        },
    }
}
