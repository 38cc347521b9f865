//! One file of settings and rules, checked and not yet trusted.

use std::path::{Path, PathBuf};

use policy::{PACKS, Rules};
use serde_json::Value;

use super::settings::{COMMANDS, Settings};
use super::trust::Grant;
use crate::document::{Document, Object, without_comments};
use crate::error::Result;
use crate::rules::{is_served, tool_names};

pub(super) const GRANTS_PART: &str = "grants";
pub(super) const COMMANDS_PART: &str = "commands";

pub(super) struct File {
    pub(super) document: Document,
    pub(super) settings: Settings,
    pub(super) rules: Rules,
}

impl File {
    /// `config.json` or `jern.json`.
    pub(super) fn of_settings(document: Document, warnings: &mut Vec<String>) -> Result<Self> {
        let settings = Settings::parse(&document, warnings)?;
        Self::new(document, settings, warnings)
    }

    /// Of a baseline, only `policy` and `test_command` apply. The rest is checked.
    pub(super) fn of_baseline(document: Document, warnings: &mut Vec<String>) -> Result<Self> {
        let found = Rules::check_baseline(&document.bytes);
        let found = found.map_err(|problem| document.policy_mistake(problem))?;
        warnings.extend(found.iter().map(|warning| format!("{}: {warning}", document.name)));
        let command = document.object.get("test_command").and_then(Value::as_str);
        let settings = Settings { test_command: command.map(Into::into), ..Settings::default() };
        Self::new(document, settings, warnings)
    }

    fn new(document: Document, mut settings: Settings, warnings: &mut Vec<String>) -> Result<Self> {
        settings.test_command.take_if(|command| command.trim().is_empty());
        let rules = Rules::parse(&document.object);
        let rules = rules.map_err(|problem| document.policy_mistake(problem))?;
        check_denials(&document, &rules, warnings)?;
        Ok(Self { document, settings, rules })
    }

    /// What in it needs trust. The digest of `policy` is jern's, so the commands have their own.
    pub(super) fn grants(&self, path: &Path, is_trusted: bool) -> Result<Vec<Grant>> {
        let Settings { test_command, mcp_servers, providers, .. } = &self.settings;
        let is_set = [test_command.is_some(), !mcp_servers.is_empty(), !providers.is_empty()];
        let keys = COMMANDS.into_iter().zip(is_set).filter(|(_, is_set)| *is_set);
        let commands: Object =
            keys.map(|(key, _)| (key.to_owned(), self.document.object[key].clone())).collect();
        let mut loosening = self.rules.stated().clone();
        loosening.retain(|key, value| key.ends_with("allow") || value == "allow");
        let parts = [
            (GRANTS_PART, "policy", &loosening, self.rules.stated()),
            (COMMANDS_PART, "commands", &commands, &commands),
        ];
        let grant = |(part, suffix, shown, hashed): (_, &str, &Object, &Object)| {
            let shown = without_comments(shown);
            let lines = shown.as_object().into_iter().flatten();
            Ok(Grant {
                file: self.document.name.clone(),
                part,
                digest: self.digest(hashed)?,
                text: lines.map(|(key, value)| format!("{key}: {value}\n")).collect(),
                is_trusted,
                identity: format!("{}#{suffix}", absolute(path).display()),
            })
        };
        parts.into_iter().filter(|(_, _, shown, _)| !shown.is_empty()).map(grant).collect()
    }

    pub(super) fn digest(&self, part: &Object) -> Result<String> {
        policy::canonical_digest(part).map_err(|problem| self.document.mistake(&[], problem))
    }
}

/// A denial that binds nothing must not look as if it did.
fn check_denials(document: &Document, rules: &Rules, warnings: &mut Vec<String>) -> Result<()> {
    let place = ["policy", "deny"];
    if let Some(pack) = rules.unknown_denied_pack() {
        let known = PACKS.map(|(name, _)| name).join(", ");
        let problem = format!(
            "policy.deny has {pack:?}, whose tools the built-in agent does not know; name the \
             tools, or use {known}"
        );
        return Err(document.mistake(&place, problem));
    }
    // What servers offer is not known before they start.
    let may_be_served = |entry: &str| is_served(entry) || matches!(entry, "mcp*" | "mcp_*");
    for entry in rules.idle_denials(&tool_names()).iter().filter(|entry| !may_be_served(entry)) {
        let problem = format!("{entry:?} in policy.deny matches no tool of the built-in agent");
        warnings.push(document.locate(&place, problem));
    }
    Ok(())
}

pub(super) fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.into())
}
