//! A first baseline for a repository.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde_json::Value;

use crate::RepoPath;
use crate::paths::PathEntry;
use crate::section::check_entry;

/// Keeps the baseline short enough to review.
const MAX_ENTRIES: usize = 64;

/// Folders that hold other people's code, build output, or what runs with a deployment's secrets.
const WITHHELD_FOLDERS: &str = "ansible build charts ci debian deploy deployment dist gradle helm \
    infra k8s node_modules ops packaging scripts secrets target terraform third_party vendor";

const SOURCE_EXTENSIONS: &str =
    "c cc cjs cpp cs css ex fs go h hpp html java js jsx kt lua mjs php py rb rs swift ts tsx zig";

/// Source files at the root that run as part of a build.
const BUILD_SCRIPTS: &str = "build.rs build.zig conftest.py gulpfile.js noxfile.py setup.py";

const TEST_COMMANDS: [(&str, &str); 7] = [
    ("Cargo.toml", "cargo test"),
    ("go.mod", "go test ./..."),
    ("pytest.ini", "pytest -q"),
    ("conftest.py", "pytest -q"),
    ("tests/conftest.py", "pytest -q"),
    ("pom.xml", "mvn test"),
    ("gradlew", "./gradlew test"),
];

/// The text of a baseline that opens the repository's source folders and grants nothing else.
pub fn first_baseline(tracked: &[RepoPath]) -> String {
    let entries: Vec<String> =
        editable(tracked).into_iter().map(|entry| Value::from(entry).to_string()).collect();
    let edits_within = entries.join(",\n      ");
    let test_command = TEST_COMMANDS
        .iter()
        .find(|(marker, _)| is_tracked(tracked, marker))
        .map(|(_, command)| format!(",\n  \"test_command\": \"{command}\""))
        .unwrap_or_default();
    format!(
        r#"{{
  "//": "What a coding agent may do here. It applies once committed; see `runnerd policy check`.",
  "policy": {{
    "edits_within": [
      {edits_within}
    ],
    "protected_paths": [".jern/", ".github/", ".env"],
    "max_files_edited": 10,
    "max_lines_changed": 400,
    "allow": []
  }},
  "environment": {{
    "lock": "none",
    "network_allow": [],
    "services": []
  }}{test_command}
}}
"#
    )
}

/// The top-level entries with the most files, in alphabetical order, and never none.
fn editable(tracked: &[RepoPath]) -> Vec<&str> {
    let mut counts = BTreeMap::<&str, usize>::new();
    for name in tracked.iter().filter_map(top_level) {
        *counts.entry(name).or_default() += 1;
    }
    let mut entries: Vec<&str> = counts.keys().copied().filter(|name| is_source(name)).collect();
    entries.sort_by_key(|name| Reverse(counts[name]));
    entries.truncate(MAX_ENTRIES);
    entries.sort_unstable();
    if entries.is_empty() {
        entries.push(if is_tracked(tracked, "README.md") { "README.md" } else { "src/" });
    }
    entries
}

/// The first component, with its slash if it is a folder.
fn top_level(path: &RepoPath) -> Option<&str> {
    str::from_utf8(path.as_bytes().split_inclusive(|&byte| byte == b'/').next()?).ok()
}

fn is_source(name: &str) -> bool {
    if name.starts_with('.') || check_entry(name).is_err() || PathEntry::parse(name).is_err() {
        return false;
    }
    match (name.strip_suffix('/'), name.rsplit_once('.')) {
        (Some(folder), _) => !is_listed(WITHHELD_FOLDERS, folder),
        (None, Some((stem, extension))) => {
            is_listed(SOURCE_EXTENSIONS, extension)
                && !is_listed(BUILD_SCRIPTS, name)
                && !stem.ends_with(".config")
        }
        (None, None) => false,
    }
}

fn is_listed(words: &str, name: &str) -> bool {
    words.split(' ').any(|word| word.eq_ignore_ascii_case(name))
}

fn is_tracked(tracked: &[RepoPath], name: &str) -> bool {
    tracked.iter().any(|path| path.as_bytes() == name.as_bytes())
}
