//! The Helm chart, proved without a controller: `just test-gateway CRDS`.
//!
//! A real API server validates and installs it, and real Envoys run what [`xds`] makes of it.

mod api_server;
mod installing;
mod locks;
mod manifests;
mod moving;
mod options;
mod rendering;
mod serving;
mod site;
mod xds;
