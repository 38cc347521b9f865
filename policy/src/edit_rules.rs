//! The rules of a policy that say which paths may change, apart from the rest of it.

use serde::{Deserialize, Serialize};

use crate::paths::{Folded, PathEntry, is_plain};
use crate::section::strings;
use crate::{Policy, RepoPath, digest};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EditRules {
    /// The `edits_within` of each layer that has one.
    within: Vec<Vec<PathEntry>>,
    protected: Vec<PathEntry>,
}

impl Policy {
    pub fn edit_rules(&self) -> EditRules {
        EditRules {
            within: self.layers().filter_map(|layer| layer.edits_within.clone()).collect(),
            protected: self.layers().flat_map(|layer| layer.protected_paths.clone()).collect(),
        }
    }
}

impl EditRules {
    /// Whether a file or link at this path may be added, changed or deleted.
    pub fn may_edit(&self, path: &RepoPath) -> bool {
        let folded = Folded::new(path);
        self.within.iter().all(|entries| entries.iter().any(|entry| entry.contains(path)))
            && !self.protected.iter().any(|entry| entry.protects(&folded))
            && is_plain(path.as_bytes())
    }

    /// 64 hex digits. Rules with one key agree on [`Self::may_edit`] for every path.
    pub fn key(&self) -> String {
        // An entry holds no line end, so the text reads back in one way only.
        let mut rules = String::from("lock 1\n");
        let within = self.within.iter().map(|entries| ("within", strings(entries)));
        for (kind, mut entries) in within.chain([("protected", strings(&self.protected))]) {
            entries.sort();
            entries.dedup();
            rules += &format!("{kind}\n{}\n\n", entries.join("\n"));
        }
        digest::sha256_hex(&rules)
    }
}
