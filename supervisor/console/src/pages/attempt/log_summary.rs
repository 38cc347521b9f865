//! One pass over an attempt's log, in memory that does not grow with its length.

use std::collections::{BTreeMap, BTreeSet};

use evidence::{
    AttemptDir, AttemptState, Decision, Egress, EgressFolded, Event, OTHERS, Phase, PolicyInForce,
    Receipt, Record, Rules, Started, Via,
};
use jiff::Timestamp;
use policy::Policy;

use crate::failure::Result;
use crate::pages::events::is_denial;

/// For each of ordinary traffic, denials and other events, so that none can crowd out another.
const MAX_LISTED: usize = 150;
/// The most marks in one swimlane. Past this, neighbours are drawn as one.
const MAX_MARKS: usize = 400;

/// The receipt here is derived from the events, so it shows what a damaged log still says.
#[derive(Default)]
pub(in crate::pages) struct LogSummary {
    pub(super) receipt: Receipt,
    pub(super) started: Started,
    pub(super) policy: Option<PolicyInForce>,
    pub(super) rules: Rules,
    pub(super) events: u64,
    pub(super) running: bool,
    /// Of its last event, or the present if it is running.
    pub(super) last_time: Timestamp,
    /// The last that is known of the setup phase.
    pub(super) setup_ended: Option<Timestamp>,
    pub(super) listed: Vec<Record>,
    /// When each host was connected to, or with `true`, denied.
    pub(super) swimlanes: BTreeMap<(String, bool), Vec<(Timestamp, Timestamp)>>,
    pub(super) models: BTreeSet<String>,
    /// What is wrong with the log.
    pub(super) fault: Option<String>,
    /// Connections that are still open, or were when the log was cut short.
    pub(super) open: BTreeMap<u64, (String, Timestamp)>,
    counts: [usize; 3],
}

impl LogSummary {
    pub(super) fn read(dir: &AttemptDir) -> Result<Self> {
        Self::read_until(dir, |_| false)
    }

    /// As far as the policy's rules.
    pub(in crate::pages) fn opening(dir: &AttemptDir) -> Result<Self> {
        Self::read_until(dir, |summary| !summary.rules.rules.is_empty())
    }

    pub(in crate::pages) fn rev(&self) -> Option<&str> {
        self.started.rev.as_deref()
    }

    pub(in crate::pages) fn to_policy(&self) -> Option<Policy> {
        self.rules.to_policy(self.policy.as_ref()?.source, &[]).ok()
    }

    /// Whether all that has happened is in the log.
    pub(super) fn is_whole(&self) -> bool {
        self.fault.is_none() && (self.running || !self.receipt.may_lack_its_end())
    }

    /// Whether more went over its connections to a host than is logged so far.
    pub(super) fn is_open(&self, host: &str) -> bool {
        self.open.values().any(|(open, _)| open == host)
    }

    fn read_until(dir: &AttemptDir, enough: impl Fn(&Self) -> bool) -> Result<Self> {
        let mut summary = Self { receipt: Receipt::new(dir.attempt()), ..Self::default() };
        let was_running = matches!(dir.state(), Ok(AttemptState::Live));
        for record in dir.events()? {
            match record {
                Ok(record) => summary.add(record),
                Err(error) => summary.fault = Some(error.to_string()),
            }
            if enough(&summary) {
                break;
            }
        }
        summary.running = was_running || matches!(dir.state(), Ok(AttemptState::Live));
        if summary.running && summary.receipt.partial {
            summary.last_time = Timestamp::now();
        }
        for (host, start) in summary.open.clone().into_values() {
            summary.mark(&host, false, start, summary.last_time);
        }
        Ok(summary)
    }

    fn add(&mut self, record: Record) {
        self.receipt.apply_record(&record);
        (self.events, self.last_time) = (record.seq, record.time);
        let now = record.time;
        match &record.event {
            Event::Started(started) => self.started = started.clone(),
            Event::Policy(policy) => self.policy = Some(policy.clone()),
            Event::Rules(rules) => self.rules = rules.clone(),
            Event::Setup(_) => self.setup_ended = Some(now),
            Event::ModelCall(call) if self.models.len() < 8 => {
                self.models.extend(call.model.clone())
            }
            Event::Egress(egress) => self.decided(egress, now),
            Event::EgressFolded(EgressFolded { host, decision: Decision::Deny { .. }, .. }) => {
                self.mark(host.as_deref().unwrap_or(OTHERS), true, now, now);
            }
            Event::ConnectionEnded(ended) => {
                let start = self.open.remove(&ended.connection).map_or(now, |(_, start)| start);
                self.mark(&ended.host, false, start, now);
            }
            _ => {}
        }
        let class = match record.event {
            ref event if is_denial(event) && !matches!(event, Event::Verdict(_)) => 0,
            Event::Egress(_) | Event::EgressFolded(_) | Event::ConnectionEnded(_) => 1,
            Event::Upstream(_) => 1,
            Event::ConnectionProgress(_) => return,
            Event::ModelCall(_) | Event::ToolCall(_) | Event::ForgeRead(_) => 1,
            _ => 2,
        };
        if self.counts[class] < MAX_LISTED {
            self.counts[class] += 1;
            self.listed.push(record);
        }
    }

    fn decided(&mut self, egress: &Egress, now: Timestamp) {
        if egress.phase == Phase::Setup {
            self.setup_ended = Some(now);
        }
        match (egress.decision, egress.connection) {
            (Decision::Deny { .. }, _) => self.mark(&egress.host, true, now, now),
            (_, Some(number)) if egress.via != Via::Dns => {
                self.open.insert(number, (egress.host.clone(), now));
            }
            _ => {}
        }
    }

    fn mark(&mut self, host: &str, denied: bool, start: Timestamp, end: Timestamp) {
        let marks = self.swimlanes.entry((host.to_owned(), denied)).or_default();
        marks.push((start, end));
        if marks.len() > MAX_MARKS {
            join_closest(marks);
        }
    }
}

/// Closes the smaller half of the gaps, so that a lone connection stays apart from a burst.
fn join_closest(marks: &mut Vec<(Timestamp, Timestamp)>) {
    marks.sort_unstable();
    let mut gaps: Vec<_> =
        marks.windows(2).map(|pair| pair[1].0.duration_since(pair[0].1)).collect();
    gaps.sort_unstable();
    let widest = gaps[gaps.len() / 2];
    marks.dedup_by(|next, kept| {
        let joins = next.0.duration_since(kept.1) <= widest;
        if joins {
            kept.1 = kept.1.max(next.1);
        }
        joins
    });
}
