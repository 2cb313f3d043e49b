//! Lays the binary out so that a command loads few of its pages, which are most of its memory.

use std::env::var;
use std::process::Command;

const ORDER: &str = "everyday.ld";

fn glibc_version() -> Option<(u32, u32)> {
    let answer = String::from_utf8(Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout).ok()?;
    let mut numbers = answer.trim().strip_prefix("glibc ")?.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

/// Not every linker reads scripts, so one that the user has chosen is given none.
fn has_default_linker() -> bool {
    var("RUSTC_LINKER").is_err() && !var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default().contains("link")
}

fn main() {
    println!("cargo::rerun-if-changed={ORDER}");
    let is_native_gnu = var("TARGET").is_ok_and(|target| target.ends_with("linux-gnu") && var("HOST") == Ok(target));
    if is_native_gnu && glibc_version() >= Some((2, 36)) {
        // Unpacked, the relocations take two megabytes, all of which is read at every start.
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    let is_tried = is_native_gnu && var("CARGO_CFG_TARGET_ARCH").as_deref() == Ok("x86_64") && has_default_linker();
    if let (true, Ok("release"), Ok(folder)) = (is_tried, var("PROFILE").as_deref(), var("CARGO_MANIFEST_DIR")) {
        println!("cargo::rustc-link-arg-bin=towline=-T{folder}/{ORDER}");
    }
}
