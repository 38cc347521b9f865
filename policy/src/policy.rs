//! The layers together, and every decision that they make.

use crate::document::{Base, Inputs, Narrowing};
use crate::layer::Layer;
use crate::paths::{Folded, is_plain};
use crate::tools::CHECK_CHANGE;
use crate::{
    Budget, Declared, DigestError, Hostname, PolicyError, Refusal, RepoPath, Rule, Source,
    Violation, digest,
};

const BUILT_IN_PROFILE: &[u8] = br#"{"policy": {"protected_paths": [".jern/", ".github/"]}}"#;

/// The rules in force for an attempt.
#[derive(Clone, Debug)]
pub struct Policy {
    pub(crate) base: Base,
    pub(crate) narrowing: Option<Narrowing>,
    pub(crate) runner: Layer,
    pub(crate) platform_hosts: Vec<Hostname>,
    is_built_in: bool,
    warnings: Vec<String>,
}

impl Policy {
    pub fn load(inputs: Inputs<'_>) -> Result<Self, PolicyError> {
        let (source, bytes) = match inputs.baseline {
            Some(baseline) => (Source::Baseline, baseline),
            None => (Source::Profile, inputs.profile.unwrap_or(BUILT_IN_PROFILE)),
        };
        let base = Base::parse(source, bytes, &inputs);
        let narrowing = inputs.jern_json.map(Narrowing::parse).transpose();
        let mut policy = Self {
            base: base.map_err(|problem| PolicyError::new(source, problem))?,
            narrowing: narrowing.map_err(|problem| PolicyError::new(Source::JernJson, problem))?,
            runner: Layer::runner(),
            platform_hosts: inputs.platform_hosts.to_vec(),
            is_built_in: inputs.baseline.or(inputs.profile).is_none(),
            warnings: Vec::new(),
        };
        policy.warnings = policy.find_warnings();
        Ok(policy)
    }

    /// [`Source::Baseline`] or [`Source::Profile`].
    pub fn source(&self) -> Source {
        self.base.layer.source
    }

    /// Whether neither the repository nor the operator has a policy.
    pub fn is_built_in_profile(&self) -> bool {
        self.is_built_in
    }

    /// `sha256:` and the hash of the whole baseline or profile in RFC 8785 form.
    pub fn digest(&self) -> &str {
        &self.base.digest
    }

    pub fn check_digest(&self, pinned: &str) -> Result<(), DigestError> {
        digest::check(pinned, self.digest(), self.source())
    }

    /// What the documents say that has no effect. Each names its file.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Each rule of each layer that forbids the path. Empty exactly when [`crate::EditRules`] allow it.
    pub fn check_path(&self, path: &RepoPath) -> Vec<Violation> {
        if !is_plain(path.as_bytes()) {
            return vec![Violation {
                rule: Rule::Unpublishable,
                path: Some(path.to_string()),
                source: Source::Runner,
                detail: "the path has an empty, \".\" or \"..\" component".into(),
            }];
        }
        let folded = Folded::new(path);
        self.layers().flat_map(|layer| layer.check_path(path, &folded)).collect()
    }

    /// What forbids a link at this path, beyond [`Self::check_path`].
    pub fn check_link(&self, path: &RepoPath) -> Vec<Violation> {
        let folded = Folded::new(path);
        let check = |layer: &Layer| {
            let entry = layer.protected_paths.iter().find(|entry| entry.forbids_link(&folded))?;
            Some(Violation {
                rule: Rule::ProtectedPaths,
                path: Some(path.to_string()),
                source: layer.source,
                detail: format!(
                    "{entry} is protected, and a link could stand for one of its folders"
                ),
            })
        };
        self.layers().filter_map(check).collect()
    }

    /// The limits that a change of this size breaks, each under the layer with the smallest.
    pub fn check_totals(&self, files: u64, lines: u64) -> Vec<Violation> {
        let checks = [
            (Rule::MaxFilesEdited, files, "files edited", self.smallest(|layer| layer.max_files)),
            (Rule::MaxLinesChanged, lines, "lines changed", self.smallest(|layer| layer.max_lines)),
        ];
        let broken = checks.into_iter().filter_map(|(rule, count, unit, smallest)| {
            let (limit, source) = smallest.filter(|&(limit, _)| count > limit)?;
            let detail = format!("{count} {unit}, at most {limit} allowed");
            Some(Violation { rule, path: None, source, detail })
        });
        broken.collect()
    }

    pub fn max_files(&self) -> Option<u64> {
        self.smallest(|layer| layer.max_files).map(|(limit, _)| limit)
    }

    pub fn max_lines(&self) -> Option<u64> {
        self.smallest(|layer| layer.max_lines).map(|(limit, _)| limit)
    }

    pub fn hosts(&self) -> &[Hostname] {
        &self.base.environment.hosts
    }

    /// The declared services, by their names in the catalog.
    pub fn services(&self) -> &[String] {
        &self.base.environment.services
    }

    /// The declared upstreams, sorted.
    pub fn upstreams(&self) -> &[String] {
        &self.base.environment.upstreams
    }

    pub fn declared(&self) -> &Declared {
        &self.base.environment.declared
    }

    /// Decides on a tool by its full name, such as `mcp__jern__fetch_page`.
    /// `mcp__jern__check_change` is always allowed.
    pub fn tool(&self, name: &str) -> Result<(), Refusal> {
        if name == CHECK_CHANGE {
            return Ok(());
        }
        let refuse = |source, denied_by| Err(Refusal { tool: name.to_owned(), source, denied_by });
        match self.layers().find_map(|layer| Some((layer.source, layer.denying(name)?))) {
            Some((source, pattern)) => refuse(source, Some(pattern.to_string())),
            None if self.base.layer.grants(name) => Ok(()),
            None => refuse(self.source(), None),
        }
    }

    /// Whether the repository's memory is restored and stored.
    pub fn memory(&self) -> bool {
        self.base.layer.memory == Some(true)
            && self.layers().all(|layer| layer.memory != Some(false))
    }

    pub fn budget(&self) -> Budget {
        self.narrowing.as_ref().map(|narrowing| narrowing.budget).unwrap_or_default()
    }

    pub fn test_command(&self) -> Option<&str> {
        self.base.test_command.as_deref()
    }

    /// The file for `jern run --policy-baseline`: the `policy` section without its comments.
    pub fn jern_baseline(&self) -> String {
        format!("{{\"policy\":{}}}\n", self.base.jern_policy)
    }

    /// The value for `jern run --policy-trust`, which is not [`Self::digest`].
    pub fn jern_trust(&self) -> String {
        digest::sha256_hex(&self.base.jern_policy)
    }

    pub(crate) fn layers(&self) -> impl Iterator<Item = &Layer> {
        let narrowing = self.narrowing.as_ref().map(|narrowing| &narrowing.layer);
        [Some(&self.base.layer), narrowing, Some(&self.runner)].into_iter().flatten()
    }

    fn smallest(&self, limit: impl Fn(&Layer) -> Option<u64>) -> Option<(u64, Source)> {
        self.layers().filter_map(|layer| Some((limit(layer)?, layer.source))).min()
    }
}
