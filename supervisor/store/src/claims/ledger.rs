//! A repository's claims, changed as a whole by one compare-and-swap.
//!
//! Together they can be larger than a record, so each is a record that is never rewritten, and an
//! index names those in force.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::{Claim, Draft, Status};
use crate::backend::Table;
use crate::error::{Error, Result, storage};
use crate::names::{hashed, random_word};
use crate::records::Records;

const REMEMBERED_OFFERS: usize = 2000;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Index {
    last_id: i64,
    claims: BTreeMap<i64, Line>,
    /// Outlives the claims, so that a suggestion which a person deleted or reworded stays away.
    offered: VecDeque<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Line {
    status: Status,
    fingerprint: String,
    record: String,
}

pub(super) struct Ledger<'a> {
    records: &'a Records,
    key: &'a str,
    index: Index,
    replaced: Vec<String>,
    written: Vec<String>,
}

impl Ledger<'_> {
    /// Runs `work` until it has seen, and perhaps changed, one consistent state.
    pub(super) fn transact<T>(
        records: &Records,
        repo_id: &str,
        work: impl Fn(&mut Ledger<'_>) -> Result<T>,
    ) -> Result<T> {
        let key = &hashed(repo_id);
        loop {
            let (index, revision) = records.get_revision::<Index>(Table::Claims, key)?.unzip();
            let before = index.unwrap_or_default();
            let (replaced, written) = Default::default();
            let mut ledger = Ledger { records, key, index: before.clone(), replaced, written };
            let answer = match work(&mut ledger) {
                // A writer removed a record that this index names.
                Err(Error::Storage { .. })
                    if records.backend.get(Table::Claims, key)?.map(|(_, now)| now) != revision =>
                {
                    continue;
                }
                answer => answer?,
            };
            let stands = ledger.index == before
                || records.put(Table::Claims, key, &ledger.index, revision)?;
            let mut unused = if stands { ledger.replaced } else { ledger.written };
            if !stands {
                // A write whose answer was lost can have happened, and been built upon.
                let now: Index = records.get(Table::Claims, key)?.unwrap_or_default();
                unused.retain(|record| now.claims.values().all(|line| line.record != *record));
            }
            unused
                .iter()
                .try_for_each(|record| records.backend.delete(Table::Claims, record, None))?;
            if stands {
                return Ok(answer);
            }
        }
    }

    /// Oldest first.
    pub(super) fn ids(&self, status: Option<Status>) -> Vec<i64> {
        let lines = self.index.claims.iter();
        lines
            .filter(|(_, line)| status.is_none_or(|status| line.status == status))
            .map(|(&id, _)| id)
            .collect()
    }

    pub(super) fn read(&self, id: i64) -> Result<Claim> {
        let line = self.index.claims.get(&id).ok_or_else(|| missing(id))?;
        let claim = self.records.get(Table::Claims, &line.record)?;
        claim.ok_or_else(|| {
            storage(format!("read claim {id}"), "its record is gone; delete the claim")
        })
    }

    /// Another claim with the same statement.
    pub(super) fn duplicate(&self, claim: &Claim) -> Option<(i64, Status)> {
        let fingerprint = claim.content.fingerprint();
        let mut others = self.index.claims.iter().filter(|(id, _)| **id != claim.id);
        others
            .find(|(_, line)| line.fingerprint == fingerprint)
            .map(|(&id, line)| (id, line.status))
    }

    /// Whether this is the first time that the statement is suggested.
    pub(super) fn note_offer(&mut self, draft: &Draft) -> bool {
        let (offered, fingerprint) = (&mut self.index.offered, draft.fingerprint());
        if offered.contains(&fingerprint) {
            return false;
        }
        offered.push_front(fingerprint);
        offered.truncate(REMEMBERED_OFFERS);
        true
    }

    pub(super) fn add(&mut self, claim: &Claim) -> Result<Claim> {
        self.index.last_id += 1;
        let claim = Claim { id: self.index.last_id, ..claim.clone() };
        self.write(&claim)?;
        Ok(claim)
    }

    pub(super) fn write(&mut self, claim: &Claim) -> Result<()> {
        let record = format!("{}.{}", self.key, random_word());
        self.records.put(Table::Claims, &record, claim, None)?;
        self.written.push(record.clone());
        let line = Line { status: claim.status, fingerprint: claim.content.fingerprint(), record };
        self.replaced.extend(self.index.claims.insert(claim.id, line).map(|old| old.record));
        Ok(())
    }

    pub(super) fn remove(&mut self, id: i64) -> Result<()> {
        self.replaced.push(self.index.claims.remove(&id).ok_or_else(|| missing(id))?.record);
        Ok(())
    }
}

fn missing(id: i64) -> Error {
    Error::NotFound(format!("claim {id} in this repository"))
}
