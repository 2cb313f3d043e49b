//! Words for memory and CPU time.

use towline::Usage;

const MEBIBYTE: f64 = (1 << 20) as f64;

/// In the units that `--memory` takes.
pub fn memory(bytes: u64) -> String {
    let mebibytes = bytes as f64 / MEBIBYTE;
    if mebibytes < 1024.0 { format!("{}Mi", mebibytes.ceil()) } else { format!("{:.1}Gi", mebibytes / 1024.0) }
}

pub fn peak_memory(usage: Usage) -> String {
    memory(usage.peak_memory_bytes)
}

pub fn cpu_time(usage: Usage) -> String {
    format!("{:.1}s", usage.cpu_seconds)
}
