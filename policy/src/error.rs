//! Mistakes in a policy document.

use crate::{BASELINE_PATH, JERN_JSON_PATH, Source};

/// A mistake that rejects a policy. The message names the file, the line or key, and the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {problem}", file_name(*.layer))]
pub struct PolicyError {
    layer: Source,
    problem: String,
}

impl PolicyError {
    pub(crate) fn new(layer: Source, problem: String) -> Self {
        Self { layer, problem }
    }

    /// The message, for a baseline that was read from another file than the usual one.
    pub fn naming(&self, baseline: &str) -> String {
        let file = if self.layer == Source::Baseline { baseline } else { file_name(self.layer) };
        format!("{file}: {}", self.problem)
    }

    /// The layer whose document has the mistake.
    pub fn layer(&self) -> Source {
        self.layer
    }
}

/// A layer's name in a sentence.
pub(crate) fn file_name(layer: Source) -> &'static str {
    match layer {
        Source::Baseline => BASELINE_PATH,
        Source::Profile => "the operator's profile",
        Source::JernJson => JERN_JSON_PATH,
        Source::Runner => "runnerd",
    }
}
