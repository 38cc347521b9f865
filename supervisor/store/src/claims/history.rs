//! Who changed a claim, and what it said before.

use evidence::ClaimChange;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Claim, Draft};

/// Together they keep a claim within one record.
const MAX_EDITS: usize = 50;
const MAX_TEXT_BYTES: usize = 200 << 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct ClaimEdit {
    #[schema(value_type = String, format = DateTime)]
    pub time: Timestamp,
    pub author: String,
    pub action: ClaimChange,
    /// What the claim said until then, if its text was edited.
    pub before: Option<Draft>,
}

impl Claim {
    pub(super) fn note_change(&mut self, action: ClaimChange, author: &str, before: Draft) {
        self.updated = Timestamp::now();
        let before = Some(before).filter(|before| *before != self.content);
        self.history.push(ClaimEdit { time: self.updated, author: author.into(), action, before });
        let bytes = |history: &[ClaimEdit]| -> usize {
            history
                .iter()
                .flat_map(|edit| &edit.before)
                .flat_map(Draft::texts)
                .map(String::len)
                .sum()
        };
        while self.history.len() > MAX_EDITS || bytes(&self.history) > MAX_TEXT_BYTES {
            self.history.remove(0);
            self.history_omitted += 1;
        }
    }
}
