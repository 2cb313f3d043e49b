//! A job's output: batches of lines, and notices of what may be missing.

use base64::Engine;
use jiff::Timestamp;
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize};

/// The container that lines come from.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Source {
    /// The job's name.
    pub job: String,
    /// The pod's name.
    pub pod: String,
    /// The container's name.
    pub container: String,
    /// Which try this is, from 1. A restart in the same pod counts.
    pub attempt: u32,
    /// The pod's task, in an indexed job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<u32>,
    /// Whether the job has other containers or pods whose lines may come in between.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub interleaved: bool,
    /// Whether these are only the last lines of a pod that failed outside the followed share.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_excerpt: bool,
    /// Whether the cluster added the container, as a service mesh does its proxy. Its lines come only to a
    /// caller that names it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_injected: bool,
    /// Whether the pod is a worker that runs other tasks too, so that only the index tells them apart.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shares_pod: bool,
}

/// Whether a source is in the followed `share`. That depends only on its index, or else on its name.
#[doc(hidden)]
pub fn is_sampled(source: &Source, share: f64) -> bool {
    // Multiples of the golden ratio spread evenly, so even a small array gets its share.
    let by_index = source.index.map(|index| u64::from(index).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let name = if source.interleaved { &source.pod } else { &source.job };
    let place = by_index.unwrap_or_else(|| xxhash_rust::xxh3::xxh3_64(name.as_bytes()));
    ((place >> 11) as f64) < share * (1u64 << 53) as f64
}

/// One line of output.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Line<'a> {
    /// Where it comes from.
    pub source: &'a Source,
    /// The line as it was written, with its newline if it had one.
    pub bytes: &'a [u8],
    nanoseconds: i64,
}

impl<'a> Line<'a> {
    /// When it was written, by the node's clock.
    pub fn time(&self) -> Timestamp {
        time_of(self.nanoseconds)
    }

    /// The line without its newline. Bytes that are not UTF-8 are replaced.
    pub fn text(&self) -> std::borrow::Cow<'a, str> {
        String::from_utf8_lossy(self.content())
    }

    /// The line's bytes without its newline.
    pub fn content(&self) -> &'a [u8] {
        self.bytes.strip_suffix(b"\n").unwrap_or(self.bytes)
    }
}

impl Serialize for Line<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("type", "line")?;
        map.serialize_entry("time", &self.time())?;
        map.serialize_entry("job", &self.source.job)?;
        map.serialize_entry("pod", &self.source.pod)?;
        map.serialize_entry("container", &self.source.container)?;
        map.serialize_entry("attempt", &self.source.attempt)?;
        if let Some(index) = self.source.index {
            map.serialize_entry("index", &index)?;
        }
        match std::str::from_utf8(self.content()) {
            Ok(text) => map.serialize_entry("text", text)?,
            Err(_) => {
                map.serialize_entry("bytes", &base64::engine::general_purpose::STANDARD.encode(self.content()))?
            }
        }
        map.end()
    }
}

pub(crate) fn time_of(nanoseconds: i64) -> Timestamp {
    Timestamp::from_nanosecond(nanoseconds.into()).unwrap_or_default()
}

pub(crate) fn nanoseconds_of(time: Timestamp) -> i64 {
    i64::try_from(time.as_nanosecond()).unwrap_or(i64::MAX)
}

/// Lines packed end to end, each as its time (8 bytes), its length (4) and its bytes.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Records(pub Vec<u8>);

impl Records {
    /// Appends a line.
    pub fn push(&mut self, time: Timestamp, bytes: &[u8]) {
        self.push_at(nanoseconds_of(time), bytes);
    }

    pub(crate) fn push_at(&mut self, nanoseconds: i64, bytes: &[u8]) {
        self.0.extend_from_slice(&nanoseconds.to_le_bytes());
        self.0.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
        self.0.extend_from_slice(bytes);
    }

    /// The lines, as coming from `source`.
    pub fn lines<'a>(&'a self, source: &'a Source) -> impl Iterator<Item = Line<'a>> {
        let mut rest = self.0.as_slice();
        std::iter::from_fn(move || {
            let (time, after_time) = rest.split_first_chunk()?;
            let (length, after_length) = after_time.split_first_chunk()?;
            let (bytes, after) = after_length.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            rest = after;
            Some(Line { source, bytes, nanoseconds: i64::from_le_bytes(*time) })
        })
    }
}

/// Consecutive lines of one container.
#[derive(Debug, Clone, PartialEq)]
pub struct Output {
    source: Source,
    records: Records,
}

impl Output {
    #[doc(hidden)]
    pub fn new(source: Source, records: Records) -> Self {
        Self { source, records }
    }

    #[doc(hidden)]
    pub fn records(&self) -> &Records {
        &self.records
    }

    /// The container.
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// The lines, in order.
    pub fn lines(&self) -> impl Iterator<Item = Line<'_>> {
        self.records.lines(&self.source)
    }
}

/// A span of time in which output may be missing.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gap {
    /// The job's name.
    pub job: String,
    /// The pod's name.
    pub pod: String,
    /// The container's name.
    pub container: String,
    /// The time of the last line before it, or of the container's start.
    pub from: Timestamp,
    /// The time of the first line after it, or of the container's end.
    pub to: Timestamp,
    /// Whether output is known to be missing, and not only suspected.
    pub certain: bool,
    /// Why.
    pub cause: String,
}

impl std::fmt::Display for Gap {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let place = if self.pod.is_empty() {
            format!("job {}", self.job)
        } else {
            format!("[{}] [{}]", self.pod, self.container)
        };
        let certainty = if self.certain { "gap" } else { "possible gap" };
        write!(
            formatter,
            "{certainty} in the output of {place} from {:.3} to {:.3}: {}",
            self.from, self.to, self.cause
        )
    }
}

impl Gap {
    /// A gap that may be in the output of any of a job's containers.
    #[doc(hidden)]
    pub fn of_job(job: &str, from: Timestamp, to: Timestamp, cause: &str) -> Self {
        Self::new(&Source { job: job.to_owned(), ..Source::default() }, from, to, false, cause)
    }
    #[doc(hidden)]
    pub fn new(source: &Source, from: Timestamp, to: Timestamp, certain: bool, cause: &str) -> Self {
        let Source { job, pod, container, .. } = source.clone();
        Self { job, pod, container, from, to: to.max(from), certain, cause: cause.to_owned() }
    }
}
