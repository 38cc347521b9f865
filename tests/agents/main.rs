//! Real agents, the model gateway, memory and claims, through the binary.

mod action;
mod builtin;
mod claims;
mod gateway;
mod memory;
mod model;
mod real;
mod recipes;
mod recording;
mod replay;
mod work_tree;

use harness::{Host, Ran, Repo};
use serde_json::Value;

/// Text that a careless recipe would take for an option, a placeholder, a template or a command.
const AWKWARD_TASK: &str =
    "--help {model} {{ 7 * 7 }} {% raw \"double\" 'single' $(touch x) `id` \\n é\n\n/exit now";

/// `runnerd run --json --agent NAME`.
fn run_agent(host: &Host, repo: &Repo, name: &str, task: &str, flags: &[&str]) -> Ran {
    let run = ["run", "--json", "--repo", repo.arg(), "--agent", name, "--task", task];
    host.runnerd(&[&run, flags].concat())
}

/// The audit log's events whose names start with `prefix`.
fn audit(host: &Host, prefix: &str) -> Vec<Value> {
    let log = std::fs::read_to_string(host.path("state/audit.jsonl")).unwrap_or_default();
    let events = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    events.filter(|event| event["event"].as_str().unwrap().starts_with(prefix)).collect()
}

/// The files of the state directory that hold `text`.
fn state_files_with(host: &Host, text: &str) -> Vec<String> {
    let mut grep = harness::clean("grep");
    let found = harness::finish(grep.args(["-rlF", "-D", "skip", text]).arg(host.path("state")));
    assert_eq!(found.stderr, "");
    found.stdout.lines().map(Into::into).collect()
}

#[track_caller]
fn assert_has(text: impl std::fmt::Display, part: &str) {
    assert!(text.to_string().contains(part), "no {part:?} in {text}");
}

/// The paths of a receipt's change.
fn changed(receipt: &Value) -> Vec<&str> {
    let files = receipt["change"]["files"].as_array().unwrap();
    files.iter().map(|file| file["path"].as_str().unwrap()).collect()
}
