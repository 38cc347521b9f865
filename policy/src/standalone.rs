//! One document's rules on their own, for the built-in agent, which layers documents that an
//! attempt does not have.

use serde_json::Value;

use crate::document::{Base, Inputs, stated_rules};
use crate::json::{self, Object};
use crate::layer::{self, Layer};
use crate::paths::Folded;
use crate::section::Section;
use crate::{RepoPath, Source, Violation, digest};

/// Reads a JSON object as a baseline is read: no key twice, and a byte order mark ignored.
pub fn parse_document(bytes: &[u8]) -> Result<Object, String> {
    json::parse(bytes)
}

/// The SHA-256, in hex, of the object's RFC 8785 form.
pub fn canonical_digest(object: &Object) -> Result<String, String> {
    json::canonical(object).map(|canonical| digest::sha256_hex(&canonical))
}

/// The `policy` section of one document. It matches paths and tools as [`crate::Policy`] does.
#[derive(Clone, Debug)]
pub struct Rules {
    layer: Layer,
    stated: Object,
}

impl Rules {
    /// The keys of the section.
    pub const KEYS: [&str; 8] = layer::KEYS;

    /// An error names the key and the fix, but not the file.
    pub fn parse(document: &Object) -> Result<Self, String> {
        let section = Section::root(document).section("policy")?;
        Ok(Self { layer: Layer::parse(Source::JernJson, section)?, stated: stated_rules(section) })
    }

    /// Checks the rest of a baseline, whichever services it declares, and returns its warnings.
    pub fn check_baseline(bytes: &[u8]) -> Result<Vec<String>, String> {
        let document = json::parse(bytes)?;
        let services = document.get("environment").and_then(|it| it.get("services")?.as_array());
        let names = services.into_iter().flatten().filter_map(Value::as_str);
        let catalog: Vec<_> = names.zip(0..=u16::MAX).collect();
        let inputs = Inputs { catalog: &catalog, ..Inputs::default() };
        Base::parse(Source::Baseline, bytes, &inputs).map(|base| base.warnings)
    }

    /// The section without its comments and empty lists.
    pub fn stated(&self) -> &Object {
        &self.stated
    }

    /// Each rule that forbids the path. Their `source` means nothing here.
    pub fn check_path(&self, path: &RepoPath) -> Vec<Violation> {
        self.layer.check_path(path, &Folded::new(path))
    }

    pub fn max_files(&self) -> Option<u64> {
        self.layer.max_files
    }

    pub fn max_lines(&self) -> Option<u64> {
        self.layer.max_lines
    }

    /// The entry of `deny` that matches the tool.
    pub fn denying(&self, tool: &str) -> Option<String> {
        self.layer.denying(tool).map(ToString::to_string)
    }

    /// The first entry of `deny` that names a pack whose tools are not known.
    pub fn unknown_denied_pack(&self) -> Option<String> {
        self.layer.deny.iter().find(|entry| entry.is_unknown_pack()).map(ToString::to_string)
    }

    /// The entries of `deny` that match none of these tools.
    pub fn idle_denials(&self, tools: &[&str]) -> Vec<String> {
        let entries = self.layer.deny.iter();
        let idle = entries.filter(|entry| !tools.iter().any(|tool| entry.matches(tool)));
        idle.map(ToString::to_string).collect()
    }

    pub fn allows(&self, tool: &str) -> bool {
        self.layer.grants(tool)
    }

    pub fn shell_allow(&self) -> &[String] {
        &self.layer.shell_allow
    }

    /// `allow`, `ask` or `deny`.
    pub fn memory(&self) -> Option<&str> {
        self.stated.get("memory")?.as_str()
    }
}
