//! Attempts through the real binary, on the real kernel.

mod artifacts;
mod changes;
mod clients;
mod clone;
mod commands;
mod confinement;
mod containers;
mod egress;
mod environment;
mod etc;
mod faults;
mod first_baseline;
mod forge;
mod going_on;
mod grace;
mod images;
mod jails;
mod kernel_access;
mod lfs;
mod limits;
mod lock;
mod loopback;
mod offered_images;
mod ordinary;
mod policies;
mod required_tests;
mod services;
mod setup;
mod shell;
mod sizing;
mod sources;
mod submodules;
mod tools;
mod uncommitted;

use harness::{cgroups_of, descendants, is_alive, kill, playing};
use serde_json::Value;

const OPEN: &str = r#"{"policy": {}}"#;
const SRC_ONLY: &str = r#"{"policy": {"edits_within": ["src/"], "protected_paths": [".github/"]}}"#;
const DOCS: &str = "docs.example.test";
const WITH_DOCS: &str =
    r#"{"policy": {}, "environment": {"network_allow": ["docs.example.test"]}}"#;

/// The values of some keys in each object of a list, with spaces between them.
fn rows(list: &Value, keys: &[&str]) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or(value.to_string(), Into::into);
    let row = |item: &Value| keys.iter().map(|key| text(&item[key])).collect::<Vec<_>>().join(" ");
    list.as_array().unwrap_or_else(|| panic!("{list} is no list")).iter().map(row).collect()
}

fn files(receipt: &Value) -> Vec<String> {
    rows(&receipt["change"]["files"], &["status", "path", "lines"])
}

fn violations(receipt: &Value) -> Vec<String> {
    rows(&receipt["violations"], &["rule", "path", "source"])
}

fn denied(receipt: &Value) -> Vec<String> {
    rows(&receipt["network"]["denied"], &["host", "reason", "count"])
}

/// A receipt's notices, one a line.
fn notices(receipt: &Value) -> String {
    let all = receipt["notices"].as_array().unwrap().iter();
    all.map(|notice| notice.as_str().unwrap()).collect::<Vec<_>>().join("\n")
}

const SECRET: &str = "hunter2-hunter2-hunter2";

/// The flag's value that puts [`SECRET`] into `$TOKEN`.
fn secret(host: &harness::Host) -> String {
    format!("TOKEN={}", host.write("token", SECRET))
}

/// Exports a bundle to a new folder of that name, and runs `verify` on it.
fn verify(host: &harness::Host, receipt: &Value, flags: &[&str]) -> harness::Ran {
    if !host.path(id(receipt)).exists() {
        host.runnerd(&["export", id(receipt), id(receipt)]).exits(0);
    }
    host.write("key.pem", host.runnerd(&["key"]).exits(0).stdout);
    host.runnerd(&[&["verify", id(receipt), "--key", "key.pem"], flags].concat())
}

fn id(receipt: &Value) -> &str {
    receipt["attempt"].as_str().unwrap()
}

/// Every byte of the state directory's logs and receipts, and of an attempt's exported bundle.
fn all_evidence(host: &harness::Host, receipt: &Value) -> String {
    let bundle = host.path(&format!("bundle-{}", id(receipt)));
    host.runnerd(&["export", id(receipt), bundle.to_str().unwrap()]).exits(0);
    let script = "find state/attempts bundle-* -type f -exec cat {} +; find state -maxdepth 1 -type f -exec cat {} +";
    harness::finish(harness::clean("sh").args(["-ec", script]).current_dir(host.path("")))
        .exits(0)
        .stdout
}
