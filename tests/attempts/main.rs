//! Attempts through the real binary, on the real kernel.

mod changes;
mod clients;
mod commands;
mod confinement;
mod egress;
mod faults;
mod images;
mod limits;
mod ordinary;
mod policies;
mod services;
mod setup;
mod sources;
mod tools;

use std::fs;
use std::path::PathBuf;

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

fn id(receipt: &Value) -> &str {
    receipt["attempt"].as_str().unwrap()
}

/// Every process beneath `pid`.
fn descendants(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: String =
        threads.flat_map(|thread| fs::read_to_string(thread.path().join("children"))).collect();
    let children = lists.split_whitespace().map(|child| child.parse().unwrap());
    children.flat_map(|child| [child].into_iter().chain(descendants(child))).collect()
}

/// The processes beneath `pid` whose command line holds `word`.
fn playing(pid: u32, word: &str) -> Vec<u32> {
    let plays = |child: &u32| {
        fs::read_to_string(format!("/proc/{child}/cmdline")).is_ok_and(|line| line.contains(word))
    };
    descendants(pid).into_iter().filter(plays).collect()
}

fn is_alive(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

fn kill(pid: u32) {
    harness::finish(harness::clean("sh").args(["-c", &format!("kill -KILL {pid}")])).exits(0);
}

/// The folders of the runner's cgroups that a process is in.
fn cgroups_of(pid: u32) -> Vec<PathBuf> {
    let groups = fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap();
    let name = groups.split(['/', '\n']).rfind(|name| name.starts_with("runnerd-")).unwrap();
    let found = harness::finish(harness::clean("find").args(["/sys/fs/cgroup/", "-name", name]));
    assert_ne!(found.stdout, "");
    found.stdout.lines().map(Into::into).collect()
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
