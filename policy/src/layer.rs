//! One document's `policy` section.

use crate::paths::{Folded, PathEntry};
use crate::section::{Section, choices, join};
use crate::tools::ToolPattern;
use crate::{BASELINE_PATH, RepoPath, Rule, Source, Violation, environment};

pub(crate) const KEYS: [&str; 8] = [
    "edits_within",
    "protected_paths",
    "max_files_edited",
    "max_lines_changed",
    "allow",
    "deny",
    "memory",
    "shell_allow",
];

/// How many entries a violation quotes; a receipt may hold thousands of violations.
const QUOTED_ENTRIES: usize = 8;

#[derive(Clone, Debug)]
pub(crate) struct Layer {
    pub(crate) source: Source,
    pub(crate) edits_within: Option<Vec<PathEntry>>,
    pub(crate) protected_paths: Vec<PathEntry>,
    pub(crate) max_files: Option<u64>,
    pub(crate) max_lines: Option<u64>,
    pub(crate) allow: Vec<ToolPattern>,
    pub(crate) deny: Vec<ToolPattern>,
    /// Nobody is there to ask, so `"ask"` reads as `"deny"`.
    pub(crate) memory: Option<bool>,
    pub(crate) shell_allow: Vec<String>,
}

impl Layer {
    pub(crate) fn parse(source: Source, policy: Section<'_>) -> Result<Self, String> {
        if let Some(key) = policy.unknown(&KEYS).next() {
            return Err(unknown_key(key));
        }
        let edits_within = policy.list("edits_within", PathEntry::parse)?;
        if edits_within.as_ref().is_some_and(Vec::is_empty) {
            return Err("policy.edits_within is empty, which could mean nothing or everything; \
                        list the paths, or write [\".\"] for everything"
                .into());
        }
        Ok(Self {
            source,
            edits_within,
            protected_paths: policy.list("protected_paths", PathEntry::parse)?.unwrap_or_default(),
            max_files: policy.limit("max_files_edited")?,
            max_lines: policy.limit("max_lines_changed")?,
            allow: policy.list("allow", ToolPattern::parse)?.unwrap_or_default(),
            deny: policy.list("deny", ToolPattern::parse)?.unwrap_or_default(),
            memory: policy.text("memory")?.map(parse_memory).transpose()?,
            shell_allow: policy.list("shell_allow", |text| Ok(text.into()))?.unwrap_or_default(),
        })
    }

    /// The layer that every policy ends with: an agent never edits its own rules.
    pub(crate) fn runner() -> Self {
        Self {
            source: Source::Runner,
            edits_within: None,
            protected_paths: vec![PathEntry::new(BASELINE_PATH)],
            max_files: None,
            max_lines: None,
            allow: Vec::new(),
            deny: Vec::new(),
            memory: None,
            shell_allow: Vec::new(),
        }
    }

    /// This layer's `edits_within`, if the path is outside it.
    pub(crate) fn excluding(&self, path: &RepoPath) -> Option<&[PathEntry]> {
        let entries = self.edits_within.as_deref()?;
        (!entries.iter().any(|entry| entry.contains(path))).then_some(entries)
    }

    pub(crate) fn protecting(&self, path: &Folded<'_>) -> Option<&PathEntry> {
        self.protected_paths.iter().find(|entry| entry.protects(path))
    }

    pub(crate) fn denying(&self, tool: &str) -> Option<&ToolPattern> {
        self.deny.iter().find(|pattern| pattern.matches(tool))
    }

    pub(crate) fn grants(&self, tool: &str) -> bool {
        self.allow.iter().any(|pattern| pattern.matches(tool))
    }

    pub(crate) fn check_path(&self, path: &RepoPath, folded: &Folded<'_>) -> Vec<Violation> {
        let outside = self
            .excluding(path)
            .map(|entries| (Rule::EditsWithin, format!("edits are limited to {}", quote(entries))));
        let protected = self
            .protecting(folded)
            .map(|entry| (Rule::ProtectedPaths, format!("{entry} is protected")));
        let violation = |(rule, detail)| Violation {
            rule,
            path: Some(path.to_string()),
            source: self.source,
            detail,
        };
        outside.into_iter().chain(protected).map(violation).collect()
    }
}

fn unknown_key(key: &str) -> String {
    if environment::KEYS.contains(&key) {
        format!("{key:?} is in \"policy\"; move it into \"environment\"")
    } else {
        format!("unknown key {key:?} in \"policy\"; {}", choices(key, &KEYS))
    }
}

fn parse_memory(text: &str) -> Result<bool, String> {
    match text {
        "allow" => Ok(true),
        "ask" | "deny" => Ok(false),
        _ => Err(format!("policy.memory must be \"allow\", \"ask\" or \"deny\", not {text:?}")),
    }
}

fn quote(entries: &[PathEntry]) -> String {
    match entries.split_at_checked(QUOTED_ENTRIES) {
        Some((shown, rest @ [_, ..])) => format!("{} and {} more", join(shown), rest.len()),
        _ => join(entries),
    }
}
