//! What travels with a job: its tasks' indexes and variables, and files in and out.

use crate::syntax::indexes::Array;
use crate::syntax::items::Items;
use crate::syntax::paths::{Fetch, JobPath};
use crate::task_rows::TaskRow;
use crate::{InputError, JobOptions};
use serde::{Deserialize, Serialize};
use std::io::{BufRead, BufReader, Read, Write};
use std::sync::Arc;

/// The most that goes in a Secret. In base64 it stays under the 1 MiB that a request may be.
pub const LARGEST_INLINE: u64 = 700 << 10;
/// More than that is sent in parts of this size, each checked and retried by itself.
pub const PART_SIZE: u64 = 16 << 20;
/// The key of the archive in the Secret.
pub const FILES_KEY: &str = "files.tar.gz";
/// The key of the table in the Secret.
pub const TASKS_KEY: &str = "tasks.gz";
/// More than any file of `--each` comes to. A manifest may bring a table of its own making.
const LARGEST_UNPACKED_TABLE: u64 = 160 << 20;

/// What `--send` packed: a gzipped tar with `rel/PATH` and `abs/PATH`.
#[derive(Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ArchiveInfo {
    /// Where each `--send` goes.
    pub paths: Vec<JobPath>,
    /// The archive's size.
    pub size: u64,
    /// A digest of the names, modes and contents.
    pub digest: String,
    /// The archive, if it is small enough for a Secret.
    #[serde(skip)]
    pub inline: Option<Arc<[u8]>>,
}

/// The file of `--each`, in the form that a pod reads.
#[derive(Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskTable {
    /// How many tasks it has.
    pub rows: u32,
    /// A digest of `packed`.
    pub digest: String,
    /// The gzipped table, as [`towline_protocol::tasks`] has it.
    #[serde(skip)]
    pub packed: Option<Arc<[u8]>>,
}

impl TaskTable {
    /// Packs the tasks' variables.
    pub fn of(items: &Items) -> Self {
        let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
        for index in 0..items.rows.len() as u32 {
            let variables = items.variables(index).map(|(name, value)| (name.as_str(), value.as_str()));
            // Writing to memory cannot fail.
            writeln!(packer, "{}", towline_protocol::tasks::write_row(variables)).ok();
        }
        let packed = packer.finish().unwrap_or_default();
        let digest = format!("{:032x}", xxhash_rust::xxh3::xxh3_128(&packed));
        Self { rows: items.rows.len() as u32, digest, packed: Some(packed.into()) }
    }

    /// The reverse of [`Self::of`].
    pub fn unpack(packed: &[u8]) -> Items {
        let mut items = Items::default();
        for line in lines_of(packed) {
            let values;
            (items.names, values) = columns_and_values(&line);
            items.rows.push(values);
        }
        items
    }

    /// Gives tasks, which are sorted, their values from a packed table, and returns the names of its columns.
    pub fn fill_in(packed: &[u8], tasks: &mut [TaskRow]) -> Vec<String> {
        let mut tasks = tasks.iter_mut().peekable();
        let mut columns = Vec::new();
        for (line, index) in lines_of(packed).zip(0..) {
            let task = tasks.next_if(|task| task.index == index);
            if task.is_some() || index == 0 {
                let values;
                (columns, values) = columns_and_values(&line);
                if let Some(task) = task {
                    task.values = values;
                }
            }
            if tasks.peek().is_none() {
                break;
            }
        }
        columns
    }
}

/// The lines of a packed table, as far as it can be read.
fn lines_of(packed: &[u8]) -> impl Iterator<Item = String> {
    let text = BufReader::new(flate2::read::GzDecoder::new(packed).take(LARGEST_UNPACKED_TABLE));
    text.lines().map_while(Result::ok)
}

fn columns_and_values(line: &str) -> (Vec<String>, Vec<String>) {
    towline_protocol::tasks::read_row(line).unwrap_or_default().into_iter().unzip()
}

/// All that has been read for a job, beyond its options.
#[derive(Clone, Default)]
pub struct JobFiles {
    /// The image of the containers that do the moving.
    pub helper_image: String,
    /// How many seconds a pod waits for a sender that has gone silent.
    pub send_timeout: u64,
    /// The files that go in.
    pub sent: Option<ArchiveInfo>,
    /// The variables of each task.
    pub table: Option<TaskTable>,
}

impl JobFiles {
    /// The archive and the table that travel in a Secret.
    pub fn inline(&self) -> impl Iterator<Item = (&'static str, &[u8])> {
        let files = self.sent.as_ref().and_then(|sent| Some((FILES_KEY, sent.inline.as_deref()?)));
        files.into_iter().chain(self.table.as_ref().and_then(|table| Some((TASKS_KEY, table.packed.as_deref()?))))
    }

    /// Whether files must be sent to each pod by a client that stays.
    pub fn is_streamed(&self) -> bool {
        self.sent.as_ref().is_some_and(|sent| sent.inline.is_none())
    }
}

/// The tasks that `--array` and `--each` ask for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tasks {
    /// Sorted and unique.
    pub indexes: Vec<u32>,
    /// How many may run at once, if that is limited.
    pub at_once: Option<u32>,
}

impl Tasks {
    /// None for a job that is no array. `rows` is the number of tasks in the file of `--each`.
    pub fn of(options: &JobOptions, rows: Option<u32>) -> Result<Option<Self>, InputError> {
        let Array { indexes, at_once } = options.array.clone().unwrap_or_default();
        let indexes = match (indexes, rows) {
            (Some(indexes), Some(rows)) if indexes.last() >= Some(&rows) => {
                return Err(InputError::new(format!("--array: the file of --each has only tasks 0-{}", rows - 1)));
            }
            (Some(indexes), _) => indexes,
            (None, Some(rows)) => (0..rows).collect(),
            (None, None) if at_once.is_some() => {
                return Err(InputError::new("there is a limit on the tasks that run at once, but no indexes")
                    .hint("name the tasks, as in --array 0-99 or --each FILE"));
            }
            (None, None) => return Ok(None),
        };
        Ok(Some(Self { indexes, at_once }))
    }

    /// Whether they count from 0 with no holes, as Kubernetes' own indexes do.
    pub fn are_plain(&self) -> bool {
        self.indexes.last().is_some_and(|last| *last as usize + 1 == self.indexes.len())
    }
}

/// What a job notes of its files, for `fetch` and `rerun`.
#[derive(Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FilesAnnotation {
    /// What was sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sent: Option<ArchiveInfo>,
    /// The file of `--each`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<TaskTable>,
    /// `--array`, with every index.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub array: Option<String>,
    /// Each `--fetch`, with a confined destination.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fetch: Vec<String>,
    /// `--hold`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<String>,
    /// `--sync`, in seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sync: Option<u64>,
    /// The Secret that has the archive and the table.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
    /// Whether the working folder is one that Towline gave the job.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub gave_workdir: bool,
    /// Whether the pod shares its processes only for the sake of `--fetch`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub shared_processes: bool,
}

impl FilesAnnotation {
    /// The one that a Job or Pod bears.
    pub fn on(object: &serde_json::Value) -> Option<Self> {
        serde_json::from_str(object["metadata"]["annotations"][crate::marks::FILES].as_str()?).ok()
    }

    /// What to fetch. Anyone may have written the note, so destinations are confined again.
    pub fn fetches(&self) -> Vec<Fetch> {
        self.fetch.iter().filter_map(|text| Fetch::parse(text).ok()).map(|fetch| fetch.confined()).collect()
    }
}
