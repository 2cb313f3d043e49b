//! The environment of the command, with its task's variables.

use crate::files::gunzip;
use crate::sys;
use alloc::ffi::CString;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use rustix::fs::OFlags;
use towline_protocol::launch::Launch;
use towline_protocol::tasks;

const INDEX: &str = "TOWLINE_INDEX";

#[derive(Clone)]
pub struct Environment(Vec<CString>);

fn value_in<'a>(entry: &'a CString, name: &str) -> Option<&'a [u8]> {
    entry.as_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b"=")
}

impl Environment {
    pub fn new(entries: Vec<CString>) -> Self {
        Self(entries)
    }

    pub fn entries(&self) -> &[CString] {
        &self.0
    }

    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.0.iter().find_map(|entry| value_in(entry, name))
    }

    fn set(&mut self, name: &str, value: &str) {
        self.0.retain(|entry| value_in(entry, name).is_none());
        self.0.extend(CString::new(format!("{name}={value}")));
    }

    /// Names a kind of terminal, as a container runtime does when it gives one.
    pub fn add_terminal(&mut self) {
        if self.get("TERM").is_none() {
            self.set("TERM", "xterm");
        }
    }

    /// All pods of a Job have the same variables, so each task's own are set here.
    pub fn add_task(&mut self, launch: &Launch) -> Result<(), String> {
        let Some(indexes) = &launch.indexes else { return Ok(()) };
        let position = self.get(INDEX).and_then(|text| str::from_utf8(text).ok()?.parse().ok());
        let index = position.and_then(|position| tasks::nth_index(indexes, position)).ok_or("the pod has no index")?;
        self.set(INDEX, &index.to_string());
        let Some(table) = &launch.tasks else { return Ok(()) };
        let row = read_line(table, index)?;
        let variables = str::from_utf8(&row).ok().and_then(tasks::read_row).ok_or("the table lacks this task")?;
        for (name, value) in variables {
            self.set(&name, &value);
        }
        Ok(())
    }
}

fn read_line(path: &str, wanted: u32) -> Result<Vec<u8>, String> {
    let file = sys::open(path, OFlags::RDONLY).map_err(|error| format!("{path}: {}", sys::describe(error)))?;
    let mut line = Vec::new();
    let mut number = 0;
    let read = gunzip(file, |text| {
        for byte in text {
            if *byte == b'\n' {
                number += 1;
            } else if number == wanted {
                line.push(*byte);
            }
        }
        Ok(())
    });
    read.map(|()| line).map_err(|failure| failure.error)
}
