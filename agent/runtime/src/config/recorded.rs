//! The configuration of a replay: the trace's own, with perhaps another policy.

use std::path::Path;

use policy::JERN_JSON_PATH;
use serde_json::Value;

use super::file::File;
use super::{Configuration, text_and_digest};
use crate::document::Document;
use crate::error::{Error, Result};
use crate::rules::{Layer, Script, rules_of};
use crate::source::Source;

const SOURCES: [&str; 4] = ["config.json", JERN_JSON_PATH, Layer::BASELINE, Layer::RUNNER];

impl Configuration {
    /// Takes the settings of a `run-started` event and the rules of its `policy-layer` events. jern's
    /// events have neither, and leave the configuration as it is. It returns what a person should know.
    pub(crate) fn restore(&mut self, opening: &Value, layers: &[Value]) -> Result<Option<String>> {
        self.settings.budget =
            serde_json::from_value(opening["budget"].clone()).unwrap_or_default();
        let Some(config) = opening.get("config") else { return Ok(None) };
        self.recorded = Some(config.clone());
        self.policy.memory_needs_grant = opening["sandbox"] == "attempt";
        self.policy.layers.clear();
        for layer in layers {
            let Some(source) = SOURCES.into_iter().find(|it| layer["source"] == *it) else {
                continue;
            };
            let rules = rules_of(layer["rules"].clone()).map_err(|problem| {
                Error::Invalid(format!("the trace's rules from {source} are malformed: {problem}"))
            })?;
            let digest = layer["digest"].as_str().unwrap_or_default().into();
            let has_grants = layer["grants"] == true;
            self.policy.layers.push(Layer { source, rules, digest, has_grants });
        }
        let Some(layer) = layers.iter().find(|layer| layer["source"] == Script::SOURCE) else {
            self.policy.script = None;
            return Ok(None);
        };
        let is_same = self.policy.script.as_ref().is_some_and(|it| layer["digest"] == it.digest);
        Ok((!is_same).then(|| format!("{} has changed since the run", Script::SOURCE)))
    }

    /// Kernel source takes the place of `.jern/policy.ikr`, and JSON that of the baseline.
    pub(crate) fn swap_policy(&mut self, path: &Path) -> Result<Vec<String>> {
        let (source, mut warnings) = (Source::at(path)?, Vec::new());
        let (text, digest) = text_and_digest(&source);
        if !text.trim_start().starts_with('{') && path.extension().is_none_or(|it| it != "json") {
            self.policy.script = Some(Script::load(&Source { text, ..source }, digest)?);
            return Ok(warnings);
        }
        let file = File::of_baseline(Document::parse(source.name, text.into())?, &mut warnings)?;
        let (source, digest) = (Layer::BASELINE, file.digest(file.rules.stated())?);
        self.policy.layers.retain(|layer| layer.source != source);
        self.policy.layers.insert(0, Layer { source, rules: file.rules, digest, has_grants: true });
        Ok(warnings)
    }
}
