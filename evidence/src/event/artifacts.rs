//! The files that an attempt left for people, beside its change.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// As an event, those of one phase. On the receipt, those of all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Artifacts {
    pub files: Vec<Artifact>,
    /// The first of those that were not kept.
    pub withheld: Vec<Withheld>,
    /// How many were not kept, in all.
    pub withheld_count: u64,
    pub max_files: u64,
    pub max_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Artifact {
    /// Its path beneath `artifacts/` in the bundle.
    pub path: String,
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Withheld {
    pub path: String,
    pub why: String,
}

impl Artifacts {
    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.bytes).fold(0, u64::saturating_add)
    }

    pub(crate) fn add(&mut self, more: &Self) {
        self.files.extend_from_slice(&more.files);
        self.withheld.extend_from_slice(&more.withheld);
        self.withheld_count = self.withheld_count.saturating_add(more.withheld_count);
        (self.max_files, self.max_bytes) = (more.max_files, more.max_bytes);
    }
}
