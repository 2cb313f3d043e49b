//! Measures the job's memory and CPU time, by its cgroup or else by its processes.
//!
//! A cgroup's own peak counts the page cache, so any job that reads large files would seem to fill its limit. The
//! peak here is the larger of the samples' and of the largest process's, which the kernel keeps exactly.

use crate::sys;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;
use towline_protocol::UsageNow;

const INTERVAL: Duration = Duration::from_millis(500);
/// The unit of the times in `/proc`.
const TICK: Duration = Duration::from_millis(10);

/// The number after `name`, in a file that has one on each line.
fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().map(str::split_ascii_whitespace).find_map(|mut words| {
        words.next().filter(|word| *word == name)?;
        words.next()?.parse().ok()
    })
}

fn number(path: &str) -> Option<u64> {
    sys::read_text(path)?.trim().parse().ok()
}

enum Source {
    CgroupV2(String),
    CgroupV1 { memory: String, cpu: String },
    Processes,
}

/// The folder of this process's cgroup for a controller, which is empty for version 2, if it has `file`.
fn cgroup_folder(controller: &str, file: &str) -> Option<String> {
    let memberships = sys::read_text("/proc/self/cgroup")?;
    let path = memberships.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        controllers.split(',').any(|name| name == controller).then_some(path)
    })?;
    // A privileged container sees the node's whole tree, and any other only its own part.
    let folders = [path, ""].map(|path| format!("/sys/fs/cgroup/{controller}{path}"));
    folders.into_iter().find(|folder| rustix::fs::stat(format!("{folder}/{file}")).is_ok())
}

impl Source {
    fn of_container() -> Option<Self> {
        let version_1 = || {
            let memory = cgroup_folder("memory", "memory.stat")?;
            Some(Self::CgroupV1 { memory, cpu: cgroup_folder("cpuacct", "cpuacct.usage")? })
        };
        version_1().or_else(|| cgroup_folder("", "memory.current").map(Self::CgroupV2))
    }

    /// The memory in use, and all CPU time so far.
    fn read(&self) -> Option<(u64, Duration)> {
        match self {
            Self::CgroupV2(folder) => {
                let memory = sys::read_text(&format!("{folder}/memory.stat"))?;
                let cpu = field(&sys::read_text(&format!("{folder}/cpu.stat"))?, "usage_usec")?;
                Some((field(&memory, "anon")? + field(&memory, "shmem")?, Duration::from_micros(cpu)))
            }
            Self::CgroupV1 { memory, cpu } => {
                let memory = sys::read_text(&format!("{memory}/memory.stat"))?;
                let cpu = Duration::from_nanos(number(&format!("{cpu}/cpuacct.usage"))?);
                Some((field(&memory, "total_rss")? + field(&memory, "total_shmem")?, cpu))
            }
            Self::Processes => Some(read_processes()),
        }
    }

    fn peak_with_cache(&self) -> Option<u64> {
        match self {
            Self::CgroupV2(folder) => number(&format!("{folder}/memory.peak")),
            Self::CgroupV1 { memory, .. } => number(&format!("{memory}/memory.max_usage_in_bytes")),
            Self::Processes => None,
        }
    }

    fn kills_for_memory(&self) -> Option<u64> {
        let path = match self {
            Self::CgroupV2(folder) => format!("{folder}/memory.events"),
            Self::CgroupV1 { memory, .. } => format!("{memory}/memory.oom_control"),
            Self::Processes => return None,
        };
        field(&sys::read_text(&path)?, "oom_kill")
    }
}

/// Adds up the agent and all below it. A process that ends meanwhile is left out.
fn read_processes() -> (u64, Duration) {
    let mut kibibytes = 0;
    let mut ticks = 0;
    let mut unvisited = Vec::from([rustix::process::getpid().as_raw_pid()]);
    while let Some(id) = unvisited.pop() {
        let read = |file: &str| sys::read_text(&format!("/proc/{id}/{file}")).unwrap_or_default();
        let status = read("status");
        kibibytes += ["RssAnon:", "RssShmem:"].iter().filter_map(|name| field(&status, name)).sum::<u64>();
        // After the name come 11 other fields, and then its own two times and those of its reaped children.
        let statistics = read("stat");
        let times = statistics.rsplit(')').next().unwrap_or_default().split_ascii_whitespace().skip(11).take(4);
        ticks += times.filter_map(|time| time.parse::<u32>().ok()).sum::<u32>();
        let children = read(&format!("task/{id}/children"));
        unvisited.extend(children.split_ascii_whitespace().filter_map(|child| child.parse::<i32>().ok()));
    }
    (kibibytes << 10, TICK * ticks)
}

pub struct Meter {
    source: Source,
    latest: UsageNow,
    /// When the latest sample was taken, and the CPU time up to then.
    sampled: (Duration, Duration),
}

impl Meter {
    pub fn new(is_container: bool, now: Duration) -> Self {
        let source = is_container.then(Source::of_container).flatten().unwrap_or(Source::Processes);
        Self { source, latest: UsageNow::default(), sampled: (now, Duration::ZERO) }
    }

    pub fn next_sample(&self) -> Duration {
        self.sampled.0 + INTERVAL
    }

    pub fn sample(&mut self, now: Duration) -> UsageNow {
        let (memory, cpu) = self.source.read().unwrap_or_default();
        let (cpu_of_children, largest_child) = sys::usage_of_children();
        let cpu = cpu.max(cpu_of_children);
        let latest = &mut self.latest;
        latest.memory_bytes = memory;
        // A process also counts the libraries that it shares with others on the node.
        let largest_child = largest_child.min(self.source.peak_with_cache().unwrap_or(u64::MAX));
        latest.peak_memory_bytes = latest.peak_memory_bytes.max(memory).max(largest_child);
        latest.cpu_milliseconds = latest.cpu_milliseconds.max(cpu.as_millis() as u64);
        let (then, cpu_then) = self.sampled;
        if now >= then + INTERVAL {
            latest.millicpus = (cpu.saturating_sub(cpu_then).as_micros() / (now - then).as_millis()) as u64;
            self.sampled = (now, cpu);
        }
        *latest
    }

    /// How many of the container's processes the kernel has killed for memory.
    pub fn memory_kills(&self) -> u64 {
        self.source.kills_for_memory().unwrap_or(0)
    }
}
