//! What each event says about the network.

use std::collections::BTreeMap;

use evidence::{Decision, Event, OTHERS, Phase, Record, Via};
use serde::{Deserialize, Serialize};

use crate::host_key;
use crate::hosts::Counts;

pub(crate) struct Traffic {
    pub(crate) host: String,
    pub(crate) phase: Phase,
    pub(crate) denied: bool,
    pub(crate) decides: bool,
    pub(crate) counts: Counts,
}

/// The phase of each open connection, which its later events do not repeat, and its bytes so far.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Connections(BTreeMap<u64, (Phase, [u64; 2])>);

impl Connections {
    pub(crate) fn follow(&mut self, record: &Record) -> Option<Traffic> {
        let mut counts = Counts::at(record.time);
        let (host, phase, decision) = match &record.event {
            Event::Egress(egress) => {
                match egress.decision {
                    Decision::Deny { .. } => counts.denials = 1,
                    Decision::Allow { .. } if egress.via == Via::Dns => {}
                    Decision::Allow { .. } => {
                        (counts.connections, counts.opened) =
                            (1, egress.connection.is_some().into());
                        self.0.extend(egress.connection.map(|it| (it, (egress.phase, [0, 0]))));
                    }
                }
                (&*egress.host, egress.phase, Some(egress.decision))
            }
            Event::EgressFolded(folded) => {
                if let Decision::Deny { .. } = folded.decision {
                    counts.denials = folded.count;
                }
                (folded.host.as_deref().unwrap_or(OTHERS), folded.phase, Some(folded.decision))
            }
            Event::ConnectionProgress(it) => {
                let phase = self.advance(it.connection, [it.bytes_up, it.bytes_down], &mut counts);
                (&*it.host, phase, None)
            }
            Event::ConnectionEnded(it) => {
                let phase = self.advance(it.connection, [it.bytes_up, it.bytes_down], &mut counts);
                counts.opened = -i64::from(self.0.remove(&it.connection).is_some());
                (&*it.host, phase, None)
            }
            Event::Upstream(it) => {
                let denied = it.refused.is_some();
                (counts.denials, counts.connections) = (denied.into(), (!denied).into());
                let host = host_key(&format!("upstream:{}", it.upstream));
                return Some(Traffic { host, phase: it.phase, denied, decides: true, counts });
            }
            _ => return None,
        };
        let denied = matches!(decision, Some(Decision::Deny { .. }));
        Some(Traffic { host: host_key(host), phase, denied, decides: decision.is_some(), counts })
    }

    /// Counts the bytes that no earlier event of the connection had.
    fn advance(&mut self, connection: u64, [up, down]: [u64; 2], counts: &mut Counts) -> Phase {
        let known = self.0.get_mut(&connection);
        let (phase, before) = known.map_or((Phase::Agent, [0, 0]), |(phase, bytes)| {
            (*phase, std::mem::replace(bytes, [up, down]))
        });
        counts.bytes_up = up.saturating_sub(before[0]);
        counts.bytes_down = down.saturating_sub(before[1]);
        phase
    }
}
