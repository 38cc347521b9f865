//! The rules of one JSON file.

use agent_tools::shell_allow_grants;
use policy::{RepoPath, Rules};
use serde_json::Value;

use crate::document::Object;
use crate::error::{Error, Result};
use crate::world::Growth;

#[derive(Clone, Debug)]
pub(crate) struct Layer {
    /// Its name in denials and in the trace.
    pub(crate) source: &'static str,
    pub(crate) rules: Rules,
    pub(crate) digest: String,
    /// Whether its grants are trusted. Its restrictions always hold.
    pub(crate) has_grants: bool,
}

impl Layer {
    pub(crate) const BASELINE: &str = "baseline";
    pub(crate) const RUNNER: &str = "runner";

    pub(crate) fn runner(section: Value) -> Result<Self> {
        let rules = rules_of(section).map_err(Error::cannot("protect the agent's own files"))?;
        let digest = policy::canonical_digest(rules.stated()).map_err(Error::Failed)?;
        Ok(Self { source: Self::RUNNER, rules, digest, has_grants: true })
    }

    pub(super) fn refuse_tool(&self, tool: &str) -> Option<String> {
        let entry = self.rules.denying(tool)?;
        Some(self.reason(format!("{tool} is denied by {entry:?}"), "deny"))
    }

    pub(super) fn refuse_path(&self, path: &RepoPath) -> Option<String> {
        let violation = self.rules.check_path(path).into_iter().next()?;
        Some(self.reason(format!("{path}: {}", violation.detail), &violation.rule.to_string()))
    }

    /// An edit that does not add to a total passes, so that a change over a limit can be cut back.
    pub(super) fn refuse_growth(&self, Growth { before, after }: Growth) -> Option<String> {
        let limits = [
            ("max_files_edited", "files edited", self.rules.max_files(), before.files, after.files),
            (
                "max_lines_changed",
                "lines changed",
                self.rules.max_lines(),
                before.lines,
                after.lines,
            ),
        ];
        limits.into_iter().find_map(|(rule, unit, limit, before, after)| {
            let limit = limit.filter(|&limit| after > limit && after > before)?;
            let detail = format!("this edit would make {after} {unit}, at most {limit} allowed");
            Some(self.reason(detail, rule))
        })
    }

    pub(super) fn grants_tool(&self, tool: &str) -> bool {
        self.has_grants && self.rules.allows(tool)
    }

    pub(super) fn grants_line(&self, line: &str) -> bool {
        let entries = self.rules.shell_allow();
        self.has_grants && entries.iter().any(|entry| shell_allow_grants(entry, line))
    }

    /// In the words of the gate's violations.
    pub(super) fn reason(&self, detail: String, rule: &str) -> String {
        format!("{detail} ({rule}, from {})", self.source)
    }
}

pub(crate) fn rules_of(section: Value) -> std::result::Result<Rules, String> {
    Rules::parse(&Object::from_iter([("policy".to_owned(), section)]))
}
