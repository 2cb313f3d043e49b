//! An entry's header.

use alloc::vec::Vec;
use core::ops::Range;

pub const BLOCK: usize = 512;
/// What follows the last entry.
pub const END: [u8; 2 * BLOCK] = [0; 2 * BLOCK];

pub const NAME: Range<usize> = 0..100;
pub const MODE: Range<usize> = 100..108;
const OWNER: Range<usize> = 108..116;
const GROUP: Range<usize> = 116..124;
pub const SIZE: Range<usize> = 124..136;
pub const MODIFIED: Range<usize> = 136..148;
pub const CHECKSUM: Range<usize> = 148..156;
pub const TYPE: usize = 156;
pub const TARGET: Range<usize> = 157..257;
const MAGIC: Range<usize> = 257..265;

/// The types of the entries whose contents are the next one's name, and its target.
pub const LONG_NAME: u8 = b'L';
pub const LONG_TARGET: u8 = b'K';

/// What an entry is.
#[derive(Debug, Clone, PartialEq)]
pub enum Kind {
    /// A file of this size.
    File(u64),
    /// A folder.
    Folder,
    /// A symbolic link to this.
    Link(Vec<u8>),
    /// A named pipe. It stands for anything that cannot be copied, so that the receiver can say so.
    Special,
}

/// One file, folder or link.
#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    /// Its relative path.
    pub name: Vec<u8>,
    /// What it is.
    pub kind: Kind,
    /// Its permissions.
    pub mode: u32,
    /// When it was modified, in seconds.
    pub modified: u64,
}

/// What must follow contents of this size.
pub fn padding(size: u64) -> &'static [u8] {
    &END[..(size.wrapping_neg() % BLOCK as u64) as usize]
}

pub fn checksum(block: &[u8; BLOCK]) -> u64 {
    let byte = |(position, byte): (usize, &u8)| if CHECKSUM.contains(&position) { b' ' } else { *byte };
    block.iter().enumerate().map(byte).map(u64::from).sum()
}

/// In octal if it fits, and else in binary after a first bit that says so.
fn write_number(field: &mut [u8], number: u64) {
    let digits = field.len() - 1;
    if number >> (3 * digits) == 0 {
        for (place, digit) in field[..digits].iter_mut().rev().enumerate() {
            *digit = b'0' + (number >> (3 * place) & 7) as u8;
        }
    } else {
        field[0] = 0x80;
        field[digits - 7..].copy_from_slice(&number.to_be_bytes());
    }
}

pub fn read_number(field: &[u8]) -> Option<u64> {
    if let [0x80, binary @ ..] = field {
        return binary.iter().try_fold(0u64, |sum, byte| Some(sum.checked_mul(256)? + u64::from(*byte)));
    }
    u64::from_str_radix(str::from_utf8(field).ok()?.trim_matches(['\0', ' ']), 8).ok()
}

fn write_block(out: &mut Vec<u8>, entry: &Entry, entry_type: u8, size: u64, target: &[u8]) {
    let mut block = [0; BLOCK];
    for (field, text) in [(NAME, &entry.name[..]), (TARGET, target), (MAGIC, b"ustar  ")] {
        let length = text.len().min(field.len());
        block[field][..length].copy_from_slice(&text[..length]);
    }
    let mode = u64::from(entry.mode & 0o777);
    for (field, number) in [(MODE, mode), (OWNER, 0), (GROUP, 0), (SIZE, size), (MODIFIED, entry.modified)] {
        write_number(&mut block[field], number);
    }
    block[TYPE] = entry_type;
    let sum = checksum(&block);
    write_number(&mut block[CHECKSUM], sum);
    out.extend(block);
}

impl Entry {
    /// What comes before its contents.
    pub fn header(&self) -> Vec<u8> {
        let (entry_type, size, target) = match &self.kind {
            Kind::File(size) => (b'0', *size, &[][..]),
            Kind::Folder => (b'5', 0, &[][..]),
            Kind::Link(target) => (b'2', 0, &target[..]),
            Kind::Special => (b'6', 0, &[][..]),
        };
        let mut out = Vec::new();
        for (long_type, text) in [(LONG_NAME, &self.name[..]), (LONG_TARGET, target)] {
            if text.len() >= NAME.len() {
                let size = text.len() as u64 + 1;
                write_block(&mut out, self, long_type, size, &[]);
                out.extend(text);
                out.push(0);
                out.extend(padding(size));
            }
        }
        write_block(&mut out, self, entry_type, size, target);
        out
    }
}
