//! The outbox. Any host may send from it, and each message is delivered at least once.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::backend::Table;
use crate::records::Records;
use crate::{Attempt, Result, Store};

/// Longer than one try takes, so that two hosts seldom send one message.
const RESERVED_FOR: Duration = Duration::from_secs(30);

/// The news that an attempt has finished.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Webhook {
    /// As it was when it finished, so that every try says the same.
    pub attempt: Attempt,
    pub failures: u32,
    due: Timestamp,
}

/// The messages that are still to be sent.
pub struct Outbox<'a>(&'a Records);

impl Store {
    pub fn outbox(&self) -> Outbox<'_> {
        Outbox(&self.records)
    }
}

impl Outbox<'_> {
    /// Reserves the oldest message that is due at `now`. The caller removes or postpones it.
    pub fn next(&self, now: Timestamp) -> Result<Option<Webhook>> {
        for key in self.0.all_keys(Table::Webhooks)?.iter().rev() {
            let Some((mut webhook, revision)) =
                self.0.get_revision::<Webhook>(Table::Webhooks, key)?
            else {
                continue;
            };
            if webhook.due <= now {
                webhook.due = now + RESERVED_FOR;
                if self.0.put(Table::Webhooks, key, &webhook, Some(revision))? {
                    return Ok(Some(webhook));
                }
            }
        }
        Ok(None)
    }

    pub fn remove(&self, webhook: &Webhook) -> Result<()> {
        self.0.backend.delete(Table::Webhooks, &webhook.attempt.id, None)
    }

    /// Counts a failure.
    pub fn postpone(&self, webhook: &Webhook, due: Timestamp) -> Result<()> {
        self.0.update(Table::Webhooks, &webhook.attempt.id, |stored: &mut Option<Webhook>| {
            if let Some(stored) = stored {
                (stored.failures, stored.due) = (webhook.failures + 1, due);
            }
            Ok(())
        })
    }

    pub fn pending(&self) -> Result<u64> {
        self.0.backend.count(Table::Webhooks)
    }

    pub(crate) fn push(&self, attempt: &Attempt) -> Result<()> {
        let webhook = Webhook { attempt: attempt.clone(), failures: 0, due: Timestamp::now() };
        self.0.put(Table::Webhooks, &attempt.id, &webhook, None).map(drop)
    }
}
