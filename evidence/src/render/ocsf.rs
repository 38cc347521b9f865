//! One event in the Open Cybersecurity Schema Framework.

use policy::{Hostname, Rule};
use serde_json::{Value, json};

use crate::{Decision, Ending, Event, Outcome, Record, Verdict, Via};

const VERSION: &str = "1.7.0";
/// The profile that has `action_id` and `disposition_id`.
const PROFILE: &str = "security_control";

// Classes. The thousands of each are its category.
const BASE_EVENT: u64 = 0;
const DETECTION_FINDING: u64 = 2004;
const NETWORK_ACTIVITY: u64 = 4001;
const DNS_ACTIVITY: u64 = 4003;
const APPLICATION_LIFECYCLE: u64 = 6002;
const API_ACTIVITY: u64 = 6003;

// Severities.
const INFORMATIONAL: u8 = 1;
const LOW: u8 = 2;
const MEDIUM: u8 = 3;
const HIGH: u8 = 4;

/// The activity of every class that fits none of its own.
const OTHER: u64 = 99;

/// A class, its activity, and its own attributes.
type Mapped = (u64, u64, Value);

impl Record {
    /// The whole of the original is under `unmapped`.
    pub fn to_ocsf(&self) -> Value {
        let (class, activity, own) = self.classify();
        let mut event = json!({
            "class_uid": class,
            "category_uid": class / 1000,
            "activity_id": activity,
            "type_uid": class * 100 + activity,
            "severity_id": INFORMATIONAL,
            "time": self.time.as_millisecond(),
            "message": self.event.summary(),
            "metadata": {
                "version": VERSION,
                "profiles": [PROFILE],
                "product": { "name": "runnerd", "version": env!("CARGO_PKG_VERSION") },
                "uid": format!("{}:{}", self.attempt, self.seq),
                "correlation_uid": self.attempt,
                "event_code": self.kind(),
            },
            "unmapped": self,
        });
        if activity == OTHER {
            event["activity_name"] = self.kind().into();
        }
        for (key, value) in own.as_object().into_iter().flatten().filter(|(_, it)| !it.is_null()) {
            event[key] = value.clone();
        }
        event
    }

    fn classify(&self) -> Mapped {
        let application = json!({ "name": "runnerd attempt", "uid": self.attempt });
        match &self.event {
            Event::Started(_) => (APPLICATION_LIFECYCLE, 3, json!({ "app": application })),
            Event::Finished { outcome, .. } => {
                let went_well =
                    !matches!(outcome, Outcome::Failed | Outcome::Rejected | Outcome::Refused);
                let status_id = status(went_well);
                let own =
                    json!({ "app": application, "status_id": status_id, "status_code": outcome });
                (APPLICATION_LIFECYCLE, 4, own)
            }
            Event::Egress(it) => self.decision(Some(&it.host), it.port, (it.via, it.decision), 1),
            Event::EgressFolded(it) => {
                self.decision(it.host.as_deref(), None, (it.via, it.decision), it.count)
            }
            Event::ConnectionProgress(it) => self.traffic(6, &it.host, it.bytes_up, it.bytes_down),
            Event::ConnectionEnded(it) => {
                let activity = match it.ending {
                    Ending::Closed | Ending::Cut => 2,
                    Ending::Reset => 3,
                    Ending::LookupFailed | Ending::DialFailed => 4,
                };
                self.traffic(activity, &it.host, it.bytes_up, it.bytes_down)
            }
            Event::Upstream(it) => {
                let operation = it.method.as_deref().unwrap_or("connect");
                self.call(&it.upstream, operation, it.refused.is_none(), 1)
            }
            Event::ToolCall(call) => self.call("tools", &call.tool, call.ok, 1),
            Event::ToolCallsFolded { tool, ok, count } => {
                self.call("tools", tool.as_deref().unwrap_or(crate::OTHERS), *ok, *count)
            }
            Event::ModelCall(call) => {
                self.call(&call.provider, &call.api, call.error.is_none() && call.status < 400, 1)
            }
            Event::Verdict(verdict) if !verdict.violations.is_empty() => self.finding(verdict),
            _ => (BASE_EVENT, OTHER, Value::Null),
        }
    }

    fn decision(
        &self,
        host: Option<&str>,
        port: Option<u16>,
        (via, decision): (Via, Decision),
        count: u64,
    ) -> Mapped {
        let mut destination = endpoint(host.unwrap_or(crate::OTHERS));
        port.into_iter().for_each(|port| destination["port"] = port.into());
        let (activity, mut own) = match decision {
            Decision::Allow { address } => {
                address.into_iter().for_each(|ip| destination["ip"] = ip.to_string().into());
                (1, json!({ "action_id": 1, "disposition_id": 1 }))
            }
            Decision::Deny { reason } => {
                let own = json!({
                    "action_id": 2, "disposition_id": 2, "severity_id": LOW, "status_detail": reason,
                });
                (5, own)
            }
        };
        (own["src_endpoint"], own["count"]) = (json!({ "uid": self.attempt }), count.into());
        if via == Via::Dns {
            own["query"] = json!({ "hostname": host.unwrap_or(crate::OTHERS) });
            return (DNS_ACTIVITY, 1, own);
        }
        own["dst_endpoint"] = destination;
        (NETWORK_ACTIVITY, activity, own)
    }

    fn traffic(&self, activity: u64, host: &str, sent: u64, received: u64) -> Mapped {
        let own = json!({
            "src_endpoint": { "uid": self.attempt },
            "dst_endpoint": endpoint(host),
            "cumulative_traffic": { "bytes_out": sent, "bytes_in": received },
        });
        (NETWORK_ACTIVITY, activity, own)
    }

    fn call(&self, service: &str, operation: &str, went_well: bool, count: u64) -> Mapped {
        let own = json!({
            "actor": { "session": { "uid": self.attempt } },
            "src_endpoint": { "uid": self.attempt },
            "api": { "operation": operation, "service": { "name": service } },
            "status_id": status(went_well),
            "count": count,
        });
        (API_ACTIVITY, OTHER, own)
    }

    fn finding(&self, verdict: &Verdict) -> Mapped {
        let kinds = policy::gravest_first(&verdict.violations);
        let rules: Vec<_> = kinds.iter().map(|kind| kind[0].rule).collect();
        let is_grave = matches!(rules[0], Rule::Credential | Rule::LinkEscapes | Rule::GitTampered);
        let title = "The gate refused a change";
        let own = json!({
            "action_id": 2,
            "disposition_id": 2,
            "severity_id": if is_grave { HIGH } else { MEDIUM },
            "finding_info": { "uid": self.attempt, "title": title, "types": rules },
        });
        (DETECTION_FINDING, 1, own)
    }
}

fn status(went_well: bool) -> u8 {
    if went_well { 1 } else { 2 }
}

/// A denied request can name anything.
fn endpoint(host: &str) -> Value {
    match Hostname::from_wire(host) {
        Ok(name) => json!({ "hostname": name.as_str() }),
        Err(_) => json!({ "name": host }),
    }
}
