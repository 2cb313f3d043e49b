//! Keeps the outputs of one attempt apart from those of others in the same pod.
//!
//! An attempt writes them in place if it can, and they are removed once they have been fetched. Otherwise it gets a
//! working folder of its own, with copies of the fetched paths and links to all else.

use crate::files::{self, Untouched, at, is_folder, names_in};
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use rustix::fs::{self, Mode};
use towline_protocol::Exit;
use towline_protocol::work::{Assignment, OutputPath};

#[derive(Default)]
pub struct Outputs {
    /// What goes when this does: the attempt's folder or the link in its place, and the paths that had nothing.
    to_remove: Vec<Vec<u8>>,
    to_empty: Vec<Vec<u8>>,
    pub untouched: Vec<Untouched>,
}

fn join(folder: &[u8], name: &[u8]) -> Vec<u8> {
    if name.starts_with(b"/") { name.into() } else { [folder, b"/", name].concat() }
}

fn is_blank(path: &[u8]) -> bool {
    fs::stat(path).ok().is_none_or(|found| files::is_empty(path, &found))
}

/// Makes `to` stand for the folder `from`. `fetched` are the paths within it that need a copy.
fn mirror(from: &[u8], to: &[u8], fetched: &[&[u8]]) -> Result<(), Exit> {
    if fetched.iter().any(|path| path.is_empty()) {
        return files::copy_tree(from, to);
    }
    fs::mkdir(to, Mode::from_raw_mode(0o755)).map_err(at(to))?;
    for name in names_in(from) {
        let rest_within = |path: &&'_ [u8]| match path.strip_prefix(&name[..])? {
            [] => Some(Vec::new()),
            [b'/', rest @ ..] => Some(rest.to_vec()),
            _ => None,
        };
        let within: Vec<_> = fetched.iter().filter_map(rest_within).collect();
        let (from, to) = (join(from, &name), join(to, &name));
        if within.iter().any(Vec::is_empty) || (!within.is_empty() && is_folder(&from)) {
            mirror(&from, &to, &within.iter().map(Vec::as_slice).collect::<Vec<_>>())?;
        } else {
            fs::symlink(&from[..], &to[..]).map_err(at(&to))?;
        }
    }
    Ok(())
}

impl Outputs {
    /// Makes `own` the folder that the attempt starts in, or a link to `shared`. Says whether it is a folder.
    pub fn prepare(&mut self, job: &Assignment, is_array: bool, shared: &[u8], own: &[u8]) -> Result<bool, Exit> {
        let is_relative = |output: &&OutputPath| !output.path.starts_with('/');
        let relative: Vec<_> = job.outputs.iter().filter(is_relative).map(|output| output.path.as_bytes()).collect();
        let would_mix = |path: &&[u8]| job.slots > 1 || !is_blank(&join(shared, path));
        let is_apart = is_array && relative.iter().any(would_mix);
        self.to_remove.push(own.into());
        if is_apart {
            mirror(shared, own, &relative)?;
        } else {
            fs::symlink(shared, own).map_err(at(own))?;
        }
        let mut to_prepare = Vec::new();
        for output in &job.outputs {
            let path = join(if is_apart { own } else { shared }, output.path.as_bytes());
            let is_there = fs::stat(&path[..]).is_ok();
            if output.is_folder || is_there {
                let kind = if output.is_folder { 'd' } else { 'e' };
                to_prepare.push(format!("{kind}:{}", String::from_utf8_lossy(&path)));
            }
            if !output.is_in_volume && is_blank(&path) {
                if is_there { self.to_empty.push(path) } else { self.to_remove.push(path) }
            }
        }
        self.untouched = files::prepare_outputs(&to_prepare)?;
        Ok(is_apart)
    }
}

impl Drop for Outputs {
    fn drop(&mut self) {
        for path in &self.to_empty {
            files::make_empty(path);
        }
        for path in &self.to_remove {
            files::remove_tree(path);
        }
    }
}
