//! What hosts tell each other: who they are, and their attempts' events.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::backend::Table;
use crate::error::Result;
use crate::names::hashed;
use crate::{Attempt, Depth, Labels, State, Store};

/// How long a host that is gone stays in the status. Its keys stay for ever.
const SHOWN_FOR: Duration = Duration::from_secs(24 * 3600);
const SWEEP_EVERY: Duration = Duration::from_secs(10 * 60);

/// What a host says of itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostReport {
    pub name: String,
    pub version: String,
    pub labels: Labels,
    pub slots: u32,
    pub running: u32,
    pub state: HostState,
    pub seen: Timestamp,
    /// Its signing keys, present and retired, as PEM.
    pub public_keys: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct StoredReport {
    #[serde(flatten)]
    report: HostReport,
    /// False for a host of the first release.
    #[serde(default)]
    writes_index: bool,
}

evidence::string_enum! {
    /// `silent` is a host that has not been heard for a lease, and did not say that it would stop.
    HostState {
        Active = "active",
        Draining = "draining",
        Stopped = "stopped",
        Silent = "silent",
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FleetStatus {
    /// By name.
    pub hosts: Vec<HostReport>,
    pub depth: Depth,
}

impl Store {
    /// `id` tells hosts apart, since their names need not.
    pub fn report_host(&self, id: &str, report: &HostReport) -> Result<()> {
        self.records.update(Table::Hosts, &hashed(id), |stored: &mut Option<StoredReport>| {
            // Once the report is replaced, nothing shows that this host left records out of the index.
            if stored.as_ref().is_some_and(|it| !it.writes_index) {
                self.records.backend.tidy(true)?;
            }
            *stored = Some(StoredReport { report: report.clone(), writes_index: true });
            Ok(())
        })
    }

    pub fn fleet_status(&self) -> Result<FleetStatus> {
        let (mut hosts, now) = (self.hosts()?, Timestamp::now());
        hosts.retain(|host| host.seen + SHOWN_FOR > now);
        for host in hosts.iter_mut().filter(|host| host.state != HostState::Stopped) {
            if self.lease.is_some_and(|lease| host.seen + lease < now) {
                host.state = HostState::Silent;
            }
        }
        Ok(FleetStatus { hosts, depth: self.depth()? })
    }

    /// The keys of every host that has ever joined, as `verify` takes them.
    pub fn fleet_keys(&self) -> Result<String> {
        Ok(self.hosts()?.into_iter().map(|host| host.public_keys).collect())
    }

    fn hosts(&self) -> Result<Vec<HostReport>> {
        let mut hosts: Vec<_> = self.reports()?.into_iter().map(|stored| stored.report).collect();
        hosts.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(hosts)
    }

    fn reports(&self) -> Result<Vec<StoredReport>> {
        let keys = self.records.all_keys(Table::Hosts)?;
        keys.iter().filter_map(|key| self.records.get(Table::Hosts, key).transpose()).collect()
    }

    /// Shares the next lines of a running try's log, counted from 0, until the attempt finishes.
    pub fn share_events(&self, attempt: &Attempt, piece: u64, lines: &str) -> Result<()> {
        self.records.overwrite(Table::Events, &piece_key(attempt, piece), &lines)
    }

    pub fn shared_events(&self, attempt: &Attempt, piece: u64) -> Result<Option<String>> {
        self.records.get(Table::Events, &piece_key(attempt, piece))
    }

    /// True for one caller in each `period`, among all hosts.
    pub(crate) fn take_turn(&self, task: &str, period: Duration) -> Result<bool> {
        let now = Timestamp::now();
        self.records.update(Table::Settings, task, |last: &mut Option<Timestamp>| {
            let is_due = last.is_none_or(|last| last + period < now);
            if is_due {
                *last = Some(now);
            }
            Ok(is_due)
        })
    }

    /// Removes what a host that came back wrote for attempts that others have finished, and tidies
    /// the backend. It reads every running attempt, so the hosts of a fleet take turns.
    pub fn sweep(&self) -> Result<()> {
        if self.lease.is_none() || self.take_turn("last-sweep", SWEEP_EVERY)? {
            [Table::Running, Table::Events].into_iter().try_for_each(|it| self.sweep_table(it))?;
        }
        // A turn of its own, which no host of the first release can take.
        if self.lease.is_none() || !self.take_turn("last-tidy", SWEEP_EVERY)? {
            return Ok(());
        }
        let is_older =
            |it: &StoredReport| !it.writes_index && it.report.seen + SHOWN_FOR > Timestamp::now();
        self.records.backend.tidy(self.reports()?.iter().any(is_older))
    }

    /// Deletes the keys of attempts that have finished or are forgotten.
    pub(crate) fn sweep_table(&self, table: Table) -> Result<()> {
        for keys in self.records.all_keys(table)?.chunk_by(|a, b| attempt_of(a) == attempt_of(b)) {
            let attempt = self.records.get::<Attempt>(Table::Attempts, attempt_of(&keys[0]))?;
            if attempt.is_none_or(|attempt| attempt.state == State::Finished) {
                keys.iter().try_for_each(|key| self.records.backend.delete(table, key, None))?;
            }
        }
        Ok(())
    }
}

fn piece_key(attempt: &Attempt, piece: u64) -> String {
    format!("{}.{}.{piece}", attempt.id, attempt.tries)
}

fn attempt_of(key: &str) -> &str {
    key.split_once('.').map_or(key, |(attempt, _)| attempt)
}
