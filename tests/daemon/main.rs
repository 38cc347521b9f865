//! `runnerd serve` and its clients, through the binary.

mod access;
mod attempts;
mod contract;
mod crashes;
mod crowds;
mod going_on;
mod knowledge;
mod lifetime;
mod looking_in;
mod processes;
mod reload;
mod sessions;
mod tokens;
mod upgrade;

use harness::{Host, clean, finish};

const OPEN: &str = r#"{"policy": {}}"#;

/// A script that logs a check, so that a test can tell that it runs, and waits for [`release`].
const HELD: &str =
    r#"attempt check; until test -e "$SHARE/go"; do sleep 0.05; done; echo done >new"#;
const STARTED: &str = "tool_call";

fn release(host: &Host) {
    host.write("share/go", "");
}

/// Whether any file of the state directory holds `text`.
fn state_holds(host: &Host, text: &str) -> bool {
    finish(
        clean("grep")
            .args(["-rqaF", "-D", "skip", "--exclude-dir=disks", text])
            .arg(host.path("state")),
    )
    .status
        == Some(0)
}

fn token(host: &Host, role: &str) -> String {
    host.runnerd(&["token", "create", role, "--role", role]).exits(0).stdout.trim().into()
}
