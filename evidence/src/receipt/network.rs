//! Hosts reached and hosts denied.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{OTHERS, add, entry};
use crate::flood::MAX_NAMES;
use crate::{ConnectionEnded, ConnectionProgress, Decision, Egress, EgressFolded, Reason, Via};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Network {
    /// Sorted by host.
    pub allowed: Vec<AllowedHost>,
    /// Sorted by reason, then host. The counts add up to every denial.
    pub denied: Vec<DeniedHost>,
    /// Of the denials, those that the log counts but does not hold one by one.
    pub folded: u64,
    /// Address ranges that the operator exempted.
    pub allow_ranges: Vec<String>,
    /// The last that was logged of connections with no end. `allowed` does not count these bytes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub open: Vec<ConnectionProgress>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct AllowedHost {
    pub host: String,
    pub connections: u64,
    pub fetches: u64,
    /// Of the connections and fetches, those whose lookup or dial led nowhere.
    pub unreachable: u64,
    pub bytes_up: u64,
    pub bytes_down: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct DeniedHost {
    /// Whatever the client sent, or [`OTHERS`].
    pub host: String,
    pub reason: Reason,
    pub count: u64,
}

impl Network {
    /// The bytes that a host was sent and that it sent, with those of its open connections.
    pub fn bytes_so_far(&self, host: &AllowedHost) -> [u64; 2] {
        let mut bytes = [host.bytes_up, host.bytes_down];
        for open in self.open.iter().filter(|open| open.host == host.host) {
            add(&mut bytes[0], open.bytes_up);
            add(&mut bytes[1], open.bytes_down);
        }
        bytes
    }

    pub(super) fn progressed(&mut self, progress: &ConnectionProgress) {
        let place = self.open.binary_search_by_key(&progress.connection, |open| open.connection);
        entry(&mut self.open, place, || progress.clone()).clone_from(progress);
    }

    pub(super) fn decided(&mut self, egress: &Egress) {
        match (egress.decision, egress.via) {
            (Decision::Deny { reason }, _) => self.deny(&egress.host, reason, 1),
            (_, Via::Connect | Via::Direct) => add(&mut self.host(&egress.host).connections, 1),
            (_, Via::FetchPage) => add(&mut self.host(&egress.host).fetches, 1),
            (_, Via::Dns) => {}
        }
    }

    pub(super) fn ended(&mut self, ended: &ConnectionEnded) {
        self.open.retain(|open| open.connection != ended.connection);
        let host = self.host(&ended.host);
        add(&mut host.bytes_up, ended.bytes_up);
        add(&mut host.bytes_down, ended.bytes_down);
        add(&mut host.unreachable, ended.ending.led_nowhere().into());
    }

    pub(super) fn counted(&mut self, folded: &EgressFolded) {
        if let Decision::Deny { reason } = folded.decision {
            self.deny(folded.host.as_deref().unwrap_or(OTHERS), reason, folded.count);
            add(&mut self.folded, folded.count);
        }
    }

    fn host(&mut self, host: &str) -> &mut AllowedHost {
        let place = self.allowed.binary_search_by(|known| known.host.as_str().cmp(host));
        entry(&mut self.allowed, place, || AllowedHost {
            host: host.to_owned(),
            ..AllowedHost::default()
        })
    }

    fn deny(&mut self, host: &str, reason: Reason, count: u64) {
        let find = |host| {
            self.denied.binary_search_by(|known| (known.reason, &*known.host).cmp(&(reason, host)))
        };
        let names = self.denied.partition_point(|known| known.reason <= reason)
            - self.denied.partition_point(|known| known.reason < reason)
            - usize::from(find(OTHERS).is_ok());
        let host = if names < MAX_NAMES || find(host).is_ok() { host } else { OTHERS };
        let place = find(host);
        let denied = entry(&mut self.denied, place, || DeniedHost {
            host: host.to_owned(),
            reason,
            count: 0,
        });
        add(&mut denied.count, count);
    }
}
