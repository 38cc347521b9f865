//! Rules that load, but do not do what their author probably meant.

use crate::error::file_name;
use crate::init::{is_expected, is_precaution};
use crate::layer::Layer;
use crate::paths::{Folded, PathEntry};
use crate::section::join;
use crate::tools::{OFFERED, START_SERVICE};
use crate::{Policy, RepoPath, Source};

impl Policy {
    /// A warning for each path entry that matches none of the tracked paths.
    pub fn unmatched(&self, tracked: &[RepoPath]) -> Vec<String> {
        let folded: Vec<Folded<'_>> = tracked.iter().map(Folded::new).collect();
        let mut warnings = Vec::new();
        for layer in self.layers().filter(|layer| layer.source != Source::Runner) {
            let mut warn = |key: &str, entry: &PathEntry| {
                let warning = format!("\"{entry}\" in policy.{key} matches no tracked file");
                warnings.push(in_file(layer.source, &warning));
            };
            for entry in layer.edits_within.iter().flatten() {
                if !is_expected(&entry.to_string())
                    && !tracked.iter().any(|path| entry.contains(path))
                {
                    warn("edits_within", entry);
                }
            }
            for entry in &layer.protected_paths {
                let is_precaution = is_precaution(&entry.to_string());
                if !is_precaution && !folded.iter().any(|path| entry.protects(path)) {
                    warn("protected_paths", entry);
                }
            }
        }
        warnings
    }

    pub(crate) fn find_warnings(&self) -> Vec<String> {
        let mut warnings: Vec<String> =
            self.base.warnings.iter().map(|warning| in_file(self.source(), warning)).collect();
        if let Some(narrowing) = &self.narrowing {
            let all = narrowing.warnings.iter().cloned().chain(self.idle_grants(&narrowing.layer));
            warnings.extend(all.map(|warning| in_file(Source::JernJson, &warning)));
        }
        warnings.extend(self.layers().flat_map(short_tool_names));
        if let (Err(refusal), [_, ..]) = (self.tool(START_SERVICE), self.services()) {
            warnings.push(format!("the agent cannot start {}: {refusal}", join(self.services())));
        }
        warnings
    }

    /// What `jern.json` grants and the baseline does not.
    fn idle_grants(&self, narrowing: &Layer) -> Option<String> {
        let base = &self.base.layer;
        let tools = OFFERED.into_iter().filter(|tool| narrowing.grants(tool) && !base.grants(tool));
        let memory = narrowing.memory == Some(true) && base.memory != Some(true);
        let idle = join(tools.chain(memory.then_some("memory")));
        (!idle.is_empty()).then(|| format!("cannot grant {idle}; only a baseline or profile can"))
    }
}

fn short_tool_names(layer: &Layer) -> impl Iterator<Item = String> {
    layer.allow.iter().chain(&layer.deny).filter_map(|pattern| {
        let full = pattern.full_name()?;
        let warning = format!("\"{pattern}\" does not name runnerd's tool; write \"{full}\"");
        Some(in_file(layer.source, &warning))
    })
}

fn in_file(layer: Source, warning: &str) -> String {
    format!("{}: {warning}", file_name(layer))
}
