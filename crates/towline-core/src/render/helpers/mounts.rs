//! Where sent and fetched paths are mounted, in the main container and in the helpers.

use crate::json::{list, put};
use crate::limits::check_count;
use crate::syntax::paths::{Fetch, JobPath, below};
use crate::{InputError, quoted};
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashSet};

pub const VOLUME: &str = "towline-files";
pub const SECRET_VOLUME: &str = "towline-cargo";
pub const SECRET_FOLDER: &str = "/.towline-cargo";
/// The working folder of a job that names none and has a relative path.
pub const WORKDIR: &str = "/work";
const MOST_SENT: usize = 10_000;
const MOST_FETCHED: usize = 1000;
/// Linux takes no longer one.
const LONGEST_PATH: usize = 4096;

/// The folders whose entries an image brings, and a few more that it fills. A mount would hide what is in them.
const SYSTEM_PARENTS: [&str; 9] =
    ["/bin", "/etc", "/lib", "/lib64", "/sbin", "/usr", "/usr/bin", "/usr/lib", "/usr/share"];
const SYSTEM_FOLDERS: [&str; 5] = ["/home", "/opt", "/root", "/var", "/var/log"];

/// Who moves the files, which decides what has to be mounted.
#[derive(Clone, Copy, PartialEq)]
pub enum Mounting {
    /// Other containers, which see only what is mounted.
    Helpers,
    /// The agent, as a user who may be unable to write anywhere else.
    AgentAsAnyUser,
    /// The agent, as a user who can write anywhere. Only what is sent may be mounted, to hide what is there.
    AgentAsRoot,
}

fn is_system_path(path: &str) -> bool {
    let parent = path.rsplit_once('/').map_or("", |(parent, _)| parent);
    SYSTEM_FOLDERS.contains(&path) || SYSTEM_PARENTS.contains(&path) || SYSTEM_PARENTS.contains(&parent)
}

pub struct Layout {
    workdir: String,
    pub gives_workdir: bool,
    /// The paths that are mounted from the shared volume, none inside another.
    shared: Vec<String>,
    /// The paths that must exist before the command starts, each with its letter for the setup script.
    created: BTreeMap<String, char>,
    /// The sent and fetched paths that are files.
    files: HashSet<String>,
    /// The main container's own mounts that hold something to fetch.
    borrowed: Vec<Value>,
}

fn mount_path(mount: &Value) -> &str {
    mount["mountPath"].as_str().unwrap_or_default()
}

fn shared_mount(path: &str, at: &str) -> Value {
    json!({"name": VOLUME, "mountPath": at, "subPath": format!("root{path}").trim_end_matches('/')})
}

/// Those of `paths` that lie in no other, sorted.
fn outermost(mut paths: Vec<String>) -> Vec<String> {
    // In this order, all that lies in a folder follows it directly.
    paths.sort_by(|one, other| one.split('/').cmp(other.split('/')));
    paths.dedup_by(|path, earlier| below(path, earlier).is_some());
    paths.sort();
    paths
}

impl Layout {
    pub fn of<'a>(
        main: &Value,
        sent: impl Iterator<Item = &'a JobPath> + Clone,
        fetches: &'a [Fetch],
        mounting: Mounting,
    ) -> Result<Self, InputError> {
        let own_mounts = main["volumeMounts"].as_array().map_or(&[][..], Vec::as_slice);
        let named = main["workingDir"].as_str();
        let workdir = named.unwrap_or(WORKDIR).to_owned();
        check_count(sent.clone().count(), MOST_SENT, "paths to --send")?;
        check_count(fetches.len(), MOST_FETCHED, "paths to --fetch")?;
        let lengths = sent.clone().chain(fetches.iter().map(|fetch| &fetch.path)).map(|path| path.text.len());
        check_count(lengths.fold(workdir.len(), usize::max), LONGEST_PATH, "bytes in a path")?;

        let gives_workdir =
            named.is_none() && sent.clone().chain(fetches.iter().map(|fetch| &fetch.path)).any(JobPath::is_relative);
        let mut files: HashSet<_> =
            sent.clone().filter(|path| !path.is_folder).map(|path| path.within(&workdir)).collect();
        let mut shared: Vec<_> = sent.map(|path| path.within(&workdir)).collect();
        if gives_workdir {
            shared.push(workdir.clone());
        }
        let mounted: HashSet<_> = own_mounts.iter().map(mount_path).collect();
        if let Some(taken) = shared.iter().find(|path| *path == "/" || mounted.contains(path.as_str())) {
            return Err(InputError::new(format!(
                "the job's files cannot go to {}, where it has a mount",
                quoted(taken)
            ))
            .hint("send them to another path, or choose another --workdir"));
        }
        let sent_count = shared.len();
        let mut created = BTreeMap::new();
        let mut is_borrowed = vec![false; own_mounts.len()];
        for Fetch { path, .. } in fetches {
            let whole = path.within(&workdir);
            for (mount, is_borrowed) in own_mounts.iter().map(mount_path).zip(&mut is_borrowed) {
                *is_borrowed |= below(&whole, mount).or(below(mount, &whole)).is_some();
            }
            if own_mounts.iter().any(|mount| below(&whole, mount_path(mount)).is_some()) {
                continue;
            }
            if mounting == Mounting::AgentAsAnyUser && is_system_path(&whole) {
                continue;
            }
            // Nothing in /tmp is missed, and with all of it shared the path may be a file or a folder.
            if below(&whole, "/tmp").is_some() {
                shared.push("/tmp".to_owned());
                created.insert("/tmp".to_owned(), 'd');
            }
            let is_covered = shared.iter().any(|folder| below(&whole, folder).is_some());
            if !is_covered || path.is_folder {
                let guess = if path.looks_like_a_file() { 'f' } else { 'e' };
                created.insert(whole.clone(), if path.is_folder { 'd' } else { guess });
            }
            shared.push(whole);
        }
        files.extend(created.iter().filter(|(_, letter)| **letter == 'f').map(|(path, _)| path.clone()));
        if mounting == Mounting::AgentAsRoot {
            shared.truncate(sent_count);
            // In a volume, which may outlast the job, a sent file must hide the one that is there and not replace it.
            let is_in_volume = |path: &str| own_mounts.iter().any(|mount| below(path, mount_path(mount)).is_some());
            shared.retain(|path| !files.contains(path) || is_in_volume(path));
        }
        let borrowed = own_mounts.iter().zip(is_borrowed).filter(|(_, is_borrowed)| *is_borrowed);
        let borrowed = borrowed.map(|(mount, _)| mount.clone()).collect();
        Ok(Self { workdir, gives_workdir, shared: outermost(shared), created, files, borrowed })
    }

    /// The arguments that tell the setup script what to create.
    pub fn to_create(&self) -> impl Iterator<Item = String> {
        self.created.iter().map(|(path, letter)| format!("{letter}:{path}"))
    }

    /// The mounted paths that are files. Each must be in the volume before the main container is created.
    pub fn mounted_files(&self) -> impl Iterator<Item = &String> {
        self.shared.iter().filter(|path| self.files.contains(*path))
    }

    pub fn has_mounts(&self) -> bool {
        !self.shared.is_empty()
    }

    pub fn mount_in(&self, main: &mut Value) {
        if self.gives_workdir {
            put(main, &["workingDir"], WORKDIR);
        }
        list(main, &["volumeMounts"]).extend(self.shared.iter().map(|path| shared_mount(path, path)));
    }

    /// An archive has `abs/PATH` and `rel/PATH`, since it is packed before the working folder is known.
    pub fn mount_for_unpacking(&self, setup: &mut Value) {
        let mounts = [shared_mount("", "/.towline-in/abs"), shared_mount(&self.workdir, "/.towline-in/rel")];
        list(setup, &["volumeMounts"]).extend(mounts);
    }

    /// Under `/.towline-out` the holder sees each fetched path as the main container does.
    pub fn mount_for_fetching(&self, holder: &mut Value) {
        let mounts = self.borrowed.iter().cloned().map(|mut mount| {
            mount["mountPath"] = format!("/.towline-out{}", mount_path(&mount)).into();
            mount["readOnly"] = true.into();
            mount
        });
        list(holder, &["volumeMounts"]).extend([shared_mount("", "/.towline-out")].into_iter().chain(mounts));
        put(holder, &["env"], json!([{"name": "WORKDIR", "value": crate::render::container::literal(&self.workdir)}]));
    }
}
