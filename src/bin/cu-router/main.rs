//! The `cu-router` command: the module's own core, run on a file instead of in Envoy.

mod check;
mod configuration;
mod document;
mod envoy;
mod explain;
mod finding;
mod fingerprint;
mod gateway;
mod input;
mod judge;
mod scan;
mod setup;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

/// Checks and explains configurations of the cu-router Envoy filter.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Report errors and warnings; exit 1 if there is an error
    Check {
        /// JSON or YAML: a configuration, or manifests or an Envoy config that hold one; - for stdin
        file: PathBuf,
    },
    /// Show what the filter does with a request, with credentials masked; nothing is sent
    Explain(explain::Arguments),
    /// Print each configuration's fingerprint, as a proxy has it in its `info` metric and its log
    Fingerprint {
        /// As for `check`
        file: PathBuf,
    },
    /// Print the configuration's JSON Schema, for editors
    Schema,
}

fn main() -> ExitCode {
    // `Err` is what to print when the command fails.
    let result = match Command::parse() {
        Command::Check { file } => check::run(&file),
        Command::Explain(arguments) => explain::run(&arguments),
        Command::Fingerprint { file } => fingerprint::run(&file),
        Command::Schema => Ok(format!("{:#}\n", cu_router::cli::schema())),
    };
    // A reader that has seen enough, as `head` does, is no error.
    let _ = match &result {
        Ok(output) => std::io::stdout().write_all(output.as_bytes()),
        Err(output) => std::io::stderr().write_all(output.as_bytes()),
    };
    ExitCode::from(u8::from(result.is_err()))
}
