//! Reads the gzip that Towline writes, which has no optional fields.

use super::paths::{Result, failure};
use crate::sys::{self, CHUNK};
use alloc::vec;
use miniz_oxide::inflate::stream::{InflateState, inflate};
use miniz_oxide::{DataFormat, MZError, MZFlush, MZStatus};
use rustix::fd::AsFd;

const HEADER_LENGTH: usize = 10;

/// Hands the contents to `take`, piece by piece. The trailer is not checked, since each frame on the way was.
pub fn gunzip(source: impl AsFd, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    let mut state = InflateState::new_boxed(DataFormat::Raw);
    let mut packed = vec![0; CHUNK];
    let mut unpacked = vec![0; CHUNK];
    let mut header_left = HEADER_LENGTH;
    loop {
        let length = rustix::io::read(&source, &mut packed[..]).map_err(|error| failure(sys::describe(error)))?;
        if length == 0 {
            return Err(failure("the archive was cut short"));
        }
        let mut input = &packed[header_left.min(length)..length];
        header_left = header_left.saturating_sub(length);
        loop {
            let step = inflate(&mut state, input, &mut unpacked, MZFlush::None);
            input = &input[step.bytes_consumed..];
            take(&unpacked[..step.bytes_written])?;
            match step.status {
                Ok(MZStatus::StreamEnd) => return Ok(()),
                Ok(_) => {}
                Err(MZError::Buf) if input.is_empty() => break,
                Err(_) => return Err(failure("the archive is damaged")),
            }
        }
    }
}
