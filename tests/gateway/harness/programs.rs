//! Gets Envoy Gateway, its CRDs and its Envoy, and builds the image.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;
use testbed::{envoy, root, target_dir, tool};

use super::text;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Version {
    V1_6,
    V1_7,
    V1_9,
}

/// Each version's release, the Envoy that it deploys, and where its Go module keeps the CRDs.
const RELEASES: [(Version, &str, &str, &str); 3] = [
    (Version::V1_6, "1.6.3", "1.36.4", "charts/gateway-helm/crds"),
    (Version::V1_7, "1.7.0", "1.37.0", "charts/gateway-helm/crds"),
    (Version::V1_9, "1.9.0", "1.39.0", "charts/gateway-helm/charts/crds/crds"),
];

pub struct Programs {
    pub version: Version,
    pub controller: PathBuf,
    /// Envoy Gateway's, and two of the Prometheus Operator's.
    pub crds: [PathBuf; 3],
    pub envoy: PathBuf,
    pub envoy_release: &'static str,
    /// The OCI layout that `just image` made.
    pub image: PathBuf,
    /// Emptied for this run.
    pub scratch: PathBuf,
}

/// First use needs the network, so it must come before the thread enters a namespace.
pub static PROGRAMS: LazyLock<Programs> = LazyLock::new(|| {
    let wanted = std::env::var("ENVOY_GATEWAY").unwrap_or(RELEASES[0].1.into());
    let known = RELEASES.into_iter().find(|(_, release, ..)| *release == wanted);
    let (version, release, envoy_release, crds) = known.unwrap_or_else(|| {
        panic!("$ENVOY_GATEWAY is {wanted:?}, not one of {:?}", RELEASES.map(|it| it.1))
    });
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR")).join("gateway").join(release);
    let _ = fs::remove_dir_all(&scratch);
    fs::create_dir_all(&scratch).unwrap();
    let mut just = Command::new("just");
    just.args(["--set", "out"]).arg(&scratch).args(["--set", "wasm"]).arg(testbed::module());
    tool::run(just.arg("image").current_dir(root()));
    let operator = source("github.com/prometheus-operator/prometheus-operator", "0.85.0");
    let operator = |kind| {
        operator.join(format!("example/prometheus-operator-crd/monitoring.coreos.com_{kind}.yaml"))
    };
    Programs {
        version,
        controller: install(release),
        crds: [
            source(MODULE, release).join(crds),
            operator("podmonitors"),
            operator("prometheusrules"),
        ],
        envoy: envoy::fetch(envoy_release),
        envoy_release,
        image: scratch.join("image"),
        scratch,
    }
});

/// The version under test.
pub fn version() -> Version {
    PROGRAMS.version
}

const MODULE: &str = "github.com/envoyproxy/gateway";

fn install(release: &str) -> PathBuf {
    let home = target_dir().join("envoy-gateway").join(release);
    let binary = home.join("envoy-gateway");
    if !binary.exists() {
        xtask::step(
            &format!("Building Envoy Gateway {release} with Go, which takes some minutes"),
            Command::new("go")
                .args(["install", "-ldflags=-s -w"])
                .arg(format!("{MODULE}/cmd/envoy-gateway@v{release}"))
                .env("CGO_ENABLED", "0")
                .env("GOTOOLCHAIN", "auto")
                .env("GOBIN", home),
        );
    }
    binary
}

fn source(module: &str, release: &str) -> PathBuf {
    let download = ["mod", "download", "-json", &format!("{module}@v{release}")];
    let module: Value =
        serde_json::from_str(&tool::run(Command::new("go").args(download))).unwrap();
    text(&module["Dir"]).into()
}
