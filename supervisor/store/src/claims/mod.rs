//! What is known about a repository. Anyone may suggest a claim; only a person holds one.

mod draft;
mod history;
mod ledger;
mod recall;

use evidence::{Action, ClaimChange};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, conflict, invalid};
use crate::{Repo, Store};
pub use draft::{Draft, Evidence, Kind, Source};
pub use history::ClaimEdit;
use ledger::Ledger;
pub use recall::{BRIEFING_CLAIMS, Recall, fit_one_briefing};

const MAX_CLAIMS: usize = 500;
const MAX_SUGGESTED: usize = 100;

evidence::string_enum! {
    /// Agents are shown held claims only.
    Status {
        Suggested = "suggested",
        Held = "held",
        Retired = "retired",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Claim {
    /// Counts from 1 in each repository, and is never used twice.
    pub id: i64,
    pub status: Status,
    #[serde(flatten)]
    pub content: Draft,
    /// Who added or suggested it.
    pub author: String,
    #[schema(value_type = String, format = DateTime)]
    pub created: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub updated: Timestamp,
    /// Its latest changes, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<ClaimEdit>,
    /// How many earlier ones are no longer kept.
    #[serde(default)]
    pub history_omitted: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(clippy::large_enum_variant, reason = "it is returned, and never stored")]
pub enum Suggested {
    New(Claim),
    /// The repository has this statement, or was offered it before. Nothing was stored.
    Repeat,
}

/// What people hold to be true of each repository. Every change is audited.
pub struct Claims<'a>(&'a Store, Option<&'a str>);

impl Store {
    pub fn claims(&self) -> Claims<'_> {
        Claims(self, None)
    }
}

impl<'a> Claims<'a> {
    /// A claim that is then changed or deleted must still have this [`Claim::version`].
    pub fn if_at(self, version: Option<&'a str>) -> Self {
        Self(self.0, version)
    }

    /// Newest first.
    pub fn list(&self, repo_id: &str, status: Option<Status>) -> Result<Vec<Claim>> {
        Ledger::transact(&self.0.records, repo_id, |ledger| {
            ledger.ids(status).into_iter().rev().map(|id| ledger.read(id)).collect()
        })
    }

    pub fn get(&self, repo_id: &str, id: i64) -> Result<Claim> {
        Ledger::transact(&self.0.records, repo_id, |ledger| ledger.read(id))
    }

    /// A person's claim, held at once. In a full repository it displaces the oldest suggestion.
    pub fn add(&self, repo: &Repo, draft: &Draft, author: &str) -> Result<Claim> {
        let new = Claim::new(draft.checked()?, Status::Held, author);
        self.0.remember(repo)?;
        let (claim, displaced) = Ledger::transact(&self.0.records, &repo.id, |ledger| {
            refuse_duplicate(ledger, &new)?;
            let mut displaced = None;
            if ledger.ids(None).len() >= MAX_CLAIMS {
                let Some(&oldest) = ledger.ids(Some(Status::Suggested)).first() else {
                    return full();
                };
                ledger.remove(oldest)?;
                displaced = Some(oldest);
            }
            Ok((ledger.add(&new)?, displaced))
        })?;
        if let Some(id) = displaced {
            self.audit(author, ClaimChange::Deleted, &repo.id, id)?;
        }
        self.audit(author, ClaimChange::Added, &repo.id, claim.id)?;
        Ok(claim)
    }

    /// An agent's or the runner's claim, which no agent sees until a person holds it.
    pub fn suggest(
        &self,
        repo: &Repo,
        draft: &Draft,
        author: &str,
        holds_credential: impl Fn(&[u8]) -> bool,
    ) -> Result<Suggested> {
        if draft.texts().any(|text| holds_credential(text.as_bytes())) {
            return invalid("the claim holds a live credential");
        }
        let new = Claim::new(draft.checked()?, Status::Suggested, author);
        self.0.remember(repo)?;
        let suggested = Ledger::transact(&self.0.records, &repo.id, |ledger| {
            if ledger.duplicate(&new).is_some() || !ledger.note_offer(&new.content) {
                return Ok(Suggested::Repeat);
            }
            if ledger.ids(Some(Status::Suggested)).len() >= MAX_SUGGESTED {
                return conflict(format!(
                    "{MAX_SUGGESTED} suggestions are waiting for a person already"
                ));
            }
            if ledger.ids(None).len() >= MAX_CLAIMS {
                return full();
            }
            ledger.add(&new).map(Suggested::New)
        })?;
        if let Suggested::New(claim) = &suggested {
            self.audit(author, ClaimChange::Suggested, &repo.id, claim.id)?;
        }
        Ok(suggested)
    }

    pub fn hold(&self, repo_id: &str, id: i64, author: &str) -> Result<Claim> {
        self.change(ClaimChange::Held, repo_id, id, author, |claim| claim.status = Status::Held)
    }

    pub fn retire(&self, repo_id: &str, id: i64, author: &str) -> Result<Claim> {
        self.change(ClaimChange::Retired, repo_id, id, author, |claim| {
            claim.status = Status::Retired
        })
    }

    /// Replaces what the claim says, and keeps its status.
    pub fn edit(&self, repo_id: &str, id: i64, draft: &Draft, author: &str) -> Result<Claim> {
        let draft = draft.checked()?;
        self.change(ClaimChange::Edited, repo_id, id, author, |claim| claim.content = draft.clone())
    }

    pub fn delete(&self, repo_id: &str, id: i64, author: &str) -> Result<()> {
        Ledger::transact(&self.0.records, repo_id, |ledger| {
            // One whose record is gone cannot be read, and must still be deletable.
            self.1.iter().try_for_each(|_| self.check_version(&ledger.read(id)?))?;
            ledger.remove(id)
        })?;
        self.audit(author, ClaimChange::Deleted, repo_id, id)
    }

    /// Adds another store's claims as they are, but for their ids, and skips those that it has.
    pub(crate) fn adopt(&self, repo: &Repo, newest_first: &[Claim], author: &str) -> Result<()> {
        self.0.remember(repo)?;
        let added = Ledger::transact(&self.0.records, &repo.id, |ledger| {
            let mut added = Vec::new();
            for claim in newest_first.iter().rev().map(|claim| Claim { id: 0, ..claim.clone() }) {
                if ledger.duplicate(&claim).is_none() {
                    added.push(ledger.add(&claim)?.id);
                }
            }
            if ledger.ids(None).len() > MAX_CLAIMS { full() } else { Ok(added) }
        })?;
        added.into_iter().try_for_each(|id| self.audit(author, ClaimChange::Added, &repo.id, id))
    }

    pub(crate) fn any(&self, repo_id: &str) -> Result<bool> {
        Ledger::transact(&self.0.records, repo_id, |ledger| Ok(!ledger.ids(None).is_empty()))
    }

    fn change(
        &self,
        action: ClaimChange,
        repo_id: &str,
        id: i64,
        author: &str,
        change: impl Fn(&mut Claim),
    ) -> Result<Claim> {
        let (claim, changed) = Ledger::transact(&self.0.records, repo_id, |ledger| {
            let before = ledger.read(id)?;
            self.check_version(&before)?;
            let mut claim = before.clone();
            change(&mut claim);
            if claim == before {
                return Ok((claim, false));
            }
            refuse_duplicate(ledger, &claim)?;
            claim.note_change(action, author, before.content);
            ledger.write(&claim)?;
            Ok((claim, true))
        })?;
        if changed {
            self.audit(author, action, repo_id, id)?;
        }
        Ok(claim)
    }

    fn check_version(&self, claim: &Claim) -> Result<()> {
        match self.1.is_none_or(|seen| seen == claim.version()) {
            true => Ok(()),
            false => Err(Error::Changed(format!("claim {}", claim.id))),
        }
    }

    fn audit(&self, author: &str, action: ClaimChange, repo_id: &str, id: i64) -> Result<()> {
        let action = Action::Claim { repo: repo_id.to_owned(), claim: id.to_string(), action };
        self.0.audit_change(author, action)
    }
}

impl Claim {
    /// The ledger gives it its id.
    fn new(content: Draft, status: Status, author: &str) -> Self {
        let now = Timestamp::now();
        let (author, history) = (author.to_owned(), Vec::new());
        Self {
            id: 0,
            status,
            content,
            author,
            created: now,
            updated: now,
            history,
            history_omitted: 0,
        }
    }

    /// It differs after every change. It is `updated`, as JSON has it.
    pub fn version(&self) -> String {
        self.updated.to_string()
    }
}

fn refuse_duplicate(ledger: &Ledger<'_>, claim: &Claim) -> Result<()> {
    match ledger.duplicate(claim) {
        Some((id, status)) => {
            conflict(format!("claim {id} ({status}) says this already; hold or edit that one"))
        }
        None => Ok(()),
    }
}

fn full<T>() -> Result<T> {
    conflict(format!("the repository has {MAX_CLAIMS} claims, which is the limit; delete some"))
}
