//! What an operator does: install, check, configure and tidy up.

mod compare;
mod configuration;
mod disk;
mod doctor;
mod package;
mod probes;
mod retention;
mod upstream_proxy;

use std::process::Command;

/// A shell script in a mount namespace of its own, so that it may rearrange the host.
fn in_private_mounts(script: &str) -> Command {
    let mut command = harness::clean("unshare");
    command.args(["--mount", "--propagation=private", "sh", "-ec", script, "sh"]);
    command
}
