//! A first baseline for a repository, from its files and its history.

mod commands;
mod paths;

use serde_json::Value;

pub use self::commands::MANIFESTS;
pub(crate) use self::paths::{is_expected, is_precaution};
use crate::tools::{EDIT_TOOLS, RUN_TESTS};
use crate::{Inputs, Policy, RepoPath, Rule};

/// Each limit on size is twice what this share of past changes, in percent, stays within.
const PERCENTILE: usize = 95;
const LEAST_FILES: u64 = 10;
const LEAST_LINES: u64 = 400;
/// How many of the latest commits the baseline is measured on.
const MEASURED: usize = 100;

/// What is known of a repository at one commit.
#[derive(Clone, Copy, Default)]
pub struct Project<'a> {
    pub tracked: &'a [RepoPath],
    /// The text of each of the [`MANIFESTS`] that it has, by name.
    pub manifests: &'a [(&'a str, String)],
    /// Newest first, without merges.
    pub history: &'a [PastChange],
}

/// One commit.
#[derive(Clone, Debug, Default)]
pub struct PastChange {
    pub paths: Vec<RepoPath>,
    pub lines: u64,
}

pub struct FirstBaseline {
    pub json: String,
    /// Each key, one of its values, and why that is there.
    pub reasons: Vec<[String; 3]>,
    /// A sentence on how many recent commits it would have allowed.
    pub fit: String,
}

/// A value, and why it was chosen.
type Choice<T = String> = (T, String);

impl Project<'_> {
    /// The command that its manifests suggest for running the tests.
    pub fn test_command(&self) -> Option<String> {
        commands::find(self).test.map(|(command, _)| command)
    }

    /// A baseline that allows the project's usual work: editing files and running the tests. It
    /// grants no host, no service and none of the runner's tools.
    pub fn first_baseline(&self) -> FirstBaseline {
        let ordinary: Vec<_> = self
            .history
            .iter()
            .filter(|change| !change.paths.iter().any(paths::is_protected))
            .collect();
        let (editable, protected) = (paths::editable(self.tracked, &ordinary), paths::protected());
        let files = limit(ordinary.iter().map(|change| change.paths.len() as u64), LEAST_FILES, 5);
        let lines = limit(ordinary.iter().map(|change| change.lines), LEAST_LINES, 100);
        let commands = commands::find(self);
        let (allow, shell_allow) = grants(commands.test.as_ref().map(|(test, _)| test.as_str()));

        let quoted = |text: &str| Value::from(text).to_string();
        let list = |choices: &[Choice]| {
            let rows =
                choices.iter().map(|(row, _)| row.split('\n').map(quoted).collect::<Vec<_>>());
            rows.map(|row| row.join(", ")).collect::<Vec<_>>().join(",\n      ")
        };
        let line =
            |indent: &str, key: &str, value: String| format!(",\n{indent}\"{key}\": {value}");
        let setup = commands.setup.iter().map(|(setup, _)| line("    ", "setup", quoted(setup)));
        let keys = commands.cache_keys.iter().map(|(key, _)| quoted(key)).collect::<Vec<_>>();
        let keys = (!keys.is_empty())
            .then(|| line("    ", "cache_keys", format!("[{}]", keys.join(", "))));
        let test = commands.test.iter().map(|(test, _)| line("  ", "test_command", quoted(test)));
        let shell = shell_allow.iter().map(|(test, _)| format!("[{}]", quoted(test)));
        let shell: String = shell.map(|list| line("    ", "shell_allow", list)).collect();
        let json = format!(
            r#"{{
  "//": "What a coding agent may do here. It applies once committed; see `runnerd policy check`.",
  "policy": {{
    "edits_within": [
      {}
    ],
    "protected_paths": [
      {}
    ],
    "max_files_edited": {},
    "max_lines_changed": {},
    "allow": [
      {}
    ]{shell}
  }},
  "environment": {{
    "lock": "none",
    "network_allow": [],
    "services": []{}
  }}{}
}}
"#,
            list(&editable),
            list(&protected),
            files.0,
            lines.0,
            list(&allow),
            setup.chain(keys).collect::<String>(),
            test.collect::<String>(),
        );

        let number = |(value, why): Choice<u64>| vec![(value.to_string(), why)];
        let keys = [
            ("edits_within", editable),
            ("protected_paths", protected),
            ("max_files_edited", number(files)),
            ("max_lines_changed", number(lines)),
            ("allow", allow),
            ("shell_allow", shell_allow.into_iter().collect()),
            ("setup", commands.setup.into_iter().collect()),
            ("cache_keys", commands.cache_keys),
            ("test_command", commands.test.into_iter().collect()),
        ];
        let reasons = keys.into_iter().flat_map(|(key, choices)| {
            choices
                .into_iter()
                .map(move |(value, why)| [key.into(), value.replace('\n', ", "), why])
        });
        FirstBaseline { reasons: reasons.collect(), fit: self.fit(&json), json }
    }

    fn fit(&self, baseline: &str) -> String {
        let inputs = Inputs { baseline: Some(baseline.as_bytes()), ..Inputs::default() };
        let recent = &self.history[..self.history.len().min(MEASURED)];
        let Some(policy) = Policy::load(inputs).ok().filter(|_| !recent.is_empty()) else {
            return "There are no earlier commits to measure it on.".into();
        };
        let (mut allowed, mut protected) = (0, 0);
        for change in recent {
            let mut found = policy.check_totals(change.paths.len() as u64, change.lines);
            found.extend(change.paths.iter().flat_map(|path| policy.check_path(path)));
            allowed += usize::from(found.is_empty());
            protected += usize::from(found.iter().any(|one| one.rule == Rule::ProtectedPaths));
        }
        let others = recent.len() - protected;
        format!(
            "Of the last {} commits, {protected} changed a protected path. It would have allowed \
             {allowed} of the other {others} ({}%).",
            recent.len(),
            (allowed * 100).checked_div(others).unwrap_or(100)
        )
    }
}

/// The entries of `allow` and `shell_allow`. An entry of the second cannot be a chain of commands.
fn grants(test: Option<&str>) -> (Vec<Choice>, Option<Choice>) {
    let editing = (EDIT_TOOLS.join("\n"), "the built-in agent may edit files".into());
    let testing = test.map(|_| (RUN_TESTS.into(), "it may run test_command".into()));
    let shell = test.filter(|test| !test.contains("&&"));
    let shell = shell.map(|test| (test.into(), "it may also run this with arguments".into()));
    ([editing].into_iter().chain(testing).collect(), shell)
}

/// Twice the percentile of the sizes, rounded up to a multiple of `step`.
fn limit(sizes: impl Iterator<Item = u64>, least: u64, step: u64) -> Choice<u64> {
    let mut sizes: Vec<_> = sizes.collect();
    sizes.sort_unstable();
    let usual = sizes.get((sizes.len() * PERCENTILE).div_ceil(100).saturating_sub(1));
    match usual.filter(|&&usual| 2 * usual > least) {
        Some(usual) => (
            (2 * usual).next_multiple_of(step),
            format!(
                "twice {usual}, which {PERCENTILE}% of {} past commits stay within",
                sizes.len()
            ),
        ),
        None => (least, "room for a small feature with its tests".into()),
    }
}
