//! What a company's network needs: upstreams, further repositories, forges and clouds.

mod clouds;
mod gitea;
mod gitlab;
mod gitlab_mock;
mod other_repos;
mod registries;
mod ssh;
mod upstreams;
mod workflows;

use std::net::{SocketAddr, TcpStream};
use std::process::Command;

use harness::{Running, wait_for};

const OPEN: &str = r#"{"policy": {}}"#;

fn declaring(upstream: &str) -> String {
    format!(r#"{{"policy": {{}}, "environment": {{"upstreams": ["{upstream}"]}}}}"#)
}

/// Starts a server, which ends when the result is dropped.
fn serve(command: &mut Command, address: &str) -> Running {
    let (mut server, address) = (Running::start(command), address.parse::<SocketAddr>().unwrap());
    wait_for("a server", || {
        server.still_runs();
        TcpStream::connect(address).ok()
    });
    server
}

/// A program of the Python environment that has the makers' own clients.
fn python_tool(name: &str) -> Command {
    harness::clean(harness::tool("company").join("bin").join(name))
}

fn script(name: &str) -> String {
    harness::checkout().join("tests/company").join(name).display().to_string()
}
