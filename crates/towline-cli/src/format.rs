//! The formats that `--output` offers.

use clap::ValueEnum;
use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
    Name,
    Wide,
    Csv,
}

impl Format {
    /// How values are encoded, if this format is for programs to read.
    pub fn encoding(self) -> Option<Encoding> {
        match self {
            Self::Json => Some(Encoding::Json),
            Self::Yaml => Some(Encoding::Yaml),
            Self::Name | Self::Wide | Self::Csv => None,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Encoding {
    Json,
    Yaml,
}

impl Encoding {
    /// Appends one item of a list or stream: a line of JSON, or a YAML document.
    pub fn append(self, out: &mut Vec<u8>, item: &impl Serialize) {
        // The items are plain data with text for keys, which neither encoder refuses.
        match self {
            Self::Json => {
                if serde_json::to_writer(&mut *out, item).is_ok() {
                    out.push(b'\n');
                }
            }
            Self::Yaml => {
                let document = serde_saphyr::to_string(item).unwrap_or_default();
                out.extend_from_slice(b"---\n");
                out.extend_from_slice(document.as_bytes());
            }
        }
    }
}
