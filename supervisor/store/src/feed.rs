//! Following what the hosts of a fleet write, at a cost that depends only on what is new.

use serde::{Deserialize, Serialize};

use crate::backend::Table;
use crate::names::{hashed, random_word};
use crate::{Attempt, Result, Store};

const AUDIT: &str = "audit-v1";
const EPOCH: &str = "feed-epoch";

/// How far a follower has read. The default is before everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Feed {
    /// Revisions start again in a store that is made anew.
    epoch: String,
    attempts: u64,
    audit: u64,
}

/// A run of bytes of one host's audit log. Two pieces may overlap.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AuditPiece {
    pub host_id: String,
    pub host: String,
    pub offset: u64,
    pub text: String,
}

impl Store {
    /// Takes a feed back to the start, and says so, unless it was read from this store.
    pub fn resume(&self, feed: &mut Feed) -> Result<bool> {
        let epoch = self.records.update(Table::Settings, EPOCH, |epoch: &mut Option<String>| {
            Ok(epoch.get_or_insert_with(random_word).clone())
        })?;
        let is_new = feed.epoch != epoch;
        if is_new {
            *feed = Feed { epoch, ..Feed::default() };
        }
        Ok(is_new)
    }

    /// The next attempt whose record has changed, as it is now.
    pub fn next_attempt(&self, feed: &mut Feed) -> Result<Option<Attempt>> {
        self.records.next(Table::Attempts, None, &mut feed.attempts)
    }

    pub fn share_audit(&self, piece: &AuditPiece) -> Result<()> {
        let (host, text) = (hashed(&piece.host_id), hashed(&piece.text));
        let key = format!("{AUDIT}.{}.{}-{}", &host[..16], piece.offset, &text[..16]);
        self.records.put(Table::Settings, &key, piece, None).map(drop)
    }

    pub fn next_audit_piece(&self, feed: &mut Feed) -> Result<Option<AuditPiece>> {
        self.records.next(Table::Settings, Some(AUDIT), &mut feed.audit)
    }
}
