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

/// What one attempt was denied, as its receipt has it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Denied<'a> {
    /// Each denied host, with the receipt's `reason`.
    pub hosts: &'a [(&'a str, &'a str)],
    /// The full names of the tools that were refused.
    pub tools: &'a [&'a str],
    pub violations: &'a [Violation],
    pub files_edited: u64,
    pub lines_changed: u64,
}

#[derive(Default)]
struct Suggestion {
    edits: BTreeMap<Source, BTreeSet<String>>,
    withheld: BTreeSet<String>,
}

impl Policy {
    /// Readable text: what to change in this policy, and what is not suggested and why.
    pub fn suggest(&self, denied: &Denied<'_>) -> String {
        let mut suggestion = Suggestion::default();
        suggestion.hosts(self, denied.hosts);
        for tool in denied.tools {
            suggestion.tool(self, tool);
        }
        suggestion.violations(self, denied.violations);
        suggestion.limits(self, denied);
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

    fn violations(&mut self, policy: &Policy, violations: &[Violation]) {
        let mut barred = BTreeSet::new();
        for violation in violations {
            let why = match violation.rule {
                Rule::GitTampered => "no policy allows changing git's config or hooks",
                Rule::Credential => "no policy allows publishing a credential",
                Rule::LinkEscapes => "no policy allows a link that leaves the repository",
                Rule::Unpublishable => "git cannot carry it faithfully",
                _ => continue,
            };
            barred.insert(violation.path.as_deref());
            self.withhold(violation.path.as_deref().unwrap_or("the change"), why);
        }
        let by_path = |rule| matches!(rule, Rule::EditsWithin | Rule::ProtectedPaths);
        for violation in violations.iter().filter(|violation| by_path(violation.rule)) {
            if let Some(path) = violation.path.as_deref().filter(|p| !barred.contains(&Some(*p))) {
                self.path(policy, path);
            }
        }
    }

    /// `shown` is the path as a receipt has it. Any escape in it has a backslash, which no entry may.
    fn path(&mut self, policy: &Policy, shown: &str) {
        let path = RepoPath::new(shown);
        let folded = Folded::new(&path);
        if let Some(layer) = policy.layers().find(|layer| layer.protecting(&folded).is_some()) {
            self.withhold(shown, &format!("{} protects it", file_name(layer.source)));
        } else if check_entry(shown).is_err() || PathEntry::parse(shown).is_err() {
            self.withhold(shown, "a policy cannot spell its name");
        } else if shown.starts_with('.') || shown == crate::JERN_JSON_PATH {
            self.withhold(shown, "it may configure CI, git or an agent, so decide on it yourself");
        } else {
            for layer in policy.layers().filter(|layer| layer.excluding(&path).is_some()) {
                let entry = serde_json::Value::from(shown);
                self.edit(layer.source, format!("policy.edits_within: add {entry}"));
            }
        }
    }

    fn limits(&mut self, policy: &Policy, denied: &Denied<'_>) {
        for layer in policy.layers() {
            let limits = [
                (Rule::MaxFilesEdited, layer.max_files, denied.files_edited),
                (Rule::MaxLinesChanged, layer.max_lines, denied.lines_changed),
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
        if !self.withheld.is_empty() {
            parts.push(list("Not suggested", &self.withheld));
        }
        parts.join("\n")
    }
}

fn list(heading: &str, lines: &BTreeSet<String>) -> String {
    let more = lines.len().saturating_sub(MAX_LINES);
    let more = (more > 0).then(|| format!("and {more} more"));
    let shown = lines.iter().take(MAX_LINES).chain(&more);
    format!("{heading}:\n{}", shown.map(|line| format!("  {line}\n")).collect::<String>())
}
