//! What one process remembers of the queue, to let repositories take turns.

use std::collections::HashMap;
use std::time::Instant;

use serde::Deserialize;

use crate::Labels;

#[derive(Default)]
pub(crate) struct Turns {
    /// The attempts in the queue, by id.
    pub(crate) known: HashMap<String, Unfinished>,
    /// The number of each repository's last turn, while it has an attempt in the queue.
    pub(crate) last: HashMap<String, i64>,
    pub(crate) count: i64,
    /// When a search for an orphan last found none.
    pub(crate) searched: Option<Instant>,
}

/// The part of an attempt's record that never changes.
#[derive(Clone, Deserialize)]
pub(crate) struct Unfinished {
    pub(crate) id: String,
    pub(crate) session: Option<String>,
    pub(crate) repo: String,
    pub(crate) labels: Labels,
}
