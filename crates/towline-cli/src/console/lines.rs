//! How a job's lines are printed.

use crate::format::Encoding;
use anstyle::{AnsiColor, Style};
use std::io::Write;
use towline::Output;

const POD_COLOURS: [AnsiColor; 6] =
    [AnsiColor::Cyan, AnsiColor::Green, AnsiColor::Magenta, AnsiColor::Yellow, AnsiColor::Blue, AnsiColor::BrightRed];

#[derive(Debug, Clone, Copy)]
pub struct LineFormat {
    /// JSON or YAML, in place of text.
    pub encoding: Option<Encoding>,
    pub timestamps: bool,
    /// Never name the pod and container.
    pub raw: bool,
    /// Whether other jobs' lines come in between.
    pub has_other_jobs: bool,
    pub colour: bool,
}

impl LineFormat {
    pub fn render(self, output: &Output) -> Vec<u8> {
        let mut out = Vec::with_capacity(output.records().0.len());
        match self.encoding {
            Some(encoding) => {
                for line in output.lines() {
                    encoding.append(&mut out, &line);
                }
            }
            None => self.append_text(&mut out, output),
        }
        out
    }

    fn append_text(self, out: &mut Vec<u8>, output: &Output) {
        let source = output.source();
        let keeps_lines_apart = source.interleaved || self.has_other_jobs || self.timestamps;
        let prefix = if keeps_lines_apart && !self.raw {
            let style = self.style_of(&source.pod);
            match source.index.filter(|_| source.shares_pod) {
                Some(index) => format!("{style}[{}] [task {index}]{style:#} ", source.pod),
                None => format!("{style}[{}] [{}]{style:#} ", source.pod, source.container),
            }
        } else {
            String::new()
        };
        for line in output.lines() {
            if self.timestamps {
                // Writing to a vector cannot fail.
                write!(out, "{} ", line.time().strftime("%Y-%m-%dT%H:%M:%S+00:00")).ok();
            }
            out.extend_from_slice(prefix.as_bytes());
            out.extend_from_slice(line.bytes);
            // Another container's line must not continue this one.
            if keeps_lines_apart && !line.bytes.ends_with(b"\n") {
                out.push(b'\n');
            }
        }
    }

    /// A pod's colour follows from its name, so it is the same in every run.
    fn style_of(self, pod: &str) -> Style {
        if !self.colour {
            return Style::new();
        }
        let hash: usize = pod.bytes().map(usize::from).sum();
        POD_COLOURS[hash % POD_COLOURS.len()].on_default()
    }
}
