//! One line of the audit log, to read or for a spreadsheet.

use super::wording::{abbreviate, count, size};
use crate::inert::terminal_line;
use crate::{Action, AuditEvent, HostCount, Record};

/// Each column but the last is the line's key of that name.
pub const AUDIT_CSV_HEADER: &str = "time,seq,actor,event,attempt,repo,summary";

impl Record<AuditEvent> {
    /// Time, actor, what was done and the attempt, without a line end.
    pub fn to_line(&self) -> String {
        let (actor, attempt) = (terminal_line(&self.event.actor), terminal_line(&self.attempt));
        let line =
            format!("{:.3}  {actor:<16}  {}  {attempt}", self.time, self.event.action.summary());
        line.trim_end().to_owned()
    }

    /// The columns of [`AUDIT_CSV_HEADER`], without a line end.
    pub fn to_csv(&self) -> String {
        self.csv_row(AUDIT_CSV_HEADER, &self.event.action.summary())
    }
}

impl Action {
    /// What was done, in one line that is safe for a terminal.
    pub fn summary(&self) -> String {
        terminal_line(&match self {
            Self::Dispatched { repo, session: None } => format!("dispatched an attempt on {repo}"),
            Self::Dispatched { repo, session: Some(session) } => {
                format!("dispatched an attempt on {repo}, in session {session}")
            }
            Self::Cancelled => "cancelled an attempt".to_owned(),
            Self::Attached => "opened a terminal in an attempt".to_owned(),
            Self::PublishRetried => "tried a push again".to_owned(),
            Self::EvidenceRemoved => "removed an attempt's evidence".to_owned(),
            Self::ServiceStarted { service } => format!("started the service {service}"),
            Self::Egress { allowed, denied } => {
                let part = |(verb, hosts): (&str, &Vec<HostCount>)| {
                    let each = hosts.iter().map(|it| format!("{} × {}", it.host, it.count));
                    let list = each.collect::<Vec<_>>().join(", ");
                    (!hosts.is_empty()).then(|| format!("{verb} {list}"))
                };
                let parts = [("reached", allowed), ("was denied", denied)].map(part);
                parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
            }
            Self::CheckpointFailed { cause } => {
                format!("found that the end of this log may have been cut or altered: {cause}")
            }
            Self::MemoryWritten { repo, bytes, digest } => {
                format!("stored the memory of {repo} ({}, {})", size(*bytes), abbreviate(digest))
            }
            Self::MemoryEdited { repo, bytes, digest } => {
                format!("edited the memory of {repo} ({}, {})", size(*bytes), abbreviate(digest))
            }
            Self::MemoryDeleted { repo } => format!("deleted the memory of {repo}"),
            Self::Claim { repo, claim, action } => format!("{action} claim {claim} of {repo}"),
            Self::TokenCreated { name, role, repos, expires } => {
                let repos = repos.iter().map(|repo| format!(", for {repo}"));
                let limits = repos.chain(expires.map(|end| format!(", until {end:.0}")));
                format!("created the {role} token {name}") + &limits.collect::<String>()
            }
            Self::TokenRevoked { name } => format!("revoked the token {name}"),
            Self::KeyRotated { key_id } => {
                format!("rotated the signing key to {}", abbreviate(key_id))
            }
            Self::Drained => "drained the host".to_owned(),
            Self::TornLine { bytes } => {
                format!("removed {} left by a crash", count(*bytes, "byte"))
            }
            Self::Unknown => "did something that a later version of runnerd records".to_owned(),
        })
    }
}
