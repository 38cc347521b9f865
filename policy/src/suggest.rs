//! The policy edits that would have allowed what an attempt was denied.
//!
//! The agent chose every host and path here, so nothing is suggested that a policy cannot state
//! exactly, or that would lift a protection.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::file_name;
use crate::paths::{Folded, PathEntry};
use crate::section::check_entry;
use crate::tools::OFFERED;
use crate::{Hostname, MAX_HOSTS, Policy, RepoPath, Rule, Source, Violation};

/// How many lines each list of a suggestion shows.
const MAX_LINES: usize = 40;

/// Folders that tools make, at any depth.
const GENERATED_FOLDERS: &str = ".venv venv node_modules __pycache__ .pytest_cache .mypy_cache \
    .ruff_cache .tox .nox .gradle .next htmlcov";
/// At the root these are build output. Further down they may be source.
const OUTPUT_FOLDERS: &str = "build coverage dist target";
const GENERATED_FILES: [&str; 5] = ["*.pyc", "*.class", "*.o", ".coverage", ".DS_Store"];

/// What one attempt was denied, as its receipt has it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Denied<'a> {
    /// Each denied host, with the receipt's `reason`.
    pub hosts: &'a [(&'a str, &'a str)],
    /// The full names of the tools that were refused.
    pub tools: &'a [&'a str],
    pub violations: &'a [Violation],
    pub files: &'a [ChangedFile<'a>],
}

#[derive(Clone, Copy, Debug)]
pub struct ChangedFile<'a> {
    /// As a receipt shows it.
    pub path: &'a str,
    pub is_new: bool,
    pub lines: u64,
}

#[derive(Default)]
struct Suggestion {
    edits: BTreeMap<Source, BTreeSet<String>>,
    ignore_rules: BTreeSet<String>,
    withheld: BTreeSet<String>,
    /// Whether the change breaks a rule that nothing here lifts.
    stays_refused: bool,
}

impl Policy {
    /// Readable text: what to change in this policy, and what is not suggested and why.
    pub fn suggest(&self, denied: &Denied<'_>) -> String {
        let mut suggestion = Suggestion::default();
        suggestion.hosts(self, denied.hosts);
        for tool in denied.tools {
            suggestion.tool(self, tool);
        }
        suggestion.change(self, denied);
        suggestion.render()
    }
}

impl Suggestion {
    fn hosts(&mut self, policy: &Policy, denied: &[(&str, &str)]) {
        let mut wanted = BTreeSet::new();
        let bad_addresses: BTreeSet<Hostname> = denied
            .iter()
            .filter(|(_, reason)| *reason == "private_address")
            .filter_map(|(name, _)| Hostname::from_wire(name).ok())
            .collect();
        for &(name, reason) in denied {
            match Hostname::from_wire(name) {
                Err(error) => self.withhold(name, &format!("it is {error}")),
                Ok(host) if bad_addresses.contains(&host) => {
                    self.withhold(name, "it resolves to an address that is not public");
                }
                Ok(_) if reason != "not_allowed" => {
                    self.withhold(name, &format!("no policy lifts a denial for {reason:?}"));
                }
                Ok(host) if policy.platform_hosts.contains(&host) => {
                    self.withhold(name, "it is one of the platform's own hosts");
                }
                Ok(host) if policy.hosts().contains(&host) || wanted.contains(&host) => {}
                Ok(_) if policy.hosts().len() + wanted.len() >= MAX_HOSTS => {
                    self.withhold(name, &format!("a policy lists at most {MAX_HOSTS} hosts"));
                }
                Ok(host) => {
                    self.edit(
                        policy.source(),
                        format!("environment.network_allow: add \"{host}\""),
                    );
                    wanted.insert(host);
                }
            }
        }
    }

    fn tool(&mut self, policy: &Policy, name: &str) {
        if !OFFERED.contains(&name) {
            return self.withhold(name, "runnerd has no such tool to grant");
        }
        if !policy.base.layer.grants(name) {
            self.edit(policy.source(), format!("policy.allow: add \"{name}\""));
        }
        for layer in policy.layers() {
            for pattern in layer.deny.iter().filter(|pattern| pattern.matches(name)) {
                self.edit(layer.source, format!("policy.deny: remove or narrow \"{pattern}\""));
            }
        }
    }

    /// The limits are raised only as far as the files that could then be published need.
    fn change(&mut self, policy: &Policy, denied: &Denied<'_>) {
        let mut left_out = BTreeSet::new();
        for file in denied.files.iter().filter(|file| file.is_new && !denied.violations.is_empty())
        {
            if let Some(rule) = ignore_rule(file.path) {
                self.ignore_rules
                    .insert(format!("{}: generated, so ignore it", RepoPath::new(rule)));
                left_out.insert(file.path);
            }
        }
        for violation in denied.violations {
            let path = violation.path.as_deref();
            let why = match violation.rule {
                _ if path
                    .is_some_and(|path| left_out.contains(path) && ignore_rule(path).is_some()) =>
                {
                    continue;
                }
                Rule::GitTampered => "no policy allows changing git's config or hooks",
                Rule::Credential => "no policy allows publishing a credential",
                Rule::LinkEscapes => "no policy allows a link that leaves the repository",
                Rule::Unpublishable => &violation.detail,
                Rule::Tests => "the tests must pass",
                _ => continue,
            };
            left_out.extend(path);
            self.stays_refused = true;
            self.withhold(path.unwrap_or("the change"), why);
        }
        let by_path = |rule| matches!(rule, Rule::EditsWithin | Rule::ProtectedPaths);
        let mut wanted = BTreeSet::new();
        let paths = denied.violations.iter().filter(|violation| by_path(violation.rule));
        for path in paths.filter_map(|violation| violation.path.as_deref()) {
            match obstacle(policy, path) {
                _ if left_out.contains(path) => {}
                Some(why) => {
                    left_out.insert(path);
                    self.stays_refused = true;
                    self.withhold(path, &why);
                }
                None => drop(wanted.insert(path)),
            }
        }
        self.paths(policy, &wanted);
        let kept = denied.files.iter().filter(|file| !left_out.contains(file.path));
        let lines = kept.clone().map(|file| file.lines).fold(0, u64::saturating_add);
        self.limits(policy, kept.count() as u64, lines);
    }

    /// A list that was cut would not be enough, so many files give way to their top folders.
    fn paths(&mut self, policy: &Policy, wanted: &BTreeSet<&str>) {
        for &path in wanted {
            let top = path.split_inclusive('/').next().filter(|_| wanted.len() > MAX_LINES / 2);
            let entry = serde_json::Value::from(top.unwrap_or(path));
            for layer in
                policy.layers().filter(|layer| layer.excluding(&RepoPath::new(path)).is_some())
            {
                self.edit(layer.source, format!("policy.edits_within: add {entry}"));
            }
        }
    }

    fn limits(&mut self, policy: &Policy, files: u64, lines: u64) {
        for layer in policy.layers() {
            let limits = [
                (Rule::MaxFilesEdited, layer.max_files, files),
                (Rule::MaxLinesChanged, layer.max_lines, lines),
            ];
            for (key, limit, count) in limits {
                if let Some(limit) = limit.filter(|&limit| count > limit) {
                    self.edit(layer.source, format!("policy.{key}: raise from {limit} to {count}"));
                }
            }
        }
    }

    fn edit(&mut self, layer: Source, edit: String) {
        self.edits.entry(layer).or_default().insert(edit);
    }

    fn withhold(&mut self, subject: &str, why: &str) {
        self.withheld.insert(format!("{}: {why}", RepoPath::new(subject)));
    }

    fn render(&self) -> String {
        let mut parts = Vec::new();
        for (&layer, edits) in &self.edits {
            let heading = match layer {
                Source::Profile => "In a new baseline, which `runnerd init` writes".to_owned(),
                _ => format!("In {}", file_name(layer)),
            };
            parts.push(list(&heading, edits));
        }
        if parts.is_empty() {
            parts.push("No edit to the policy is suggested.\n".into());
        } else {
            parts.push("The agent chose these. Grant only what the task needed.\n".into());
        }
        if !self.ignore_rules.is_empty() {
            parts.push(list("In .gitignore", &self.ignore_rules));
        }
        if !self.withheld.is_empty() {
            parts.push(list("Not suggested", &self.withheld));
        }
        if self.stays_refused && !(self.edits.is_empty() && self.ignore_rules.is_empty()) {
            parts.push(
                "The change will be refused until those parts of it are mended too.\n".into(),
            );
        }
        parts.join("\n")
    }
}

/// Why no entry is suggested for a path. Any escape in `shown` has a backslash, which no entry may.
fn obstacle(policy: &Policy, shown: &str) -> Option<String> {
    let path = RepoPath::new(shown);
    let folded = Folded::new(&path);
    if let Some(layer) = policy.layers().find(|layer| layer.protecting(&folded).is_some()) {
        Some(format!("{} protects it", file_name(layer.source)))
    } else if check_entry(shown).is_err()
        || !PathEntry::parse(shown).is_ok_and(|entry| !entry.is_pattern())
    {
        Some("a policy cannot spell its name".into())
    } else if shown.starts_with('.') || shown == crate::JERN_JSON_PATH {
        Some("it may configure CI, git or an agent, so decide on it yourself".into())
    } else {
        None
    }
}

/// The line of `.gitignore` for a file that a tool has left behind.
fn ignore_rule(path: &str) -> Option<String> {
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
    let is_in = |words: &str, folder| words.split(' ').any(|word| word == folder);
    let folder = folders.split('/').enumerate().find_map(|(depth, folder)| match folder {
        _ if is_in(GENERATED_FOLDERS, folder) => Some(format!("{folder}/")),
        _ if depth == 0 && is_in(OUTPUT_FOLDERS, folder) => Some(format!("/{folder}/")),
        _ => folder.ends_with(".egg-info").then(|| "*.egg-info/".into()),
    });
    let matches =
        |rule: &&str| rule.strip_prefix('*').map_or(name == *rule, |end| name.ends_with(end));
    folder.or_else(|| GENERATED_FILES.into_iter().find(matches).map(Into::into))
}

fn list(heading: &str, lines: &BTreeSet<String>) -> String {
    let more = lines.len().saturating_sub(MAX_LINES);
    let more = (more > 0).then(|| format!("and {more} more"));
    let shown = lines.iter().take(MAX_LINES).chain(&more);
    format!("{heading}:\n{}", shown.map(|line| format!("  {line}\n")).collect::<String>())
}
