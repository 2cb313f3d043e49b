//! Builds the program for each architecture whose Linux target is installed, for the library to embed.
//!
//! The program has its own profile and linker, and no standard library, so it takes a Cargo run of its own.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Kubernetes' name of each architecture, and Rust's.
const ARCHITECTURES: [(&str, &str); 2] = [("amd64", "x86_64"), ("arm64", "aarch64")];
const PROFILE: [&str; 6] =
    ["inherits='release'", "panic='abort'", "opt-level='s'", "lto=true", "codegen-units=1", "strip=true"];

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("Cargo sets {name}"))
}

fn target_libraries(target: &str) -> PathBuf {
    let asked = Command::new(variable("RUSTC")).args(["--print", "target-libdir", "--target", target]).output();
    String::from_utf8_lossy(&asked.expect("rustc can be run").stdout).trim().into()
}

/// Only `core` and `alloc` are taken from it, so the C library in its name makes no difference.
fn installed_target(architecture: &str) -> Option<String> {
    let targets = ["gnu", "musl"].map(|library| format!("{architecture}-unknown-linux-{library}"));
    targets.into_iter().find(|target| target_libraries(target).is_dir())
}

fn compiler_flags() -> String {
    let mut flags = vec!["-Crelocation-model=static", "-Clink-self-contained=no"];
    // A distribution's Rust may lack its own linker. It then has no other target either.
    if target_libraries(&variable("HOST")).with_file_name("bin").join("rust-lld").exists() {
        flags.extend(["-Clinker=rust-lld", "-Clinker-flavor=ld.lld"]);
    } else {
        flags.extend(["-Clink-arg=-nostdlib", "-Clink-arg=-static"]);
    }
    flags.join("\x1f")
}

fn build(target: &str, folder: &Path) -> PathBuf {
    let mut cargo = Command::new(variable("CARGO"));
    cargo.args(["build", "--package", "towline-agent", "--bin", "towline-agent", "--features", "program"]);
    // The outer run has judged Rust's version, or was told not to.
    cargo.args(["--profile", "agent", "--target", target, "--ignore-rust-version"]);
    for setting in PROFILE {
        cargo.arg("--config").arg(format!("profile.agent.{setting}"));
    }
    // The outer run holds the lock on its own folders, and under clippy would only check the program.
    cargo.env("CARGO_TARGET_DIR", folder).env("CARGO_BUILD_BUILD_DIR", folder).env_remove("RUSTC_WORKSPACE_WRAPPER");
    cargo.env("CARGO_ENCODED_RUSTFLAGS", compiler_flags());
    assert!(cargo.status().expect("Cargo can be run").success(), "the agent could not be built for {target}");
    folder.join(target).join("agent/towline-agent")
}

fn main() {
    let out = PathBuf::from(variable("OUT_DIR"));
    let is_the_program = env::var_os("CARGO_FEATURE_PROGRAM").is_some();
    println!("cargo::rerun-if-changed=src");
    if Path::new("../towline-protocol/src").is_dir() {
        println!("cargo::rerun-if-changed=../towline-protocol/src");
    }
    let mut programs = String::new();
    for (name, architecture) in ARCHITECTURES.into_iter().filter(|_| !is_the_program) {
        if let Some(target) = installed_target(architecture) {
            let path = build(&target, &out.join("target"));
            programs += &format!("Program {{ architecture: {name:?}, bytes: include_bytes!({path:?}) }},");
        }
    }
    if programs.is_empty() && !is_the_program {
        println!("cargo::warning=Towline gets no agent, since Rust has no Linux target here; see docs/agent.md");
    }
    std::fs::write(out.join("programs.rs"), format!("&[{programs}]")).expect("OUT_DIR can be written");
}
