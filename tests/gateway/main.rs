//! The Helm chart under a real Envoy Gateway: `just test-gateway`.
//!
//! `$ENVOY_GATEWAY` chooses the version. [`harness`] says what is real and what stands in.

mod clusters;
mod failures;
mod first_install;
mod floods;
mod harness;
mod installing;
mod locks;
mod logs;
mod moving;
mod operating;
mod options;
mod renamed;
mod rendering;
mod serving;
