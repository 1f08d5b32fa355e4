//! Builds the module that is shipped and tested.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use wasm_encoder::{ExportSection, Module, RawSection};
use wasmparser::{ExternalKind, Parser, Payload};

use crate::{root, step, target_dir};

const TARGET: &str = "wasm32-wasip1";

/// The SDK exports every callback, and Envoy pays to call each that is exported, these for every
/// request or WebSocket message. The adapter leaves them all at the SDK's do-nothing default.
const IDLE_CALLBACKS: [&str; 4] =
    ["proxy_on_done", "proxy_on_log", "proxy_on_response_body", "proxy_on_response_trailers"];

/// The path of `cu_router.wasm`: `$MODULE` if set, else built on this process's first call.
pub fn module() -> &'static Path {
    static MODULE: LazyLock<PathBuf> =
        LazyLock::new(|| std::env::var_os("MODULE").map_or_else(build, |file| root().join(file)));
    &MODULE
}

fn build() -> PathBuf {
    step(
        &format!("Making sure that Rust has the {TARGET} target"),
        Command::new("rustup").args(["--quiet", "target", "add", TARGET]).current_dir(root()),
    );
    // Cargo optimizes across crates only if it is not also to make an rlib.
    let dir = target_dir().join("module");
    step(
        "Building the module",
        Command::new("cargo")
            .args(["rustc", "--release", "--lib", "--crate-type", "cdylib", "--target", TARGET])
            .arg("--target-dir")
            .arg(&dir)
            .current_dir(root()),
    );
    let built = fs::read(dir.join(TARGET).join("release/cu_router.wasm")).expect("cargo's output");

    // Renamed into place, as another process's Envoy may be reading it.
    let path = dir.join("cu_router.wasm");
    let mut file = tempfile::Builder::new()
        .make_in(&dir, |path| fs::File::create_new(path))
        .expect("a writable target directory");
    file.write_all(&without_idle_callbacks(&built)).expect("room for the module");
    file.persist(&path).expect("a rename within one directory");
    path
}

fn without_idle_callbacks(wasm: &[u8]) -> Vec<u8> {
    let mut module = Module::new();
    for payload in Parser::new(0).parse_all(wasm).map(|payload| payload.expect("valid Wasm")) {
        if let Payload::ExportSection(exports) = payload {
            let mut kept = ExportSection::new();
            for export in exports.into_iter().map(|export| export.expect("valid Wasm")) {
                if export.kind != ExternalKind::Func || !IDLE_CALLBACKS.contains(&export.name) {
                    kept.export(export.name, export.kind.into(), export.index);
                }
            }
            module.section(&kept);
        } else if let Some((id, range)) = payload.as_section() {
            module
                .section(&RawSection { id, data: &wasm[range.start as usize..range.end as usize] });
        }
    }
    module.finish()
}
