//! How a job's lines are printed.

use super::write_item;
use crate::cli::Format;
use anstyle::{AnsiColor, Style};
use std::io::Write;
use towline::Output;

const POD_COLOURS: [AnsiColor; 6] =
    [AnsiColor::Cyan, AnsiColor::Green, AnsiColor::Magenta, AnsiColor::Yellow, AnsiColor::Blue, AnsiColor::BrightRed];

#[derive(Debug, Clone, Copy)]
pub struct LineFormat {
    /// JSON or YAML, in place of text.
    pub structure: Option<Format>,
    pub timestamps: bool,
    pub raw: bool,
    /// Whether other jobs' lines come in between.
    pub among_others: bool,
    pub colour: bool,
}

impl LineFormat {
    pub fn render(self, output: &Output) -> Vec<u8> {
        let (source, mut out) = (output.source(), Vec::with_capacity(output.records().0.len()));
        let is_interleaved = source.interleaved || self.among_others;
        let has_prefix = !self.raw && (is_interleaved || self.timestamps);
        let shade = source.pod.bytes().map(usize::from).sum::<usize>() % POD_COLOURS.len();
        let style = if self.colour { POD_COLOURS[shade].on_default() } else { Style::new() };
        let prefix = if has_prefix {
            format!("{style}[{}] [{}]{style:#} ", source.pod, source.container)
        } else {
            String::new()
        };
        for line in output.lines() {
            if self.structure.is_some() {
                write_item(&mut out, self.structure, &line);
                continue;
            }
            if self.timestamps {
                write!(out, "{} ", line.time().strftime("%Y-%m-%dT%H:%M:%S+00:00")).ok();
            }
            out.extend_from_slice(prefix.as_bytes());
            out.extend_from_slice(line.bytes);
            // Another container's line must not continue this one.
            if (is_interleaved || self.timestamps) && !line.bytes.ends_with(b"\n") {
                out.push(b'\n');
            }
        }
        out
    }
}
