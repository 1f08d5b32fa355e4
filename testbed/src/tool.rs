//! Runs the programs that the packaging and deployment tests lean on.

use std::net::{SocketAddr, TcpListener};
use std::process::Command;

use crate::LOOPBACK;

/// The standard output, or on failure all that it printed. Panics if the program is missing.
pub fn attempt(command: &mut Command) -> Result<String, String> {
    let output = command.output();
    let program = command.get_program();
    let output = output.unwrap_or_else(|e| panic!("cannot run {program:?}; is it on PATH? {e}"));
    let printed = String::from_utf8_lossy(&output.stdout);
    if output.status.success() {
        Ok(printed.into())
    } else {
        Err(format!("{printed}{}", String::from_utf8_lossy(&output.stderr)))
    }
}

/// The standard output of a command that must succeed.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    match attempt(command) {
        Ok(printed) => printed,
        Err(printed) => panic!("{command:?} failed:\n{printed}"),
    }
}

/// A loopback address that was free just now, for a server that cannot report the port it chose.
pub fn free_address() -> SocketAddr {
    let bound = TcpListener::bind(LOOPBACK).and_then(|listener| listener.local_addr());
    bound.expect("a free port")
}
