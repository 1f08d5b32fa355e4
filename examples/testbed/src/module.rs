//! Builds the module.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::{root, step, target_dir};

const TARGET: &str = "wasm32-wasip1";

/// The path of `cu_router.wasm`, built from the current source on this process's first call.
pub fn module() -> &'static Path {
    static MODULE: LazyLock<PathBuf> = LazyLock::new(build);
    &MODULE
}

fn build() -> PathBuf {
    step(
        &format!("Making sure that Rust has the {TARGET} target"),
        Command::new("rustup").args(["--quiet", "target", "add", TARGET]).current_dir(root()),
    );
    step(
        "Building the module",
        Command::new("cargo")
            .args(["build", "--release", "--lib", "--target", TARGET])
            .current_dir(root()),
    );
    target_dir().join(TARGET).join("release/cu_router.wasm")
}
