//! cu-router beside no filter, ext_authz and a Lua cache, on a real Envoy.
//! `docs/performance.md` has the method.

mod case;
mod errand;
mod instructions;
mod report;
mod rig;
mod setup;

use clap::{Parser, Subcommand, ValueEnum};

use case::Case;
use report::Report;

/// Measures the module in $MODULE, or else one built from the source.
#[derive(Parser)]
#[command(bin_name = "just bench")]
struct Arguments {
    #[command(subcommand)]
    section: Option<Section>,
    /// `cargo bench` passes this, and `cargo test --all-targets` does not.
    #[arg(long, global = true, hide = true)]
    bench: bool,
}

#[derive(Subcommand)]
enum Section {
    /// Instructions for each request; leaves callgrind's dumps in target/bench
    Instructions { cases: Vec<Case> },
}

// One thread for the clients, the service and the units leaves a core to Envoy.
#[tokio::main(flavor = "current_thread")]
async fn main() {
    let arguments = Arguments::parse();
    if !arguments.bench {
        return;
    }
    let mut report = Report::default();
    match arguments.section {
        Some(Section::Instructions { cases }) if !cases.is_empty() => {
            instructions::run(&mut report, &cases).await
        }
        _ => instructions::run(&mut report, Case::value_variants()).await,
    }
    report.judge();
}
