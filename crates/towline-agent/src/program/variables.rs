//! The environment of the command, with its task's variables.

use crate::files::{at, failure, gunzip};
use crate::sys;
use alloc::ffi::CString;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use rustix::fs::OFlags;
use towline_protocol::launch::Launch;
use towline_protocol::tasks;

const INDEX: &str = "TOWLINE_INDEX";
/// The most of the rows that is kept in memory.
const LARGEST_TABLE: usize = 64 << 20;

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

    pub fn add_all(&mut self, variables: &[(String, String)]) {
        for (name, value) in variables {
            self.set(name, value);
        }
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
        self.add_all(&Table::read(table, |row| row == index)?.row(index)?);
        Ok(())
    }
}

/// The variables of tasks.
#[derive(Default)]
pub struct Table {
    text: Vec<u8>,
    /// Where each row ends in that.
    ends: Vec<u32>,
}

impl Table {
    /// Reads the gzipped table, and keeps the rows that are wanted.
    pub fn read(path: &str, is_wanted: impl Fn(u32) -> bool) -> Result<Self, String> {
        let mut table = Self::default();
        let take_in = |text: &[u8]| {
            for piece in text.split_inclusive(|byte| *byte == b'\n') {
                if is_wanted(table.ends.len() as u32) {
                    if table.text.len() + piece.len() > LARGEST_TABLE {
                        return Err(failure(format!("the rows of --each take more than {} MiB", LARGEST_TABLE >> 20)));
                    }
                    table.text.extend_from_slice(piece);
                }
                if piece.ends_with(b"\n") {
                    table.ends.push(table.text.len() as u32);
                }
            }
            Ok(())
        };
        let file = sys::open(path, OFlags::RDONLY).map_err(at(path.as_bytes()));
        file.and_then(|file| gunzip(file, take_in)).map_err(|failure| failure.error)?;
        Ok(table)
    }

    pub fn row(&self, index: u32) -> Result<Vec<(String, String)>, String> {
        let read = || {
            let end = *self.ends.get(index as usize)?;
            let start = index.checked_sub(1).map_or(0, |before| self.ends[before as usize]);
            tasks::read_row(str::from_utf8(&self.text[start as usize..end as usize]).ok()?.strip_suffix('\n')?)
        };
        read().ok_or_else(|| "the table lacks this task".into())
    }
}
